// Package dispositions decides what the scheduler is told of each tombstone, and counts the outcomes of a batch.
package dispositions

import (
	"log/slog"
	"maps"
	"slices"

	"sexton/shared/core/fault"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
)

// BatchSize is the most tombstones of one send, and of one invocation of the deleter.
const BatchSize = 250

// ContainerMissing is the cause of a leftover that was absent only because its container was.
const ContainerMissing payload.Cause = "container_missing"

// Of is the one place that maps causes to dispositions. Any doubt,
// and so any cause that is not listed, is a Retry.
func Of(cause payload.Cause) scheduler.Disposition {
	switch cause {
	case payload.Deleted, payload.Absent, payload.Unmarked, payload.OtherOwner:
		return scheduler.Deleted // the contract's word for a resolved tombstone, even if its blob stays
	case payload.LegacyToken, payload.MalformedToken, payload.OversizedToken, payload.UnsafeName, payload.RefusedName:
		return scheduler.Quarantined
	default:
		return scheduler.Retry
	}
}

// IsLeftover reports whether the scheduler will stop serving a tombstone whose blob may stay.
func IsLeftover(outcome payload.Outcome) bool {
	return Of(outcome.Cause) != scheduler.Retry && !outcome.Gone()
}

// Batch is tombstones and what became of each.
type Batch struct {
	Tombstones []scheduler.Tombstone
	Outcomes   []payload.Outcome
}

// Outage returns a failure if every blob that went to storage met an
// account-wide one, or every delete did: a role can allow only reads.
func (b Batch) Outage() *fault.Error {
	var readFailure, deleteFailure *fault.Error
	readAnswered := false
	for _, outcome := range b.Outcomes {
		switch {
		case outcome.Reach == payload.Answered && outcome.ProvedOwned:
			return nil
		case outcome.Reach == payload.Answered:
			readAnswered = true
		case outcome.Reach == payload.AccountFailed && outcome.ProvedOwned:
			deleteFailure = outcome.Failure()
		case outcome.Reach == payload.AccountFailed:
			readFailure = outcome.Failure()
		}
	}
	if deleteFailure != nil || readAnswered {
		return deleteFailure
	}
	return readFailure
}

// Answered reports whether storage said something about any blob.
func (b Batch) Answered() bool {
	return slices.ContainsFunc(b.Outcomes, func(o payload.Outcome) bool { return o.Reach == payload.Answered })
}

// Results returns the results to report now, and those to hold back for the error
// backoff. Those keep the window full, so an outage cannot become a tight loop. A
// blob's own failure is never held back, or such tombstones would starve the rest.
func (b Batch) Results() (now, later []scheduler.Result) {
	outage := b.Outage() != nil
	for i, outcome := range b.Outcomes {
		result := scheduler.Result{ID: b.Tombstones[i].ID, Disposition: Of(outcome.Cause)}
		if outage && outcome.Reach == payload.AccountFailed {
			later = append(later, result)
		} else {
			now = append(now, result)
		}
	}
	return now, later
}

// Split returns the tombstones whose outcomes match, and the others.
func (b Batch) Split(match func(payload.Outcome) bool) (matching, others Batch) {
	for i, outcome := range b.Outcomes {
		part := &others
		if match(outcome) {
			part = &matching
		}
		part.Tombstones, part.Outcomes = append(part.Tombstones, b.Tombstones[i]), append(part.Outcomes, outcome)
	}
	return matching, others
}

// Join returns the tombstones of both.
func (b Batch) Join(other Batch) Batch {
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

// Tally counts outcomes.
type Tally struct {
	Causes       map[payload.Cause]int64 `json:"causes"`
	BytesDeleted int64                   `json:"bytes_deleted"`
	// ContainerMissing is a part of the absent.
	ContainerMissing int64 `json:"container_missing,omitempty"`
	// OtherOwner repeats the cause of that name. In the totals of release 8fb9796 it is a part of the unmarked.
	OtherOwner int64 `json:"other_owner,omitempty"`
}

// NewTally returns an empty Tally.
func NewTally() Tally { return Tally{Causes: map[payload.Cause]int64{}} }

// Count adds one outcome.
func (t *Tally) Count(outcome payload.Outcome) {
	t.Causes[outcome.Cause]++
	t.BytesDeleted += outcome.Bytes
	if outcome.ContainerMissing() {
		t.ContainerMissing++
	}
	if outcome.Cause == payload.OtherOwner {
		t.OtherOwner++
	}
}

// Add adds the counts of other.
func (t *Tally) Add(other Tally) {
	if t.Causes == nil {
		t.Causes = map[payload.Cause]int64{}
	}
	for cause, count := range other.Causes {
		t.Causes[cause] += count
	}
	t.BytesDeleted += other.BytesDeleted
	t.ContainerMissing += other.ContainerMissing
	t.OtherOwner += other.OtherOwner
}

// Total returns how many outcomes were counted.
func (t Tally) Total() int64 {
	return t.With(scheduler.Deleted) + t.With(scheduler.Retry) + t.With(scheduler.Quarantined)
}

// Leftovers returns how many tombstones went although their blobs may stay.
func (t Tally) Leftovers() int64 {
	return t.Causes[payload.Unmarked] + t.Causes[payload.OtherOwner] + t.ContainerMissing + t.With(scheduler.Quarantined)
}

// With returns how many tombstones got that disposition.
func (t Tally) With(disposition scheduler.Disposition) int64 {
	var count int64
	for cause, ofCause := range t.Causes {
		if Of(cause) == disposition {
			count += ofCause
		}
	}
	return count
}

// Attrs gives the fields of a summary line. Alerts and charts query them.
func (t Tally) Attrs() []slog.Attr {
	var causes []slog.Attr
	for _, cause := range slices.Sorted(maps.Keys(t.Causes)) {
		causes = append(causes, slog.Int64(string(cause), t.Causes[cause]))
	}
	return []slog.Attr{
		slog.Int64("deleted", t.Causes[payload.Deleted]),
		slog.Int64("absent", t.Causes[payload.Absent]),
		slog.Int64("container_missing", t.ContainerMissing),
		slog.Int64("unmarked", t.Causes[payload.Unmarked]),
		slog.Int64("other_owner", t.Causes[payload.OtherOwner]),
		slog.Int64("retry", t.With(scheduler.Retry)),
		slog.Int64("quarantined", t.With(scheduler.Quarantined)),
		slog.Int64("bytes_deleted", t.BytesDeleted),
		slog.GroupAttrs("causes", causes...),
	}
}
