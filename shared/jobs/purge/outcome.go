package purge

import (
	"log/slog"
	"maps"
	"slices"

	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
)

// What can become of a tombstone, beside the general causes of package fault.
const (
	BlobDeleted fault.Cause = "deleted"
	BlobAbsent  fault.Cause = "absent"
	Unmarked    fault.Cause = "unmarked"
	OtherOwner  fault.Cause = "other_owner"

	UnknownPrefix fault.Cause = "unknown_prefix"
	OutOfScope    fault.Cause = "out_of_scope"
	Leased        fault.Cause = "leased"
	Immutable     fault.Cause = "immutable"
	Unrecorded    fault.Cause = "unrecorded"
	// UnmarkedKept is a blob without a marker whose tombstone is kept too.
	UnmarkedKept fault.Cause = "unmarked_kept"

	LegacyToken    fault.Cause = "legacy_token"
	MalformedToken fault.Cause = "malformed_token"
	OversizedToken fault.Cause = "oversized_token"
	UnsafeName     fault.Cause = "unsafe_name"
	RefusedName    fault.Cause = "refused_name"
)

// ContainerMissing is the cause of a leftover that was [BlobAbsent] only because
// its container was, which may yet be restored.
const ContainerMissing fault.Cause = "container_missing"

// NoContainerCode says of [BlobAbsent] that the whole container is.
const NoContainerCode = "ContainerNotFound"

// DispositionOf is the one place that maps causes to dispositions. Any doubt,
// and so any cause that is not listed, is a Retry.
func DispositionOf(cause fault.Cause) Disposition {
	switch cause {
	case BlobDeleted, BlobAbsent, Unmarked, OtherOwner:
		return Deleted
	case LegacyToken, MalformedToken, OversizedToken, UnsafeName, RefusedName:
		return Quarantined
	default:
		return Retry
	}
}

// Reach says what an outcome shows of the payload account's health.
type Reach int

const (
	// Inconclusive shows nothing: the token alone decided, or the failure was
	// that of an added account or container, which must not hold up the rest.
	Inconclusive Reach = iota
	// Answered means that storage said something about this blob.
	Answered
	// AccountFailed means a failure that any other blob would have met too.
	AccountFailed
)

// Outcome is what became of one blob.
type Outcome struct {
	Reason fault.Error
	Reach  Reach
	// Bytes is the size of a blob that was deleted.
	Bytes int64
	// DeleteSent says that the read found the blob to be ours.
	DeleteSent bool
	// recordBusy says that the failure behind [Unrecorded] may pass by itself.
	recordBusy bool
}

// RecordFailed returns the outcome of a blob whose record could not be written.
func RecordFailed(err error) Outcome {
	outcome := Outcome{Reason: *fault.Of(err), Reach: AccountFailed, recordBusy: retry.Transient(err)}
	outcome.Reason.Cause = Unrecorded
	return outcome
}

// mayHaveDeleted knows that after a lost reply the SDK's second try finds the blob gone, or changed.
func (o Outcome) mayHaveDeleted() bool {
	return o.DeleteSent && !slices.Contains([]fault.Cause{Leased, Immutable, fault.Denied, Unrecorded}, o.Reason.Cause)
}

// transient reports whether the same requests may succeed a moment later.
func (o Outcome) transient() bool {
	return o.recordBusy || (o.Reach == AccountFailed && retry.Transient(&o.Reason))
}

// ContainerMissing reports whether the blob is absent only because its container is.
func (o Outcome) ContainerMissing() bool {
	return o.Reason.Cause == BlobAbsent && o.Reason.Code == NoContainerCode
}

// Gone reports whether storage has said that this very blob no longer exists.
func (o Outcome) Gone() bool {
	return o.Reason.Cause == BlobDeleted || (o.Reason.Cause == BlobAbsent && !o.ContainerMissing())
}

// Disposition returns what the scheduler is told.
func (o Outcome) Disposition() Disposition { return DispositionOf(o.Reason.Cause) }

// leftover reports whether the scheduler will stop serving a tombstone whose blob may stay.
func (o Outcome) leftover() bool { return o.Disposition() != Retry && !o.Gone() }

// Tally counts outcomes.
type Tally struct {
	Causes       map[fault.Cause]int64 `json:"causes"`
	BytesDeleted int64                 `json:"bytes_deleted"`
	// ContainerMissing is a part of the absent.
	ContainerMissing int64 `json:"container_missing,omitempty"`
	// OtherOwner repeats the cause of that name. In the totals of release 8fb9796 it is a part of the unmarked.
	OtherOwner int64 `json:"other_owner,omitempty"`
}

// NewTally returns an empty Tally.
func NewTally() Tally { return Tally{Causes: map[fault.Cause]int64{}} }

// Count adds one outcome.
func (t *Tally) Count(outcome Outcome) {
	t.Causes[outcome.Reason.Cause]++
	t.BytesDeleted += outcome.Bytes
	if outcome.ContainerMissing() {
		t.ContainerMissing++
	}
	if outcome.Reason.Cause == OtherOwner {
		t.OtherOwner++
	}
}

// Add adds the counts of other.
func (t *Tally) Add(other Tally) {
	if t.Causes == nil {
		t.Causes = map[fault.Cause]int64{}
	}
	for cause, count := range other.Causes {
		t.Causes[cause] += count
	}
	t.BytesDeleted += other.BytesDeleted
	t.ContainerMissing += other.ContainerMissing
	t.OtherOwner += other.OtherOwner
}

// Total returns how many outcomes were counted.
func (t Tally) Total() int64 { return t.Rows(Deleted) + t.Rows(Retry) + t.Rows(Quarantined) }

// Leftovers returns how many tombstones went although their blobs may stay.
func (t Tally) Leftovers() int64 {
	return t.Causes[Unmarked] + t.Causes[OtherOwner] + t.ContainerMissing + t.Rows(Quarantined)
}

// Rows returns how many rows got that disposition.
func (t Tally) Rows(disposition Disposition) int64 {
	var rows int64
	for cause, count := range t.Causes {
		if DispositionOf(cause) == disposition {
			rows += count
		}
	}
	return rows
}

// Attrs gives the fields of a summary line. Alerts and charts query them.
func (t Tally) Attrs() []slog.Attr {
	var causes []slog.Attr
	for _, cause := range slices.Sorted(maps.Keys(t.Causes)) {
		causes = append(causes, slog.Int64(string(cause), t.Causes[cause]))
	}
	return []slog.Attr{
		slog.Int64("deleted", t.Causes[BlobDeleted]),
		slog.Int64("absent", t.Causes[BlobAbsent]),
		slog.Int64("container_missing", t.ContainerMissing),
		slog.Int64("unmarked", t.Causes[Unmarked]),
		slog.Int64("other_owner", t.Causes[OtherOwner]),
		slog.Int64("retry", t.Rows(Retry)),
		slog.Int64("quarantined", t.Rows(Quarantined)),
		slog.Int64("bytes_deleted", t.BytesDeleted),
		slog.GroupAttrs("causes", causes...),
	}
}
