package erase

import (
	"context"
	"slices"
	"time"

	"sexton/shared/core/fault"
)

// lockedPause is how long a run with nothing else to do waits before it tries
// locked tasks again. Another worker's claim locks a row for a moment too.
const lockedPause = 2 * time.Second

// listDue fetches the next due tasks, without those whose rows were found locked.
func (r *run) listDue(ctx context.Context) ([]Task, error) {
	// Twice as many, so that a long line of locked tasks takes few queries.
	due, err := r.Queue.Due(ctx, r.started, dueBatchSize+2*len(r.locked))
	return slices.DeleteFunc(due, func(task Task) bool { return r.locked[task.ID] }), err
}

// retryLocked reports whether the locked tasks get a second try, and waits for it.
func (r *run) retryLocked() bool {
	if len(r.locked) == 0 || r.lockedBefore != nil {
		return false
	}
	r.lockedBefore, r.locked = r.locked, map[int64]bool{}
	select {
	case <-r.stopping:
	case <-time.After(lockedPause):
	}
	return true
}

// skipLocked passes over a task whose row is locked, and reports it at its second try.
func (r *run) skipLocked(ctx context.Context, task Task, err error) {
	r.locked[task.ID] = true
	if r.lockedBefore[task.ID] {
		task.Error = fault.Of(err)
		r.meter.addAttempt(Note{Task: task.ID, Outcome: OutcomeLocked, Error: task.Error})
		r.logAttempt(ctx, task, OutcomeLocked)
	}
}
