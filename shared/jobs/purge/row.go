// Package purge owns the main job: tombstones, their dispositions, and the three
// stages that fetch, delete and report them. It imports no SDK.
package purge

import (
	"log/slog"

	"sexton/shared/core/fault"
)

// Contract is a version of the scheduler's purge calls.
type Contract string

// The contracts that Sexton speaks.
const (
	Released Contract = "released"
	Draft    Contract = "draft"
)

// Row identifies one revision of a row of the scheduler's ledger. It goes back
// unchanged, in the contract that it came from.
type Row struct {
	Contract Contract
	// Key is the released contract's opaque tombstone token.
	Key string
	// The draft contract's identity.
	PartitionID                      int32
	InstanceKey, PayloadID, Revision int64
}

// Tombstone is a row and the token of the blob that it wants deleted.
type Tombstone struct {
	Row   Row
	Token string
}

// attrs is all that a log line may say about which tombstone it means.
func (t Tombstone) attrs() []slog.Attr {
	return append(t.Row.draftKeys(), slog.String("item", fault.Hash(t.Token)))
}

func (r Row) draftKeys() []slog.Attr {
	if r.Contract != Draft {
		return nil
	}
	return []slog.Attr{
		slog.Int64("partition_id", int64(r.PartitionID)),
		slog.Int64("instance_key", r.InstanceKey),
		slog.Int64("payload_id", r.PayloadID),
	}
}

// Disposition tells the scheduler what to do with a row.
type Disposition string

// The dispositions.
const (
	// Deleted removes the row, the only record of the blob.
	Deleted Disposition = "deleted"
	// Retry defers the row by the scheduler's own backoff.
	Retry Disposition = "retry"
	// Quarantined keeps the row for an operator, and out of the fetch for good.
	Quarantined Disposition = "quarantined"
)

// precedence decides between two results for one row. It is 0 for no disposition.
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

// Valid reports whether d is one of the three.
func (d Disposition) Valid() bool { return d.precedence() > 0 }

// Result is a row's disposition.
type Result struct {
	Row         Row
	Disposition Disposition
}
