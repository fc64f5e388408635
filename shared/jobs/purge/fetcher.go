package purge

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
)

const (
	// failurePause gives a busy scheduler or broker time to recover.
	failurePause = time.Second
	// queueLookahead is how long a tombstone waits for the queue before it overflows.
	// It outlasts the time between two fetches, so that the queue stays at its rate.
	queueLookahead = 200 * time.Millisecond

	maxSendsAtOnce    = 32
	maxFetchFailures  = 5
	fetchesToRegrowBy = 16
)

// Ledger serves the first due tombstones, and the same ones until they are reported.
type Ledger interface {
	Fetch(ctx context.Context, limit int) ([]Tombstone, error)
}

// Publish hands tombstones to the next stage. It sets its own deadline. After an
// error all of them count as unpublished.
type Publish func(context.Context, []Tombstone) error

// Fetcher is the first stage. It keeps the ledger's window full.
type Fetcher struct {
	ledger        Ledger
	settings      Settings
	firstInterval time.Duration
	// The limits outlive a run, so that runs in quick succession share them.
	queue, overflow rateLimit
	slots           blobSlots
}

// NewFetcher returns the Fetcher of a process's only hub.
func NewFetcher(ledger Ledger, settings Settings) *Fetcher {
	return NewShares(settings, []Settings{settings}).Fetcher(ledger, settings)
}

// Pace waits until the hub's rate allows that many blobs, for work outside a run.
func (f *Fetcher) Pace(ctx context.Context, blobs int) error {
	for ; blobs > 0; blobs -= f.queue.chunkSize() {
		if !f.queue.wait(ctx, min(blobs, f.queue.chunkSize())) {
			return &fault.Error{Cause: fault.Canceled}
		}
	}
	return nil
}

// Examine is the function [Examine] within the blobs that the process may work on
// at once. It leaves out the tombstones that were not reached before ctx ended, or while storage hangs.
func (f *Fetcher) Examine(ctx context.Context, tombstones []Tombstone, work func(context.Context, string) Outcome) (all Batch) {
	for chunk := range slices.Chunk(tombstones, BatchSize) {
		f.slots.with(ctx, len(chunk), func() { all = all.join(Examine(ctx, chunk, work)) })
		if outage := all.Outage(); outage != nil && outage.Cause == fault.Timeout {
			break
		}
	}
	return all
}

// FetchSummary counts what a run did.
type FetchSummary struct {
	Fetches, Fetched       int
	Published, Unpublished int
	// Overflowed is the part of Published that did not go to the queue.
	Overflowed int
	// Drained says that the last fetch was empty, and Full that it filled the window.
	Drained, Full bool
	// Stuck says that the window was full, and no tombstone left it from the first fetch to the last.
	Stuck bool
	// Clamp is the size of a full window that the scheduler seems to keep below the limit, or zero.
	Clamp int
}

// Answered reports whether any fetch succeeded.
func (s FetchSummary) Answered() bool { return s.Fetched > 0 || s.Drained }

// Run fetches and publishes until the ledger is empty or ctx ends, and then
// waits for the sends under way. The end of ctx is no error.
func (f *Fetcher) Run(ctx context.Context, publish Publish) (FetchSummary, error) {
	return f.RunWithOverflow(ctx, publish, nil)
}

// RunWithOverflow is [Fetcher.Run] that gives overflow what a backlog brings
// beyond the queue's rate, up to the overflow rate.
func (f *Fetcher) RunWithOverflow(ctx context.Context, publish, overflow Publish) (FetchSummary, error) {
	run := &fetchRun{Fetcher: f, publish: publish}
	if f.settings.OverflowRate > 0 {
		run.publishOverflow = overflow
	}
	return run.run(ctx)
}

// FirstWindow returns the rows that a run would begin with.
func (f *Fetcher) FirstWindow(ctx context.Context) ([]Tombstone, error) {
	due, _, err := f.Peek(ctx)
	return due, err
}

// Peek is [Fetcher.FirstWindow] that also says whether more may be due. One fetch cannot rule out a clamp.
func (f *Fetcher) Peek(ctx context.Context) (due []Tombstone, more bool, err error) {
	run := fetchRun{Fetcher: f, limit: f.settings.Window}
	if due, err = run.fetch(ctx); err == nil && !run.summary.Answered() {
		err = fault.Of(ctx.Err())
	}
	return due, run.summary.Full || len(due) >= likelyClamp, err
}

type fetchRun struct {
	*Fetcher
	publish, publishOverflow Publish
	// giveUp, if set, can end the run. It learns when each fetch that had rows
	// began, and which of them are about to be published.
	giveUp func(began time.Time, unpublished []Tombstone) bool
	// keepTrying, if set, can extend the retries of a fetch that has failed since then.
	keepTrying func(since time.Time, err error) bool

	window     *window
	sends      errgroup.Group
	started    int // sends
	limit      int
	clamp      clampWatch
	overflowed atomic.Int64
	summary    FetchSummary
}

func (r *fetchRun) run(ctx context.Context) (FetchSummary, error) {
	r.limit, r.window = r.settings.Window, newWindow(r.settings.RedeliverAfter)
	r.sends.SetLimit(maxSendsAtOnce)
	err := r.loop(ctx)
	_ = r.sends.Wait() // sends tell the window how they ended
	sent := r.window.sends()
	r.summary.Published, r.summary.Unpublished, r.summary.Overflowed = sent.published, sent.unpublished, int(r.overflowed.Load())
	if err == nil && !r.summary.Drained {
		err = sent.lastErr
	}
	return r.summary, err
}

func (r *fetchRun) loop(ctx context.Context) error {
	for interval, moved := r.firstInterval, false; ; {
		began := time.Now()
		due, err := r.fetch(ctx)
		if len(due) == 0 {
			return err
		}
		if err := r.window.takeSendErr(); err != nil {
			if !retry.Transient(err) {
				return err
			}
			if !sleep(ctx, failurePause) {
				return nil
			}
		}
		unpublished, turnover := r.window.advance(due)
		interval, moved = nextInterval(interval, turnover), moved || turnover > 0
		r.summary.Stuck = r.summary.Full && !moved && r.summary.Fetches > readsOfARow
		if r.giveUp != nil && r.giveUp(began, unpublished) {
			return nil
		}
		if !r.send(ctx, unpublished) || !sleep(ctx, interval-time.Since(began)) {
			return nil
		}
	}
}

// fetch returns the due tombstones, or none when the run is over. It retries a brief failure.
func (r *fetchRun) fetch(ctx context.Context) ([]Tombstone, error) {
	began, failures := time.Now(), 0
	policy := retry.Policy{FirstPause: failurePause, LongestPause: failurePause, Retryable: func(err error) bool {
		failures++
		return retry.Transient(err) && ((r.keepTrying != nil && r.keepTrying(began, err)) || failures < maxFetchFailures)
	}}
	return retry.Value(ctx, policy, func() ([]Tombstone, error) { return r.fetchWhatFits(ctx) })
}

// fetchWhatFits halves the limit while the reply would be too large.
func (r *fetchRun) fetchWhatFits(ctx context.Context) ([]Tombstone, error) {
	for {
		due, err := r.ledger.Fetch(ctx, r.limit)
		r.summary.Fetches++
		switch {
		case err == nil:
			r.summary.Fetched += len(due)
			r.summary.Drained, r.summary.Full, r.summary.Stuck, r.summary.Clamp = len(due) == 0, len(due) >= r.limit, false, 0
			if r.clamp.clamped(due) && !r.summary.Full {
				r.summary.Full, r.summary.Clamp = true, len(due)
			}
			if r.summary.Fetches%fetchesToRegrowBy == 0 {
				r.limit = min(2*r.limit, r.settings.Window)
			}
			return due, nil
		case ended(ctx) && r.summary.Fetched > 0, fault.Is(ctx.Err(), fault.Canceled):
			return nil, nil
		case fault.Is(err, fault.TooLarge) && r.limit > 1:
			r.limit /= 2
		case fault.Is(err, fault.TooLarge):
			named := *fault.Of(err)
			named.Code = TombstoneTooLargeCode
			return nil, &named
		default:
			return nil, err
		}
	}
}

// send starts the sends at the rate, without waiting for them. It reports
// whether the run may go on.
func (r *fetchRun) send(ctx context.Context, tombstones []Tombstone) bool {
	if r.publishOverflow != nil && r.summary.Full {
		return r.sendBacklog(ctx, tombstones)
	}
	for chunk := range slices.Chunk(tombstones, r.queue.chunkSize()) {
		if !r.queue.wait(ctx, len(chunk)) {
			return false
		}
		r.start(ctx, 0, chunk, r.publish)
	}
	return true
}

// sendBacklog gives the queue all that it has room for, and the overflow the rest.
func (r *fetchRun) sendBacklog(ctx context.Context, tombstones []Tombstone) bool {
	take := func(limit rateLimit, publish Publish) bool {
		size := min(len(tombstones), limit.chunkSize())
		wait, reserved := limit.reserve(size, queueLookahead)
		if reserved {
			r.start(ctx, wait, tombstones[:size], publish)
			tombstones = tombstones[size:]
		}
		return reserved
	}
	overflow := func(ctx context.Context, chunk []Tombstone) error {
		err := r.publishOverflow(ctx, chunk)
		if err == nil {
			r.overflowed.Add(int64(len(chunk)))
		}
		return err
	}
	for len(tombstones) > 0 && ctx.Err() == nil {
		// The first send opens the connection. Sends that waited for it together
		// would reach the broker as one burst, and be throttled.
		sent := r.window.sends()
		connecting := r.started > 0 && sent.published+sent.unpublished == 0
		if connecting || (!take(r.queue, r.publish) && !take(r.overflow, overflow)) {
			sleep(ctx, queueLookahead/8)
		}
	}
	return ctx.Err() == nil
}

// start publishes a chunk after the wait, even if the run's budget ends meanwhile.
func (r *fetchRun) start(ctx context.Context, wait time.Duration, chunk []Tombstone, publish Publish) {
	r.started++
	r.sends.Go(func() error {
		time.Sleep(wait)
		r.window.sent(chunk, fault.Guard(func() error { return publish(context.WithoutCancel(ctx), chunk) }))
		return nil
	})
}

// ended also looks at the clock: a server can act on the deadline that it was
// sent a moment before the context does.
func ended(ctx context.Context) bool {
	deadline, set := ctx.Deadline()
	return ctx.Err() != nil || (set && time.Until(deadline) < 50*time.Millisecond)
}

// sleep reports whether ctx outlasted the pause.
func sleep(ctx context.Context, pause time.Duration) bool {
	if pause > 0 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
