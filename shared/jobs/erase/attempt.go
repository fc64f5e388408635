package erase

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"sexton/shared/core/fault"
)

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
	queue   Queue
	erasure Erasure
	config  []string
	// due is the task as it was listed, before the claim.
	due, task Task
	// evidence is the task's, or one that is thrown away if the table cannot store it.
	evidence  *Evidence
	claimedAt time.Time
	tenant    Tenant
	log       *slog.Logger
	// stopping is closed when no further batch may start.
	stopping <-chan struct{}
	meter    *Meter
	// progressed is set once anything was deleted or anonymised.
	progressed bool
	// changed counts what this attempt has deleted and anonymised.
	changed Tally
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
			lock = &fault.Error{Cause: fault.Throttled, Code: "Locked", Target: pass.lockedAt}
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
	Tally
	// failure is the error of the first target that failed.
	failure error
	// stuckAt names the first target that found more than it changed, and lockedAt the first with locked items.
	stuckAt, lockedAt string
}

func (p passResult) undeletable() error { return &fault.Error{Cause: Undeletable, Target: p.stuckAt} }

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
	a.evidence.applyConfig(a.config, a.now())
	record := a.evidence.recordPass(a.erasure.Targets, a.now)
	for _, target := range inOrder(a.erasure.Targets) {
		if stopErr = cmp.Or(stopErr, context.Cause(ctx)); stopErr != nil {
			break
		}
		err := target.Erase(ctx, a.tenant, func(batch Tally) error {
			name := cmp.Or(batch.Target, target.String())
			result.Add(batch)
			record.addBatch(name, batch)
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
			record.endTarget(target.String(), nil)
		default:
			failure := blame(target, err)
			record.endTarget(target.String(), failure)
			a.log.LogAttrs(ctx, slog.LevelWarn, "target failed", failure.Attrs()...)
			result.failure = cmp.Or[error](result.failure, failure)
			// The target may have taken minutes to fail, so check the budget and the guards again.
			stopErr = a.mayContinue(ctx)
		}
	}
	return result, cmp.Or(stopErr, context.Cause(ctx))
}

// afterBatch stores a batch's count, and returns nil if the next may start.
func (a *attempt) afterBatch(ctx context.Context, batch Tally) error {
	if batch.Changed() > 0 {
		a.progressed = true
		a.task.Deleted += batch.Deleted
		a.task.Failures, a.task.Error = 0, nil
		a.changed.Add(batch)
		a.meter.addBatch(batch)
		if err := a.queue.Record(ctx, a.task); err != nil {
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
	select {
	case <-a.stopping:
		return errPaused
	default:
		// Ask the guards before every batch: the tenant can be restored during a pass.
		return a.checkGuards(ctx)
	}
}
