package erase

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"sexton/shared/core/fault"
)

// MaxPreviewed bounds the tasks of one dry run.
const MaxPreviewed = 10_000

// Preview is what a run would delete.
type Preview struct {
	Tasks          []TaskPreview `json:"tasks"`
	WouldDelete    int64         `json:"would_delete"`
	WouldAnonymise int64         `json:"would_anonymise"`
	// More is set when more tasks are due than MaxPreviewed.
	More bool `json:"more"`
}

// TaskPreview is what a run would do with one task.
type TaskPreview struct {
	// ID is zero for a tenant that has no task.
	ID     int64  `json:"id,omitempty"`
	Type   string `json:"type"`
	Tenant string `json:"tenant"`
	// Held is set when a guard found the tenant, or the task would wait until
	// NotBefore for a newer one. A dry run counts nothing then.
	Held      bool            `json:"held"`
	NotBefore time.Time       `json:"not_before,omitzero"`
	Targets   []TargetPreview `json:"targets"`
	Error     *fault.Error    `json:"error,omitempty"`
}

// TargetPreview is what one target holds of a tenant.
type TargetPreview struct {
	Target string `json:"target"`
	Policy
	WouldDelete    int64 `json:"would_delete"`
	WouldAnonymise int64 `json:"would_anonymise"`
	Remainder
	Error *fault.Error `json:"error,omitempty"`
}

// Preview counts what a run would delete now. It claims and changes nothing,
// and calls onTask, from any goroutine, after each task.
func (w Worker) Preview(ctx context.Context, onTask func()) (Preview, error) {
	now, err := w.Queue.Now(ctx)
	if err != nil {
		return Preview{}, err
	}
	due, err := w.Queue.Due(ctx, now.Add(time.Millisecond), MaxPreviewed+1)
	if err != nil {
		return Preview{}, err
	}
	more := len(due) > MaxPreviewed
	// A due task that is still running has lost its worker. A run would only
	// record the crash, and delete nothing.
	due = slices.DeleteFunc(due[:min(len(due), MaxPreviewed)], func(task Task) bool { return task.State == Running })
	preview := Preview{Tasks: make([]TaskPreview, len(due)), More: more}
	var group errgroup.Group
	group.SetLimit(w.Limits.Concurrency)
	for i, task := range due {
		preview.Tasks[i] = TaskPreview{ID: task.ID, Type: task.Type, Tenant: task.Tenant, Targets: []TargetPreview{}}
		group.Go(func() error {
			defer onTask()
			return fault.Guard(func() error {
				if err := w.previewTask(ctx, task, &preview.Tasks[i]); err != nil {
					preview.Tasks[i].Error = fault.Of(err)
				}
				return ctx.Err()
			})
		})
	}
	err = group.Wait()
	for _, task := range preview.Tasks {
		deleted, anonymised := task.Totals()
		preview.WouldDelete += deleted
		preview.WouldAnonymise += anonymised
	}
	return preview, err
}

func (w Worker) previewTask(ctx context.Context, due Task, preview *TaskPreview) error {
	erasure, known := w.Plan[TypeName(due.Type)]
	if !known {
		return &fault.Error{Cause: UnknownType}
	}
	tenant, err := erasure.Vet(ctx, due.Tenant)
	if preview.Held = errors.Is(err, errHeld); preview.Held {
		return nil
	}
	if err != nil {
		return err
	}
	newer, err := graceFor(ctx, w.Queue, due, tenant)
	if newer != nil {
		preview.Held, preview.NotBefore = true, newer.NotBefore
	} else if err == nil {
		erasure.count(ctx, tenant, preview)
	}
	return err
}

// PreviewTenant counts what a task for this tenant would erase. It counts even
// while a guard finds the tenant, so that it can be asked before the deletion.
func (p Plan) PreviewTenant(ctx context.Context, taskType, id string) TaskPreview {
	preview := TaskPreview{Type: taskType, Tenant: id, Targets: []TargetPreview{}}
	erasure, known := p[TypeName(taskType)]
	if !known {
		preview.Error = &fault.Error{Cause: UnknownType}
		return preview
	}
	tenant, err := erasure.Vet(ctx, id)
	if preview.Held = errors.Is(err, errHeld); err != nil && !preview.Held {
		preview.Error = fault.Of(err)
		return preview
	}
	erasure.count(ctx, tenant, &preview)
	return preview
}

func (e Erasure) count(ctx context.Context, tenant Tenant, preview *TaskPreview) {
	for _, target := range e.Targets {
		tally, err := target.Count(ctx, tenant)
		counted := TargetPreview{
			Target: target.String(), Policy: PolicyOf(target), Remainder: remainderOf(tally),
			WouldDelete: tally.Found - tally.Anonymised, WouldAnonymise: tally.Anonymised,
		}
		if err != nil {
			counted.Error = blame(target, err)
		}
		preview.Targets, preview.Error = append(preview.Targets, counted), cmp.Or(preview.Error, counted.Error)
	}
}

// Totals adds up the targets.
func (t TaskPreview) Totals() (wouldDelete, wouldAnonymise int64) {
	for _, target := range t.Targets {
		wouldDelete += target.WouldDelete
		wouldAnonymise += target.WouldAnonymise
	}
	return wouldDelete, wouldAnonymise
}
