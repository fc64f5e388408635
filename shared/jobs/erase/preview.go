package erase

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/parallel"
	"sexton/shared/jobs/erase/task"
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
	Error     *task.Error     `json:"error,omitempty"`
}

// TargetPreview is what one target holds of a tenant.
type TargetPreview struct {
	Target string `json:"target"`
	task.Policy
	WouldDelete    int64 `json:"would_delete"`
	WouldAnonymise int64 `json:"would_anonymise"`
	task.Remainder
	Error *task.Error `json:"error,omitempty"`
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
	due = slices.DeleteFunc(due[:min(len(due), MaxPreviewed)], func(t task.Task) bool { return t.State == task.Running })
	tasks, errs := parallel.Map(due, w.Limits.Concurrency, func(t task.Task) (TaskPreview, error) {
		defer onTask()
		counted := TaskPreview{ID: t.ID, Type: t.Type, Tenant: t.Tenant, Targets: []TargetPreview{}}
		if err := w.previewTask(ctx, t, &counted); err != nil {
			counted.Error = task.ErrorOf(err)
		}
		return counted, ctx.Err()
	})
	preview := Preview{Tasks: append([]TaskPreview{}, tasks...), More: more}
	for _, task := range preview.Tasks {
		deleted, anonymised := task.Totals()
		preview.WouldDelete += deleted
		preview.WouldAnonymise += anonymised
	}
	return preview, cmp.Or(errs...)
}

func (w Worker) previewTask(ctx context.Context, due task.Task, preview *TaskPreview) error {
	erasure, tenant, err := w.Plan.vet(ctx, preview)
	if preview.Held || err != nil {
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
	if erasure, tenant, err := p.vet(ctx, &preview); err != nil {
		preview.Error = task.ErrorOf(err)
	} else {
		erasure.count(ctx, tenant, &preview)
	}
	return preview
}

// vet makes a worker's checks before a first delete. A guard that finds the tenant is no error, but sets Held.
func (p Plan) vet(ctx context.Context, preview *TaskPreview) (Erasure, task.Tenant, error) {
	erasure, known := p[task.TypeName(preview.Type)]
	if !known {
		return erasure, task.Tenant{}, &fault.Error{Cause: task.UnknownType}
	}
	tenant, err := erasure.Admit(ctx, preview.Tenant)
	if err == nil {
		err = erasure.checkGuards(ctx, tenant)
	}
	if preview.Held = errors.Is(err, errHeld); preview.Held {
		err = nil
	}
	return erasure, tenant, err
}

func (e Erasure) count(ctx context.Context, tenant task.Tenant, preview *TaskPreview) {
	for _, target := range e.Targets {
		tally, err := target.Count(ctx, tenant)
		counted := TargetPreview{
			Target: target.String(), Policy: task.PolicyOf(target), Remainder: task.RemainderOf(tally),
			WouldDelete: tally.Found - tally.Anonymised, WouldAnonymise: tally.Anonymised,
		}
		if err != nil {
			counted.Error = task.Blame(target.String(), err)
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
