package scheduler

import (
	"log/slog"

	"sexton/shared/core/fault"
)

// MaxWindow is the most tombstones of one fetch, and of one report.
const MaxWindow = 1000

// Contract is a version of the scheduler's purge calls.
type Contract string

// The contracts that Sexton speaks.
const (
	Released Contract = "released"
	Draft    Contract = "draft"
)

// TombstoneID identifies one revision of a tombstone. It goes back
// unchanged, in the contract that it came from.
type TombstoneID struct {
	Contract Contract
	// Key is the released contract's opaque tombstone token.
	Key string
	// The draft contract's identity.
	PartitionID                      int32
	InstanceKey, PayloadID, Revision int64
}

// Tombstone is the scheduler's record that a token's blob can go.
type Tombstone struct {
	ID    TombstoneID
	Token string
}

// Attrs is all that a log line may say about which tombstone it means.
func (t Tombstone) Attrs() []slog.Attr {
	return append(t.ID.draftKeys(), slog.String("item", fault.Hash(t.Token)))
}

// Attrs is [Tombstone.Attrs] where the token is not at hand.
func (id TombstoneID) Attrs() []slog.Attr {
	if id.Contract == Released {
		return []slog.Attr{slog.String("row", fault.Hash(id.Key))}
	}
	return id.draftKeys()
}

func (id TombstoneID) draftKeys() []slog.Attr {
	if id.Contract != Draft {
		return nil
	}
	return []slog.Attr{
		slog.Int64("partition_id", int64(id.PartitionID)),
		slog.Int64("instance_key", id.InstanceKey),
		slog.Int64("payload_id", id.PayloadID),
	}
}

// Disposition tells the scheduler what to do with a tombstone.
type Disposition string

// The dispositions.
const (
	// Deleted removes the tombstone, the only record of the blob.
	Deleted Disposition = "deleted"
	// Retry defers the tombstone by the scheduler's own backoff.
	Retry Disposition = "retry"
	// Quarantined keeps the tombstone for an operator, and out of the fetch for good.
	Quarantined Disposition = "quarantined"
)

// precedence is 0 for no disposition.
func (d Disposition) precedence() int {
	switch d {
	case Deleted:
		return 3
	case Quarantined:
		return 2
	case Retry:
		return 1
	default:
		return 0
	}
}

// Outranks reports whether d counts where a tombstone has both.
func (d Disposition) Outranks(other Disposition) bool { return d.precedence() > other.precedence() }

// Valid reports whether d is one of the three.
func (d Disposition) Valid() bool { return d.precedence() > 0 }

// Result is a tombstone's disposition.
type Result struct {
	ID          TombstoneID
	Disposition Disposition
}

// Why a scheduler takes no part in the purge. None of them ends by waiting.
const (
	PurgeOff        fault.Cause = "purge_off"
	Unsupported     fault.Cause = "unsupported"
	InterimContract fault.Cause = "interim_contract"
)

// Declined reports whether err has one of those causes.
func Declined(err error) bool {
	return fault.Is(err, PurgeOff) || fault.Is(err, Unsupported) || fault.Is(err, InterimContract)
}

// TombstoneTooLargeCode is the code of a fetch that fails as too large with a single tombstone.
const TombstoneTooLargeCode = "TombstoneOver4MiB"

// Advice explains to an operator an error that only the scheduler's side can
// end. It is "" for any other, and for nil.
func Advice(err error) string {
	if fault.Of(err).Code == TombstoneTooLargeCode {
		return "the first due tombstone is too large for the scheduler to send, and hides all behind it; ask Azure support to remove it"
	}
	switch fault.Of(err).Cause {
	case PurgeOff:
		return "purge is off for this task hub, or the hub is being deleted; `sexton enable` turns it on"
	case Unsupported:
		return "this scheduler has neither purge contract; check the endpoint, or wait until the feature reaches it"
	case InterimContract:
		return "this scheduler serves an interim form of the purge contract whose rows cannot be reported; wait for its update"
	default:
		return ""
	}
}
