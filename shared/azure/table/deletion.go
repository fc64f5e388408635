package table

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"sexton/shared/core/fault"
)

// Verdict is what becomes of a row that was read.
type Verdict int

// The verdicts. An Undated row is kept, and also counted separately.
const (
	Keep Verdict = iota
	Undated
	Delete
)

// Plan says which rows a [Deletion] deletes, and how fast.
type Plan struct {
	// Spans do not overlap and are in key order. With none there is nothing to do.
	Spans  []Span
	Filter Filter
	// TimeProperty is read along with the keys, for [Row.Time].
	TimeProperty string
	// Judge decides about each row. Nil deletes all.
	Judge func(Row) Verdict
	// RowsOf, if set, returns the ranges of a partition's RowKeys, in order, outside
	// which Judge deletes nothing. Of a large partition, only they are read after the first page.
	RowsOf func(partition string) []Range
	// Archive, if set, gets each page's selected rows whole, with storage's time of the
	// read. They are deleted only once it has returned nil, and an error ends the run.
	// It is called concurrently, and also in a dry run.
	Archive func(ctx context.Context, rows []Row, readAt time.Time) error
	// MaxRate limits the rows read plus the rows deleted per second. With zero,
	// only the per-partition limit applies until the service throttles.
	MaxRate int
	// MaxDeletes ends the run when that many rows are selected, unless it is
	// zero. They are the first in key order, so that a dry run gets the same.
	MaxDeletes int64
	// DryRun selects rows and deletes none.
	DryRun bool
	// OnSelect, if set, is called for each selected row, and OnFailure for each
	// that cannot be deleted. They and Judge are never called concurrently, and
	// must not call the Deletion.
	OnSelect  func(Row)
	OnFailure func(Key, *fault.Error)
}

// Counts is what a deletion has seen and done. Scanned is Kept plus Selected.
// A selected row ends as Deleted, Changed, Gone or Failed, unless the run is dry
// or stops early.
type Counts struct {
	Scanned int64 `json:"scanned"`
	Kept    int64 `json:"kept"`
	// Undated is the part of Kept that has no usable time.
	Undated  int64 `json:"undated"`
	Selected int64 `json:"selected"`
	// Deleted is what the service confirmed.
	Deleted int64 `json:"deleted"`
	// Changed was rewritten after it was read, and stays.
	Changed int64 `json:"changed"`
	// Gone was no longer there: someone else deleted it, or a confirmation was lost.
	Gone int64 `json:"gone"`
	// Failed was refused for a reason specific to that row, and stays.
	Failed int64 `json:"failed"`
}

// Deletion is one run over a plan's spans. Readers take pages and group their
// selected rows by partition; deleters send the groups as transactions. A
// reader waits while the deleters are full, which bounds the memory.
type Deletion struct {
	table               *Table
	plan                Plan
	pace                pace
	frontier            frontier
	workers             *errgroup.Group
	inFlight, bytesRead *semaphore.Weighted
	singles             *semaphore.Weighted
	// deleteTimeout limits one try of a delete.
	deleteTimeout time.Duration
	// rowSize and largestRow are the mean and the most bytes of a row in the latest page.
	rowSize, largestRow atomic.Int64

	mu     sync.Mutex
	counts Counts
	// unexplained counts the rows that failed without a reason since the last successful delete.
	unexplained int
}

// NewDeletion prepares a run. It sends no request.
func (t *Table) NewDeletion(plan Plan) *Deletion {
	d := &Deletion{table: t, plan: plan, pace: newPace(plan.MaxRate), singles: semaphore.NewWeighted(maxSingles)}
	d.inFlight, d.bytesRead = semaphore.NewWeighted(maxRowsInFlight), semaphore.NewWeighted(maxBytesRead)
	if plan.MaxDeletes > 0 {
		d.pace.readers = 1
	}
	for _, span := range plan.Spans {
		first := &step{span: span}
		if span.Partition != nil {
			first.partition = d.pace.newPartition(0, 0)
		}
		d.frontier.steps = append(d.frontier.steps, first)
	}
	return d
}

// Counts may be called at any time.
func (d *Deletion) Counts() Counts {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.counts
}

// Remaining returns spans that hold every row not yet dealt with, for a later
// plan to resume from. It may be called at any time.
func (d *Deletion) Remaining() []Span {
	return d.frontier.spans()
}

// Run works until no span is left or MaxDeletes is reached, and is called once.
// A failure that is not specific to one row ends it with a fault, such as [Missing].
// When ctx ends it starts nothing more, waits up to [Grace] for the deletes
// in flight, and returns the context's error.
func (d *Deletion) Run(ctx context.Context) error {
	d.deleteTimeout = deleteTimeout(ctx)
	d.workers, ctx = errgroup.WithContext(ctx)
	// waiting is a stack with the lowest keys on top. Going depth first keeps its
	// size proportional to the number of readers.
	var waiting []*step
	push := func(steps []*step) {
		for _, s := range slices.Backward(steps) {
			waiting = append(waiting, s)
		}
	}
	push(d.frontier.steps)
	// Each reader sends at most two reports, and the channel holds them all, so no
	// reader blocks after the loop below has ended.
	type report struct {
		rest []*step
		done bool
	}
	reports := make(chan report, 2*d.pace.readers)
	for busy := 0; ; {
		for len(waiting) > 0 && busy < d.pace.readers && d.quota() > 0 {
			next := waiting[len(waiting)-1]
			waiting, busy = waiting[:len(waiting)-1], busy+1
			readersIdle := len(waiting)+busy < d.pace.readers
			d.start(func() error {
				err := d.visit(ctx, next, readersIdle, func(rest []*step) { reports <- report{rest: rest} })
				if err == nil {
					reports <- report{done: true}
				}
				return err
			})
		}
		if busy == 0 {
			return d.workers.Wait()
		}
		select {
		case r := <-reports:
			push(r.rest)
			if r.done {
				busy--
			}
		case <-ctx.Done():
			if err := d.workers.Wait(); err != nil {
				return err
			}
			return ctx.Err()
		}
	}
}

func (d *Deletion) start(work func() error) {
	d.workers.Go(func() error { return fault.Guard(work) })
}

// quota returns how many more rows may be selected.
func (d *Deletion) quota() int64 {
	return cmp.Or(d.plan.MaxDeletes, math.MaxInt64) - d.Counts().Selected
}
