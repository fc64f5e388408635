package sweep

import (
	"slices"

	"sexton/shared/core/fault"
)

// The causes for which a rule is refused before it deletes anything.
const (
	DurableTable         fault.Cause = "durable_table"
	NoTable              fault.Cause = "no_table"
	PublicArchive        fault.Cause = "public_archive"
	UnknownArchiveAccess fault.Cause = "unknown_archive_access"
	PublicCheckpoints    fault.Cause = "public_checkpoints"
	UnseenProperty       fault.Cause = "unseen_property"
	RetentionCut         fault.Cause = "retention_cut"
	UnknownRetention     fault.Cause = "unknown_retention"
)

// The causes for which a rule that has run has left a part of its work.
const (
	NoUsableTime fault.Cause = "no_usable_time"
	DropRefused  fault.Cause = "drop_refused"
	RowsRefused  fault.Cause = "rows_refused"
)

// Problem is what keeps a rule from doing its work until the operator acts.
// It names no row, so it is safe to show, to log and to store.
type Problem struct {
	Cause  fault.Cause `json:"cause"`
	Detail string      `json:"detail"`
	Fix    string      `json:"fix"`
}

func (p *Problem) Error() string { return p.Detail + "; " + p.Fix }

// Unwrap gives the problem its cause for a log line.
func (p *Problem) Unwrap() error { return &fault.Error{Cause: p.Cause} }

// IsRefusal reports whether there is a problem, and it has kept the rule from starting.
func (p *Problem) IsRefusal() bool {
	return p != nil && !slices.Contains([]fault.Cause{NoUsableTime, DropRefused, RowsRefused}, p.Cause)
}
