package erase

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"sexton/shared/core/fault"
)

// MaxFailures is the number of failures in a row after which a task is abandoned.
const MaxFailures = 5

const (
	backoffFactor = 4
	// dueBatchSize is how many due tasks one query fetches.
	dueBatchSize = 50
	// pollInterval is how often a run with spare capacity looks for new tasks.
	pollInterval = 5 * time.Second
	// budgetGrace is how long a batch may go on after the budget ends, so that its
	// deletes are counted. A slower batch counts as a failure: otherwise a target
	// that hangs would be paused in every run and never raise an alert.
	budgetGrace = 30 * time.Second
	// interruptGrace is the same after an interruption, when a person is waiting.
	interruptGrace = 3 * time.Second
	releaseTimeout = 15 * time.Second
)

// Limits bound a run.
type Limits struct {
	// Budget is the time after which no new batch starts.
	Budget time.Duration
	Lease  time.Duration
	// RetryDelay is the wait after a first failure. It grows fourfold with each further one.
	RetryDelay time.Duration
	// Concurrency is how many tasks are worked on at once.
	Concurrency int
}

// Worker works through a queue. Any number of them may share one.
type Worker struct {
	Queue  Queue
	Plan   Plan
	Limits Limits
	Log    *slog.Logger
	// Configs holds each type's entries in sexton.yaml, for the evidence.
	Configs map[string][]string
}

// run is one call of [Worker.Run].
type run struct {
	Worker
	meter   *Meter
	started time.Time
	// stopping is closed when the budget ends or the run is interrupted.
	stopping <-chan struct{}
	due      []Task
	// locked holds the tasks whose rows could not be claimed, and lockedBefore those of the first try.
	locked, lockedBefore map[int64]bool
}

// Run works on due tasks until none is left or the budget ends, and counts in
// meter. A task's failure is stored with the task. Only a failure of the queue
// itself is returned.
func (w Worker) Run(ctx context.Context, meter *Meter) error {
	budget, endBudget := context.WithTimeout(ctx, w.Limits.Budget)
	defer endBudget()
	work, endWork := context.WithTimeoutCause(context.WithoutCancel(ctx), w.Limits.Budget+budgetGrace, &fault.Error{Cause: fault.Timeout})
	defer endWork()
	work, interrupt := context.WithCancelCause(work)
	defer interrupt(nil)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(interruptGrace, func() { interrupt(errPaused) }) })()

	started, err := w.Queue.Now(work)
	if err != nil {
		return err
	}
	r := run{Worker: w, meter: meter, started: started, stopping: budget.Done(), locked: map[int64]bool{}}
	return r.dispatch(work)
}

// dispatch works on up to Concurrency tasks at once, and returns when all have ended.
func (r *run) dispatch(ctx context.Context) (err error) {
	ended, busy := make(chan error), 0
	for err == nil {
		var poll <-chan time.Time
		if busy < r.Limits.Concurrency {
			var work func() error
			if work, err = r.claimNext(ctx); work != nil {
				busy++
				go func() { ended <- fault.Guard(work) }()
				continue
			}
			if busy == 0 && err == nil && r.retryLocked() {
				continue
			}
			if busy == 0 || err != nil {
				break
			}
			poll = time.After(pollInterval)
		}
		select {
		case err = <-ended:
			busy--
		case <-poll:
		}
	}
	for ; busy > 0; busy-- {
		err = errors.Join(err, <-ended)
	}
	return err
}

// claimNext returns the work on the next task, or nil if none may be started.
func (r *run) claimNext(ctx context.Context) (work func() error, err error) {
	for ctx.Err() == nil {
		if len(r.due) == 0 {
			if r.due, err = r.listDue(ctx); len(r.due) == 0 {
				return nil, err
			}
		}
		select {
		case <-r.stopping:
			r.meter.setOutOfTime()
			return nil, nil
		default:
		}
		due, claimedAt := r.due[0], time.Now()
		r.due = r.due[1:]
		task, err := r.Queue.Claim(ctx, due, r.Limits.Lease)
		switch {
		case fault.Is(err, LeaseLost):
			// Another worker claimed it first.
		case fault.Is(err, Locked):
			r.skipLocked(ctx, due, err)
		case err != nil:
			return nil, err
		case due.State == Running:
			// Its lease ran out, so its last worker crashed.
			return func() error { return r.release(ctx, task, &fault.Error{Cause: Crashed}) }, nil
		default:
			return func() error { return r.work(ctx, due, task, claimedAt) }, nil
		}
	}
	return nil, nil
}

func (r *run) work(ctx context.Context, due, task Task, claimedAt time.Time) error {
	erasure, known := r.Plan[TypeName(task.Type)]
	if !known {
		// The database's LOWER or its collation can match a type that Go does not.
		return r.release(ctx, task, &fault.Error{Cause: UnknownType})
	}
	leased, stop := keepLease(ctx, claimedAt, r.Limits.Lease, func(ctx context.Context) error {
		return r.Queue.Renew(ctx, task, r.Limits.Lease)
	})
	a := attempt{
		queue: r.Queue, erasure: erasure, due: due, task: task, evidence: cmp.Or(task.Evidence, &Evidence{}), claimedAt: claimedAt,
		config: r.Configs[TypeName(task.Type)], log: r.taskLog(task), stopping: r.stopping, meter: r.meter,
	}
	attemptErr := fault.Guard(func() error { return a.erase(leased) })
	if attemptErr != nil && leased.Err() != nil {
		attemptErr = context.Cause(leased)
	}
	stop()
	return r.release(ctx, a.task, attemptErr, slog.Int64("attempt_deleted", a.changed.Deleted), slog.Int64("attempt_anonymised", a.changed.Anonymised))
}

// release stores how an attempt ended, and gives up the lease.
func (r *run) release(ctx context.Context, task Task, attemptErr error, counts ...slog.Attr) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	task, outcome := nextState(task, attemptErr)
	var backoff time.Duration
	if outcome == OutcomeFailed {
		backoff = r.Limits.RetryDelay
		for range task.Failures - 1 {
			backoff *= backoffFactor
		}
	}
	err := r.Queue.Release(ctx, task, backoff)
	if err != nil {
		outcome, task.Error = OutcomeLost, fault.Of(err)
	}
	r.meter.addAttempt(Note{Task: task.ID, Outcome: outcome, Kept: task.Kept, Error: task.Error, NotBefore: postponedUntil(task)})
	r.logAttempt(ctx, task, outcome, counts...)
	if fault.Is(err, LeaseLost) || fault.Is(err, Locked) {
		return nil
	}
	return err
}

// nextState returns the task as it must be stored after an attempt that ended with attemptErr.
func nextState(task Task, attemptErr error) (Task, Outcome) {
	switch {
	case attemptErr == nil && task.Kept == 0:
		task.State, task.Failures, task.Error = Completed, 0, nil
		return task, OutcomeCompleted
	case attemptErr == nil:
		task.State, task.Failures, task.Error = Retained, 0, &fault.Error{Cause: SoftDeleted}
		return task, OutcomeRetained
	case errors.Is(attemptErr, errHeld):
		task.State, task.Failures, task.Error = Held, 0, nil
		return task, OutcomeHeld
	case errors.Is(attemptErr, errPaused):
		task.State = Pending
		return task, OutcomePaused
	}
	task.Failures++
	task.Error = fault.Of(attemptErr)
	if task.Failures >= MaxFailures || task.Error.Cause == BadTenant {
		task.State = Abandoned
		return task, OutcomeAbandoned
	}
	task.State = Pending
	return task, OutcomeFailed
}

func (r *run) taskLog(task Task) *slog.Logger {
	return r.Log.With(slog.Int64("task", task.ID), slog.String("type", fault.Code(TypeName(task.Type))))
}

func (r *run) logAttempt(ctx context.Context, task Task, outcome Outcome, counts ...slog.Attr) {
	level := slog.LevelWarn
	switch outcome {
	case OutcomeCompleted, OutcomePaused, OutcomeHeld:
		level = slog.LevelInfo
	case OutcomeAbandoned:
		level = slog.LevelError
	}
	attrs := []slog.Attr{slog.Int64("deleted", task.Deleted), slog.Int64("kept", task.Kept), slog.Int("failures", task.Failures)}
	if task.Error != nil {
		attrs = append(attrs, task.Error.Attrs()...)
	}
	r.taskLog(task).LogAttrs(ctx, level, "task "+string(outcome), append(attrs, counts...)...)
}
