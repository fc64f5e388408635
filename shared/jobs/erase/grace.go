package erase

import (
	"context"
	"time"
)

// GraceQueue is a [Queue] that can make a task wait for a newer one.
type GraceQueue interface {
	Queue
	// NewerScheduled lists the newer, unfinished tasks of the same type and tenant
	// whose not_before is yet to come, the latest not_before first.
	NewerScheduled(ctx context.Context, task Task, tenant Tenant) ([]Task, error)
	// Postpone gives a leased task the not_before of another.
	Postpone(ctx context.Context, task, until Task) error
}

// graceFor returns the newer task whose grace period a due task must wait for, or nil.
//
// A task that was held does not stand for the tenant's final deletion; the newer
// one does. A task that was never held does not wait, because applications add a
// second, later task to catch data that was still on its way.
//
// Call it after the guards have passed. The application commits the deletion
// and the newer task together, so the task is visible by then.
func graceFor(ctx context.Context, queue Queue, due Task, tenant Tenant) (*Task, error) {
	wasHeld := due.State == Held || due.Evidence != nil && !due.Evidence.HeldAt.IsZero()
	// A failure or a crash overwrites the state "held", and format 1 has no other record of it.
	mayHaveBeenHeld := !due.StartedAt.IsZero() && due.Deleted == 0
	graces, ok := queue.(GraceQueue)
	if !ok || !wasHeld && !mayHaveBeenHeld {
		return nil, nil
	}
	scheduled, err := graces.NewerScheduled(ctx, due, tenant)
	for _, newer := range scheduled {
		if wasHeld || newer.CreatedAt.After(due.StartedAt) {
			return &newer, nil
		}
	}
	return nil, err
}

// awaitGrace returns errHeld after it has postponed a task that must wait.
func (a *attempt) awaitGrace(ctx context.Context) error {
	// The claim has overwritten the state and may have set the start.
	due := a.task
	due.State, due.StartedAt = a.due.State, a.due.StartedAt
	newer, err := graceFor(ctx, a.queue, due, a.tenant)
	if newer == nil {
		return err
	}
	if err := a.queue.(GraceQueue).Postpone(ctx, a.task, *newer); err != nil {
		return err
	}
	a.task.NotBefore, a.evidence.WaitedFor = newer.NotBefore, newer.ID
	return errHeld
}

// postponedUntil returns the not_before that an attempt has given its task, or the zero time.
func postponedUntil(task Task) time.Time {
	if task.State == Held && task.NotBefore.After(task.WorkedAt) {
		return task.NotBefore
	}
	return time.Time{}
}
