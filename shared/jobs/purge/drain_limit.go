package purge

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
)

// DeleteLimit is the deletes that are left to one drain, or to those of several hubs.
type DeleteLimit struct {
	// mu serializes batches so that the limit is never exceeded.
	mu   *semaphore.Weighted
	left int
	// reached ends when nothing is left, and with it every hub's drain.
	reached context.Context //nolint:containedctx // a signal
	reach   context.CancelFunc
}

// NewDeleteLimit returns a limit of that many deletes, or nil for 0.
func NewDeleteLimit(deletes int) *DeleteLimit {
	if deletes == 0 {
		return nil
	}
	limit := &DeleteLimit{mu: semaphore.NewWeighted(1), left: deletes}
	limit.reached, limit.reach = context.WithCancel(context.Background())
	return limit
}

func (d *Drain) deleteWithinLimit(ctx, running context.Context, tombstones []Tombstone) error {
	limit := d.options.Limit
	if limit == nil {
		_, _, err := d.deleteAndReport(ctx, running, tombstones, Batch{})
		return err
	}
	// The stall check must see that these rows are waiting.
	defer d.progress.end(d.progress.begin(tombstones))
	read, err := d.readAhead(ctx, running, tombstones)
	if err != nil {
		return err
	}
	_ = limit.mu.Acquire(ctx, 1) // a publisher's context never ends
	defer limit.mu.Release(1)
	for len(read.Tombstones) > 0 && limit.left > 0 && running.Err() == nil {
		var next Batch
		next, read = read.cutAfter(limit.left, mayDelete)
		deletes, known := next.split(mayDelete)
		batch, spent, err := d.deleteAndReport(ctx, running, deletes.Tombstones, known)
		if limit.left -= spent; limit.left <= 0 {
			limit.reach()
		}
		if err != nil {
			return err
		}
		// A failed delete may spend nothing, so a small limit would try a whole window one by one.
		if outage := batch.Outage(); outage != nil && spent == 0 && (outage.Cause == fault.Denied || d.outageOutlasted()) {
			return outage
		}
	}
	return nil
}

func (d *Drain) outageOutlasted() bool {
	since := d.progress.outageBegan()
	return !since.IsZero() && time.Since(since) >= d.options.MaxOutage
}

// mayDelete reports whether a blob whose preview had that outcome needs a part of the limit.
func mayDelete(o Outcome) bool { return o.Reason.Cause == BlobDeleted || o.transient() }

// readAhead reads all the blobs at once, so that those which stay cost no call
// each. It waits out an outage here, where that holds up no other hub.
func (d *Drain) readAhead(ctx, running context.Context, tombstones []Tombstone) (read Batch, err error) {
	preview := d.settler.Deleter.Preview
	if preview == nil {
		preview = func(context.Context, string) Outcome { return Outcome{Reason: fault.Error{Cause: BlobDeleted}} }
	}
	began := time.Now()
	policy := retry.Policy{FirstPause: failurePause, LongestPause: 4 * time.Second, Retryable: func(err error) bool { return d.mayWait(began, err) }}
	err = retry.Do(running, policy, func() error {
		read = d.fetcher.Examine(ctx, tombstones, preview)
		if outage := read.Outage(); outage != nil && retry.Transient(outage) {
			return outage
		}
		return nil
	})
	if running.Err() != nil {
		read, err = Batch{}, nil // the drain has stopped for another reason
	}
	return read, err
}

// cutAfter cuts a batch after its nth outcome that matches.
func (b Batch) cutAfter(n int, match func(Outcome) bool) (head, rest Batch) {
	end := 0
	for ; end < len(b.Outcomes) && n > 0; end++ {
		if match(b.Outcomes[end]) {
			n--
		}
	}
	return Batch{Tombstones: b.Tombstones[:end], Outcomes: b.Outcomes[:end]}, Batch{Tombstones: b.Tombstones[end:], Outcomes: b.Outcomes[end:]}
}
