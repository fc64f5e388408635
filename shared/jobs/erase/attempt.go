package erase

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sql/queue"
	"sexton/shared/jobs/erase/task"
)

// Erasure is what one type of task erases.
type Erasure struct {
	Guards  []task.Guard
	Targets []task.Target
	// IDs is the form that the type declares for its ids.
	IDs task.IDKind
}

// Plan holds the erasures by their [task.TypeName].
type Plan map[string]Erasure

// Admit parses an id and asks every target to accept it, so that a bad id is
// refused before anything is deleted.
func (e Erasure) Admit(ctx context.Context, id string) (task.Tenant, error) {
	tenant, err := task.ParseTenant(id)
	if err == nil {
		err = e.IDs.Accept(tenant)
	}
	if err != nil {
		return task.Tenant{}, err
	}
	for _, target := range e.Targets {
		if err := target.Accept(ctx, tenant); err != nil {
			return task.Tenant{}, task.Blame(target.String(), err)
		}
	}
	return tenant, nil
}

// checkGuards returns nil only if every guard has answered that the tenant is gone.
func (e Erasure) checkGuards(ctx context.Context, tenant task.Tenant) error {
	for _, guard := range e.Guards {
		if exists, err := guard.Exists(ctx, tenant); err != nil {
			return task.Blame(guard.String(), err)
		} else if exists {
			return errHeld
		}
	}
	return nil
}

// ranked is a target that must be worked before others of its kind, as a table
// before the one that it refers to. Its rank is known once it has accepted an id.
type ranked interface {
	task.Target
	Rank() int
}

// inOrder returns the targets as they are listed, except that the ranked ones
// trade places so that the lowest rank comes first.
func inOrder(targets []task.Target) []task.Target {
	var places []int
	var sorted []ranked
	for i, target := range targets {
		if r, ok := target.(ranked); ok {
			places, sorted = append(places, i), append(sorted, r)
		}
	}
	slices.SortStableFunc(sorted, func(a, b ranked) int { return cmp.Compare(a.Rank(), b.Rank()) })
	ordered := slices.Clone(targets)
	for i, place := range places {
		ordered[place] = sorted[i]
	}
	return ordered
}

// These end an attempt without success, but do not count as failures.
var (
	errHeld   = errors.New("the tenant still exists")
	errPaused = errors.New("the run is over")
)

// maxFruitlessPasses is the number of passes in a row that find items but delete
// none, after which the task fails. One or two such passes are normal when
// another worker or the application deletes the items first.
const maxFruitlessPasses = 3

// lockPatience is how long passes that meet locked items and change nothing are repeated.
const lockPatience = time.Minute

// attempt is the work on one task under one lease.
type attempt struct {
	*run
	erasure Erasure
	// listed is the task as it was before the claim.
	listed, task task.Task
	// evidence is the task's, or one that is thrown away if the stored one cannot be read.
	evidence  *task.Evidence
	claimedAt time.Time
	tenant    task.Tenant
	// progressed is set once anything was deleted or anonymised.
	progressed bool
	// changed counts what this attempt has deleted and anonymised.
	changed task.Tally
}

// erase returns nil only after a pass over all targets that found nothing.
func (a *attempt) erase(ctx context.Context) (err error) {
	if a.tenant, err = a.erasure.Admit(ctx, a.task.Tenant); err != nil {
		return err
	}
	var pass passResult
	// lock is the failure for locked items that have kept all passes since lockedSince from changing anything.
	var lock error
	var lockedSince time.Time
	for fruitless := 0; fruitless < maxFruitlessPasses; {
		passBegan := time.Now()
		pass, err = a.pass(ctx)
		if pass.Locked {
			if lock == nil {
				lockedSince = passBegan
			}
			lock = task.Blame(pass.lockedAt, &fault.Error{Cause: fault.Throttled, Code: "Locked"})
		}
		// A run that ends with refusals, failures or locks and no delete counts as a failure.
		// If it counted as a pause, the task could repeat for ever without an alert.
		stuck := errors.Is(err, errPaused) && !a.progressed && (pass.Refused > 0 || pass.failure != nil || lock != nil)
		if err != nil && !stuck {
			return err
		}
		a.task.Kept = pass.Refused + pass.SoftDeleted
		switch {
		case stuck:
			return cmp.Or[error](pass.failure, lock, pass.undeletable())
		case pass.Changed() > 0:
			// Repeat even if a target failed: these deletes may have removed the
			// rows whose foreign keys blocked it.
			fruitless, lock = 0, nil
		case pass.Locked:
			if time.Since(lockedSince) >= lockPatience {
				return cmp.Or(pass.failure, lock)
			}
		case pass.failure != nil:
			return pass.failure
		case pass.Found == 0:
			return nil
		default:
			fruitless++
		}
	}
	return pass.undeletable()
}

// now is the database's time of the claim, plus the time since.
func (a *attempt) now() time.Time {
	return a.task.WorkedAt.Add(time.Since(a.claimedAt)).Truncate(time.Millisecond)
}

func (a *attempt) checkGuards(ctx context.Context) error {
	err := a.erasure.checkGuards(ctx, a.tenant)
	if errors.Is(err, errHeld) {
		a.evidence.HeldAt = a.now()
	}
	return err
}

type passResult struct {
	task.Tally
	// failure is the error of the first target that failed.
	failure error
	// stuckAt names the first target that found more than it changed, and lockedAt the first with locked items.
	stuckAt, lockedAt string
}

func (p passResult) undeletable() error {
	return task.Blame(p.stuckAt, &fault.Error{Cause: task.Undeletable})
}

// pass goes over every target. A target that fails does not stop the others.
// It returns an error only if the whole attempt must end.
func (a *attempt) pass(ctx context.Context) (passResult, error) {
	var result passResult
	stopErr := a.checkGuards(ctx)
	if stopErr == nil && !a.progressed {
		stopErr = a.awaitGrace(ctx)
	}
	if stopErr != nil {
		return result, stopErr
	}
	a.evidence.ApplyConfig(a.Configs[task.TypeName(a.task.Type)], a.now())
	record := a.evidence.RecordPass(a.erasure.Targets, a.now)
	for _, target := range inOrder(a.erasure.Targets) {
		if stopErr = cmp.Or(stopErr, context.Cause(ctx)); stopErr != nil {
			break
		}
		err := target.Erase(ctx, a.tenant, func(batch task.Tally) error {
			name := cmp.Or(batch.Target, target.String())
			result.Add(batch)
			record.AddBatch(name, batch)
			if batch.Found > batch.Changed() {
				result.stuckAt = cmp.Or(result.stuckAt, name)
			}
			if batch.Locked {
				result.lockedAt = cmp.Or(result.lockedAt, name)
			}
			if err := a.afterBatch(ctx, batch); err != nil {
				stopErr = err
			}
			return stopErr
		})
		switch {
		case stopErr != nil || ctx.Err() != nil:
			// The target was cut short, so nothing is known of what is left.
		case err == nil:
			record.EndTarget(target.String(), nil)
		default:
			failure := task.Blame(target.String(), err)
			record.EndTarget(target.String(), failure)
			a.taskLog(a.task).LogAttrs(ctx, slog.LevelWarn, "target failed", failure.Attrs()...)
			result.failure = cmp.Or[error](result.failure, failure)
			// The target may have taken minutes to fail, so check the budget and the guards again.
			stopErr = a.mayContinue(ctx)
		}
	}
	return result, cmp.Or(stopErr, context.Cause(ctx))
}

// afterBatch stores a batch's count, and returns nil if the next may start.
func (a *attempt) afterBatch(ctx context.Context, batch task.Tally) error {
	if batch.Changed() > 0 {
		a.progressed = true
		a.task.Deleted += batch.Deleted
		a.task.Failures, a.task.Error = 0, nil
		a.changed.Add(batch)
		a.meter.addBatch(batch)
		a.Metrics.deleted.Add(batch.Deleted, task.TypeName(a.task.Type))
		a.Metrics.anonymised.Add(batch.Anonymised, task.TypeName(a.task.Type))
		if err := a.Queue.Record(ctx, a.task); err != nil {
			return err
		}
	}
	if batch.Found == 0 && batch.Changed() == 0 {
		return nil
	}
	return a.mayContinue(ctx)
}

// mayContinue returns nil if another batch may start.
func (a *attempt) mayContinue(ctx context.Context) error {
	if a.outOfTime() {
		return errPaused
	}
	// Ask the guards before every batch: the tenant can be restored during a pass.
	return a.checkGuards(ctx)
}

// graceFor returns the newer task whose grace period a due task must wait for, or nil.
//
// A task that was held does not stand for the tenant's final deletion; the newer
// one does. A task that was never held does not wait, because applications add a
// second, later task to catch data that was still on its way.
//
// Call it after the guards have passed. The application commits the deletion
// and the newer task together, so the task is visible by then.
func graceFor(ctx context.Context, q *queue.Queue, due task.Task, tenant task.Tenant) (*task.Task, error) {
	wasHeld := due.State == task.Held || due.Evidence != nil && !due.Evidence.HeldAt.IsZero()
	// A failure or a crash overwrites the state "held", and a task that was held before its table
	// was migrated has no evidence of it.
	mayHaveBeenHeld := !due.StartedAt.IsZero() && due.Deleted == 0
	if !wasHeld && !mayHaveBeenHeld {
		return nil, nil
	}
	scheduled, err := q.NewerScheduled(ctx, due, tenant)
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
	due.State, due.StartedAt = a.listed.State, a.listed.StartedAt
	newer, err := graceFor(ctx, a.Queue, due, a.tenant)
	if newer == nil {
		return err
	}
	if err := a.Queue.Postpone(ctx, a.task, *newer); err != nil {
		return err
	}
	a.task.NotBefore, a.evidence.WaitedFor = newer.NotBefore, newer.ID
	return errHeld
}

// postponedUntil returns the not_before that an attempt has given its task, or the zero time.
func postponedUntil(t task.Task) time.Time {
	if t.State == task.Held && t.NotBefore.After(t.WorkedAt) {
		return t.NotBefore
	}
	return time.Time{}
}
