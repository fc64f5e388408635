package purge

import (
	"context"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/pace"
	"sexton/shared/core/retry"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge/dispositions"
)

// deleteLimit is --max-deletes, for the drains of all hubs.
type deleteLimit struct {
	budget *pace.Budget
	// turn lets one batch at a time spend, since what it does not use goes back.
	turn chan struct{}
	// reached ends when nothing is left, and with it every hub's drain.
	reached context.Context //nolint:containedctx // a signal
	reach   context.CancelFunc
}

// newDeleteLimit returns nil for 0.
func newDeleteLimit(deletes int64) *deleteLimit {
	if deletes == 0 {
		return nil
	}
	limit := &deleteLimit{budget: pace.NewBudget(deletes), turn: make(chan struct{}, 1)}
	limit.reached, limit.reach = context.WithCancel(context.Background())
	return limit
}

func (d *hubDrain) deleteWithinLimit(ctx, running context.Context, tombstones []scheduler.Tombstone) error {
	limit := d.limit
	if limit == nil {
		_, _, err := d.deleteAndReport(ctx, running, tombstones, dispositions.Batch{})
		return err
	}
	// The stall check must see that these tombstones are waiting.
	defer d.progress.end(d.progress.begin(tombstones))
	read, err := d.readAhead(ctx, running, tombstones)
	if err != nil {
		return err
	}
	limit.turn <- struct{}{}
	defer func() { <-limit.turn }()
	for len(read.Tombstones) > 0 && !limit.budget.Spent() && running.Err() == nil {
		allowed := limit.budget.Take(len(read.Tombstones))
		var next dispositions.Batch
		next, read = cutAfter(read, allowed, mayDelete)
		going, known := next.Split(mayDelete)
		for i := range known.Outcomes {
			known.Outcomes[i].ProvedOwned = false // a lease that was only read says nothing of the right to delete
		}
		batch, spent, err := d.deleteAndReport(ctx, running, going.Tombstones, known)
		if limit.budget.Return(allowed - spent); limit.budget.Spent() {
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

func (d *hubDrain) outageOutlasted() bool {
	since := d.progress.outageBegan()
	return !since.IsZero() && time.Since(since) >= d.maxOutage
}

// mayDelete reports whether a blob whose preview had that outcome needs a part of the limit.
func mayDelete(o payload.Outcome) bool { return o.Cause == payload.Deleted || o.Transient() }

// readAhead reads all the blobs at once, so that those which stay cost no call
// each. It waits out an outage here, where that holds up no other hub.
func (d *hubDrain) readAhead(ctx, running context.Context, tombstones []scheduler.Tombstone) (read dispositions.Batch, err error) {
	began := time.Now()
	policy := retry.Policy{FirstPause: failurePause, LongestPause: 4 * time.Second, Retryable: func(err error) bool { return d.mayWait(began, err) }}
	err = retry.Do(running, policy, func() error {
		read = d.hub.fetcher.Preview(ctx, tombstones, d.hub.payloads.Check)
		if outage := read.Outage(); outage != nil && retry.Transient(outage) {
			return outage
		}
		return nil
	})
	if running.Err() != nil {
		read, err = dispositions.Batch{}, nil // the drain has stopped for another reason
	}
	return read, err
}

// cutAfter cuts a batch after its nth outcome that matches.
func cutAfter(b dispositions.Batch, n int, match func(payload.Outcome) bool) (head, rest dispositions.Batch) {
	end := 0
	for ; end < len(b.Outcomes) && n > 0; end++ {
		if match(b.Outcomes[end]) {
			n--
		}
	}
	return dispositions.Batch{Tombstones: b.Tombstones[:end], Outcomes: b.Outcomes[:end]}, dispositions.Batch{Tombstones: b.Tombstones[end:], Outcomes: b.Outcomes[end:]}
}
