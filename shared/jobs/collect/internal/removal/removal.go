// Package removal deletes the orphans that two passes have agreed on: on record
// first, within a cap and a rate.
package removal

import (
	"context"
	"iter"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/collect"
)

const (
	// Connections is the most deletes under way.
	Connections = 512
	// maxBatch is the most blobs of one page of the record.
	maxBatch      = 500
	batchesAtOnce = 3
	// outageAfter is how many blobs in a row must fail before the run gives up.
	outageAfter = 5
)

// Retries is how long a batch waits for storage that is busy or down.
var Retries = retry.Policy{FirstPause: 500 * time.Millisecond, LongestPause: 15 * time.Second, MaxTries: 7}

// Job is one run of deletes.
type Job struct {
	// Delete is the recorded delete.
	Delete func(context.Context, []collect.Blob) []payload.Outcome
	// MaxDeletes and Rate, in blobs a second, are zero for no limit.
	MaxDeletes, Rate int
	Retries          retry.Policy
	Progress         *collect.Progress
}

// Result counts what became of the blobs that were tried.
type Result struct {
	Deleted, Bytes int64
	// MaybeDeleted is the blobs that a delete found absent or changed. An earlier
	// try, whose answer was lost, may have deleted them.
	MaybeDeleted int64
	// Failed counts the others by cause.
	Failed map[fault.Cause]int64
}

type run struct {
	Job
	pace *rate.Limiter

	mu     sync.Mutex
	result Result
	// spent is the blobs that count against the cap: all that went, may have gone, or are under way.
	spent int
	// inARow is the blobs of the latest batches in which every one failed as if the account had.
	inARow int
}

// Run deletes the blobs. When ctx ends, it still awaits and records the deletes that were sent.
func (j Job) Run(ctx context.Context, orphans iter.Seq2[collect.Blob, error]) (Result, error) {
	r := &run{Job: j, pace: rate.NewLimiter(rate.Inf, maxBatch), result: Result{Failed: map[fault.Cause]int64{}}}
	if j.Rate > 0 {
		r.pace = rate.NewLimiter(rate.Limit(j.Rate), min(max(j.Rate/10, 1), maxBatch))
	}
	err := r.sendBatches(ctx, orphans)
	return r.result, err
}

func (r *run) sendBatches(ctx context.Context, orphans iter.Seq2[collect.Blob, error]) error {
	batches, batchCtx := errgroup.WithContext(ctx)
	batches.SetLimit(batchesAtOnce)
	var underWay sync.WaitGroup
	var batch []collect.Blob
	send := func() {
		blobs := batch
		batch = nil
		underWay.Add(1)
		batches.Go(func() error {
			defer underWay.Done()
			return fault.Guard(func() error { return r.deleteBatch(batchCtx, blobs) })
		})
	}
	var readErr error
	for blob, err := range orphans {
		if readErr = err; err != nil || batchCtx.Err() != nil {
			break
		}
		if !r.reserve() {
			// Blobs that storage refuses give their place under the cap back.
			send()
			underWay.Wait()
			if !r.reserve() {
				break
			}
		}
		if batch = append(batch, blob); len(batch) == r.pace.Burst() {
			send()
		}
	}
	if readErr == nil {
		send()
	}
	if err := batches.Wait(); err != nil {
		return err
	}
	if readErr != nil {
		return readErr
	}
	return ctx.Err()
}

func (r *run) reserve() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.MaxDeletes > 0 && r.spent >= r.MaxDeletes {
		return false
	}
	r.spent++
	return true
}
