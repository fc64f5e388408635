package purge

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"sexton/shared/core/fault"
)

const (
	// CheckDeadline is the time for reading one blob. A batch's blobs are worked
	// on at once, so it is the time for the batch as well.
	CheckDeadline = 8 * time.Second
	// DeleteDeadline is the time for recording a batch's blobs and deleting them.
	DeleteDeadline = 7 * time.Second
	// JournalDeadline is the time for recording a batch's leftovers.
	JournalDeadline = 5 * time.Second

	// MaxBlobsAtOnce bounds a process's connections, which are most of its memory.
	MaxBlobsAtOnce = 2 * BatchSize

	// maxOutageLines bounds the lines of a batch about failures that all say the same.
	maxOutageLines = 3
)

// Leftover is a blob that stays although the scheduler will not serve its row again.
type Leftover struct {
	Token string
	Cause fault.Cause
}

// Deleter is the second stage.
type Deleter struct {
	// Delete does the ownership-checked delete of one token's blob.
	Delete func(ctx context.Context, token string) Outcome
	// DeleteAll, if set, takes the place of Delete for work that spans a batch.
	DeleteAll func(context.Context, []Tombstone) Batch
	// Preview, if set, gives the outcome that Delete expects, after only a read.
	Preview func(ctx context.Context, token string) Outcome
	// Record stores leftovers.
	Record func(context.Context, []Leftover) error
}

// Batch is tombstones and what became of each.
type Batch struct {
	Tombstones []Tombstone
	Outcomes   []Outcome
}

// Run works on all of the tombstones at once, and logs those whose blob stays.
func (d Deleter) Run(ctx context.Context, log *slog.Logger, tombstones []Tombstone) Batch {
	return d.finish(ctx, log, d.deleteAll(ctx, tombstones))
}

func (d Deleter) deleteAll(ctx context.Context, tombstones []Tombstone) Batch {
	if d.DeleteAll != nil {
		return d.DeleteAll(ctx, tombstones)
	}
	return Examine(ctx, tombstones, d.Delete)
}

// finish makes a batch ready to be reported.
func (d Deleter) finish(ctx context.Context, log *slog.Logger, batch Batch) Batch {
	d.recordLeftovers(ctx, batch)
	batch.logRows(ctx, log)
	return batch
}

// Examine applies work to every token at once, under the deadline for a blob.
func Examine(ctx context.Context, tombstones []Tombstone, work func(context.Context, string) Outcome) Batch {
	ctx, cancel := context.WithTimeout(ctx, CheckDeadline)
	defer cancel()
	batch := Batch{Tombstones: tombstones, Outcomes: make([]Outcome, len(tombstones))}
	var group errgroup.Group
	group.SetLimit(MaxBlobsAtOnce)
	for i, tombstone := range tombstones {
		group.Go(func() error {
			growStack(i)
			err := fault.Guard(func() error {
				batch.Outcomes[i] = work(ctx, tombstone.Token)
				return nil
			})
			if err != nil {
				batch.Outcomes[i] = Outcome{Reason: *fault.Of(err)}
			}
			return nil
		})
	}
	_ = group.Wait() // every failure is an outcome
	return batch
}

// growStack gives a new goroutine the stack that an SDK call needs while that is
// one cheap copy. Growing it from deep inside took 6% of a deleter's time.
//
//go:noinline
func growStack(seed int) byte {
	var frame [12 << 10]byte
	return frame[seed%len(frame)]
}

// recordLeftovers turns leftovers into retries unless they are on record:
// their tombstones are the only other record.
func (d Deleter) recordLeftovers(ctx context.Context, batch Batch) {
	var leftovers []Leftover
	for i, outcome := range batch.Outcomes {
		if !outcome.leftover() {
			continue
		}
		leftover := Leftover{Token: batch.Tombstones[i].Token, Cause: outcome.Reason.Cause}
		if outcome.ContainerMissing() {
			leftover.Cause = ContainerMissing
		}
		leftovers = append(leftovers, leftover)
	}
	if leftovers == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, JournalDeadline)
	defer cancel()
	err := fault.Guard(func() error { return d.Record(ctx, leftovers) })
	if err == nil {
		return
	}
	for i, outcome := range batch.Outcomes {
		if outcome.leftover() {
			batch.Outcomes[i] = RecordFailed(err)
		}
	}
}

func (b Batch) logRows(ctx context.Context, log *slog.Logger) {
	outageLines := 0
	for i, outcome := range b.Outcomes {
		if outcome.Gone() {
			continue
		}
		if outcome.Reach == AccountFailed || outcome.Reason.Code == NoContainerCode {
			if outageLines++; outageLines > maxOutageLines {
				continue
			}
		}
		attrs := append(b.Tombstones[i].attrs(), slog.String("disposition", string(outcome.Disposition())))
		log.LogAttrs(ctx, slog.LevelWarn, "blob not deleted", append(attrs, outcome.Reason.Attrs()...)...)
	}
}

// Outage returns a failure if every row that went to storage met an
// account-wide one, or every delete did: a role can allow only reads.
func (b Batch) Outage() *fault.Error {
	var readFailure, deleteFailure *fault.Error
	readAnswered := false
	for i, outcome := range b.Outcomes {
		switch {
		case outcome.Reach == Answered && outcome.DeleteSent:
			return nil
		case outcome.Reach == Answered:
			readAnswered = true
		case outcome.Reach == AccountFailed && outcome.DeleteSent:
			deleteFailure = &b.Outcomes[i].Reason
		case outcome.Reach == AccountFailed:
			readFailure = &b.Outcomes[i].Reason
		}
	}
	if deleteFailure != nil || readAnswered {
		return deleteFailure
	}
	return readFailure
}

// Results returns the results to report now, and those to hold back for the
// error backoff. Rows that are held back keep the window full, so an outage
// cannot become a tight loop. A row's own failure is never held back, or such
// rows would starve the rest.
func (b Batch) Results() (now, later []Result) {
	outage := b.Outage() != nil
	for i, outcome := range b.Outcomes {
		result := Result{Row: b.Tombstones[i].Row, Disposition: outcome.Disposition()}
		if outage && outcome.Reach == AccountFailed {
			later = append(later, result)
		} else {
			now = append(now, result)
		}
	}
	return now, later
}

// split returns the tombstones whose outcomes match, and the others.
func (b Batch) split(match func(Outcome) bool) (matching, others Batch) {
	for i, outcome := range b.Outcomes {
		part := &others
		if match(outcome) {
			part = &matching
		}
		part.Tombstones, part.Outcomes = append(part.Tombstones, b.Tombstones[i]), append(part.Outcomes, outcome)
	}
	return matching, others
}

func (b Batch) join(other Batch) Batch {
	return Batch{Tombstones: slices.Concat(b.Tombstones, other.Tombstones), Outcomes: slices.Concat(b.Outcomes, other.Outcomes)}
}

// Tally counts the outcomes.
func (b Batch) Tally() Tally {
	tally := NewTally()
	for _, outcome := range b.Outcomes {
		tally.Count(outcome)
	}
	return tally
}
