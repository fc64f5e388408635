package purge

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
)

// Ending says why a drain ended.
type Ending string

// The endings.
const (
	NothingDue   Ending = "nothing_due"
	OnlyFailing  Ending = "only_failing_rows"
	LimitReached Ending = "max_deletes"
	Interrupted  Ending = "interrupted"
	Failed       Ending = "failed"
)

// DrainSummary counts each row once, by its last outcome.
type DrainSummary struct {
	Ending Ending `json:"ending,omitempty"`
	Tally
	// Unreported rows have an outcome that the scheduler did not take.
	Unreported int `json:"unreported"`
	// Approximate says that too many rows failed to remember each, and some came again.
	Approximate bool `json:"approximate,omitempty"`
	// Starved says that failing rows filled the window, so more may be due behind them.
	Starved bool `json:"starved,omitempty"`
}

// DefaultMaxOutage is how long a drain waits for a service that is busy or down.
const DefaultMaxOutage = time.Minute

// ownFailureTime is how long a blob is tried again while storage answers for others.
const ownFailureTime = 5 * time.Second

// DrainOptions bounds a drain.
type DrainOptions struct {
	// Limit is nil for any number of deletes.
	Limit     *DeleteLimit
	MaxOutage time.Duration
}

// Drain runs all three stages in this process until nothing is due.
type Drain struct {
	fetcher  *Fetcher
	settler  Settler
	log      *slog.Logger
	options  DrainOptions
	progress *drainProgress
}

// NewDrain returns a Drain that deletes at most maxDeletes blobs, or any number for 0.
func NewDrain(fetcher *Fetcher, settler Settler, log *slog.Logger, maxDeletes int) *Drain {
	return NewDrainWith(fetcher, settler, log, DrainOptions{Limit: NewDeleteLimit(maxDeletes), MaxOutage: DefaultMaxOutage})
}

// NewDrainWith returns a Drain with those options.
func NewDrainWith(fetcher *Fetcher, settler Settler, log *slog.Logger, options DrainOptions) *Drain {
	return &Drain{fetcher: fetcher, settler: settler, log: log, options: options, progress: newDrainProgress()}
}

// Summary returns the counts so far. It may be called while Run runs.
func (d *Drain) Summary() DrainSummary { return d.progress.summary() }

// WaitingOut returns the failure that the drain is waiting out now, or nil.
func (d *Drain) WaitingOut() *fault.Error { return d.progress.waitingOut() }

// Run drains. When ctx ends, the batches under way are finished and reported.
func (d *Drain) Run(ctx context.Context) (DrainSummary, error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	if limit := d.options.Limit; limit != nil {
		defer context.AfterFunc(limit.reached, stop)()
	}
	var failure error
	var first sync.Once
	run := &fetchRun{Fetcher: d.fetcher, giveUp: d.progress.stalled}
	run.publish = func(ctx context.Context, tombstones []Tombstone) error {
		if err := d.deleteWithinLimit(ctx, running, tombstones); err != nil {
			first.Do(func() { failure = err })
			stop()
		}
		return nil
	}
	run.keepTrying = func(since time.Time, err error) bool {
		// An endpoint that was never reached is more likely mistyped than down.
		mistyped := run.summary.Fetched == 0 && fault.Is(err, fault.Network)
		return !mistyped && d.mayWait(since, err)
	}
	fetched, err := run.run(running)
	if running.Err() != nil {
		err = nil // the stop cut the fetch short
	}
	summary := d.Summary()
	outage := d.progress.onlyOutage()
	err = cmp.Or(failure, err, outage)
	switch {
	case ctx.Err() != nil:
		summary.Ending, err = Interrupted, nil
	case err != nil:
		summary.Ending = Failed
	case fetched.Drained:
		summary.Ending = NothingDue
	case d.options.Limit != nil && d.options.Limit.reached.Err() != nil:
		summary.Ending = LimitReached
	default:
		summary.Ending, summary.Starved = OnlyFailing, fetched.Full
	}
	return summary, err
}

// mayWait reports whether a failure that began at since is still to be waited out.
func (d *Drain) mayWait(since time.Time, err error) bool {
	if time.Since(since) >= d.options.MaxOutage {
		return false
	}
	d.progress.wait(fault.Of(err))
	return true
}

// deleteAndReport begins only while the drain is running, and then finishes under
// ctx. Known is outcomes that need no further request. A blob that met a passing
// failure is tried again here, since a reported retry would defer it beyond the drain.
// Spent counts the blobs that may have been deleted.
func (d *Drain) deleteAndReport(ctx, running context.Context, tombstones []Tombstone, known Batch) (all Batch, spent int, err error) {
	fresh := d.progress.begin(slices.Concat(tombstones, known.Tombstones))
	defer d.progress.end(fresh)
	var failing Batch
	var failingSince time.Time
	mayBeDeleted := map[Row]bool{}
	policy := retry.Policy{FirstPause: 250 * time.Millisecond, LongestPause: 4 * time.Second, Retryable: func(failure error) bool {
		return err == nil && fresh && d.mayRetry(failingSince, failure)
	}}
	_ = retry.Do(running, policy, func() error { // what still fails is reported below
		var batch, done Batch
		if !d.fetcher.slots.with(running, len(tombstones), func() {
			batch = d.settler.Deleter.finish(ctx, d.log, d.settler.Deleter.deleteAll(ctx, tombstones).join(known))
		}) {
			return nil
		}
		for i, outcome := range batch.Outcomes {
			if outcome.mayHaveDeleted() {
				mayBeDeleted[batch.Tombstones[i].Row] = true
			}
		}
		d.progress.heard(batch, failingSince.IsZero())
		failing, done = batch.split(Outcome.transient)
		tombstones, known = splitForRetry(failing.Tombstones, known)
		all = all.join(done)
		if err = d.report(ctx, running, done); len(failing.Tombstones) == 0 {
			return nil
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		// A busy record is waited for the longest, so it speaks for the batch.
		return &failing.Outcomes[max(0, slices.IndexFunc(failing.Outcomes, func(o Outcome) bool { return o.recordBusy }))].Reason
	})
	if reportErr := d.report(ctx, running, failing); err == nil {
		err = reportErr
	}
	all = all.join(failing)
	if outage := d.progress.judge(all); err == nil {
		err = outage
	}
	return all, len(mayBeDeleted), err
}

// splitForRetry separates the failing tombstones to delete again from those whose outcome is known
// and only has to be recorded. Deleting the latter again could exceed --max-deletes.
func splitForRetry(failing []Tombstone, known Batch) (tombstones []Tombstone, stillKnown Batch) {
	for _, tombstone := range failing {
		if i := slices.Index(known.Tombstones, tombstone); i >= 0 {
			stillKnown.Tombstones, stillKnown.Outcomes = append(stillKnown.Tombstones, tombstone), append(stillKnown.Outcomes, known.Outcomes[i])
		} else {
			tombstones = append(tombstones, tombstone)
		}
	}
	return tombstones, stillKnown
}

// mayRetry decides for blobs that have been failing since then.
func (d *Drain) mayRetry(since time.Time, failure error) bool {
	if outageSince := d.progress.outageBegan(); !outageSince.IsZero() {
		return d.mayWait(outageSince, failure)
	}
	notTheirOwn := fault.Is(failure, fault.Throttled) || fault.Is(failure, Unrecorded)
	return (notTheirOwn || time.Since(since) < ownFailureTime) && d.mayWait(since, failure)
}

func (d *Drain) report(ctx, running context.Context, batch Batch) error {
	if len(batch.Outcomes) == 0 {
		return nil
	}
	d.settler.Observe(batch)
	now, later := batch.Results()
	began := time.Now()
	policy := retry.Policy{FirstPause: failurePause, LongestPause: failurePause, Retryable: func(err error) bool {
		return retry.Transient(err) && d.mayWait(began, err)
	}}
	reported, err := retry.Value(running, policy, func() (ReportSummary, error) {
		return Aggregate(ctx, d.log, d.settler.Reporter, slices.Concat(now, later))
	})
	d.progress.count(batch, len(batch.Outcomes)-reported.Reported-reported.Duplicates)
	return err
}
