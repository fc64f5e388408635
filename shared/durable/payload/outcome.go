package payload

import (
	"net/http"
	"strings"

	"sexton/shared/azure/storage"
	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
)

// Cause is the word for what became of a blob: one of these, or the [fault.Cause] of a call that failed.
type Cause string

// The causes beside those of package fault.
const (
	Deleted Cause = "deleted"
	Absent  Cause = "absent"

	Unmarked Cause = "unmarked"
	// UnmarkedKept is a blob without a marker whose tombstone is kept too.
	UnmarkedKept Cause = "unmarked_kept"
	OtherOwner   Cause = "other_owner"

	Leased     Cause = "leased"
	Immutable  Cause = "immutable"
	Unrecorded Cause = "unrecorded"

	UnknownPrefix  Cause = "unknown_prefix"
	OutOfScope     Cause = "out_of_scope"
	LegacyToken    Cause = "legacy_token"
	MalformedToken Cause = "malformed_token"
	OversizedToken Cause = "oversized_token"
	UnsafeName     Cause = "unsafe_name"
	RefusedName    Cause = "refused_name"
)

const noContainerCode = "ContainerNotFound"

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
	Cause Cause
	// Err is the call that failed, if one did.
	Err   *fault.Error
	Reach Reach
	// Bytes is the size of a blob that was deleted.
	Bytes int64
	// ProvedOwned says that the blob was proved to be ours, so that any failure is that of its delete.
	ProvedOwned bool
	// Unsent says that the delete was given up before its turn.
	Unsent bool
}

// Failed returns the outcome of a blob whose work ended in err.
func Failed(err error) Outcome {
	failure := fault.Of(err)
	return Outcome{Cause: Cause(failure.Cause), Err: failure}
}

// RecordFailed returns the outcome of a blob whose record could not be written.
func RecordFailed(err error) Outcome {
	return Outcome{Cause: Unrecorded, Err: fault.Of(err), Reach: AccountFailed}
}

// FailedWith reports whether the outcome's cause is that of such a failure.
func (o Outcome) FailedWith(cause fault.Cause) bool { return o.Cause == Cause(cause) }

// Failure says why a blob stays, as an error with the outcome's cause.
func (o Outcome) Failure() *fault.Error {
	failure := valueOf(o.Err)
	failure.Cause = fault.Cause(o.Cause)
	return &failure
}

// Transient reports whether the same requests may succeed a moment later.
func (o Outcome) Transient() bool {
	return o.Reach == AccountFailed && o.Err != nil && retry.Transient(o.Err)
}

// ContainerMissing reports whether the blob is absent only because its container is, which may yet be restored.
func (o Outcome) ContainerMissing() bool { return o.Cause == Absent && o.Err != nil }

// Gone reports whether storage has said that this very blob no longer exists.
func (o Outcome) Gone() bool { return o.Cause == Deleted || (o.Cause == Absent && o.Err == nil) }

// StillThere reports whether a delete was not sent, or its answer shows the blob to exist. No other
// refusal does: the SDK's second try may have met it, after a first that deleted.
func (o Outcome) StillThere() bool { return o.Unsent || o.Cause == Leased || o.Cause == Immutable }

func answered(cause Cause) Outcome { return Outcome{Cause: cause, Reach: Answered} }

// failed judges a failed read or delete.
func (s *Store) failed(at location, err error) Outcome {
	outcome := Failed(storage.Translate(err))
	outcome.Reach = Answered
	status, code := outcome.Err.Status, outcome.Err.Code
	refusedForItsState := status == http.StatusConflict || status == http.StatusPreconditionFailed
	switch {
	case isBlobNotFound(outcome.Err):
		return answered(Absent)
	case status == http.StatusNotFound && code == noContainerCode:
		outcome.Cause, outcome.Err = Absent, &fault.Error{Cause: fault.NotFound, Code: code}
	case refusedForItsState && strings.HasPrefix(code, "Lease"):
		outcome.Cause = Leased
	case refusedForItsState && strings.HasPrefix(code, "BlobImmutable"):
		outcome.Cause = Immutable
	case refusedForItsState, status == http.StatusRequestURITooLong:
	case at.account > 0, at.container != s.scope.container && outcome.FailedWith(fault.Denied):
		outcome.Reach = Inconclusive
	default:
		outcome.Reach = AccountFailed
	}
	return outcome
}
