// Package collect decides which payload blobs are orphans. It imports no SDK
// and deletes nothing. Read it in this order:
//
//	pass.go     list the container, scan every hub, and judge each blob
//	scan.go     what one hub refers to, and how far it holds the horizon back
//	windows.go  read every instance or entity without trusting paging
//	crowds.go   the same for rows that time cannot tell apart
//	tokens.go   find blobs' names in bytes
//	plan.go     the second pass, which must agree with the first
//	sample.go   the sign of a hub that was not declared
//
// Every doubt ends a pass with an error, and a pass that failed judges nothing.
package collect

import (
	"context"
	"iter"
	"time"

	"sexton/shared/core/fault"
)

// Blob is an entry of the container's listing.
type Blob struct {
	Name, ETag string
	Bytes      int64
	Modified   time.Time
	// Plain says that it is a block blob whose name can address no other blob.
	Plain bool
	// Owned is the verdict of the purge's ownership rule. OtherOwner says that
	// it is not owned because of another owner's marker.
	Owned, OtherOwner bool
}

// Container is the payload container.
type Container interface {
	// Now reads storage's clock.
	Now(context.Context) (time.Time, error)
	// List yields every blob once. Pages come in any order.
	List(context.Context) iter.Seq2[[]Blob, error]
	// Has looks in the account that the token names if that is a configured one, and else in this container.
	Has(context.Context, Reference) (bool, error)
}

// Reference is a token, without any wrapper, and the name that it gives its blob.
type Reference struct{ Token, Name string }

// Spool keeps a listing outside memory while the hubs are scanned.
type Spool interface {
	Add([]Blob) error
	All() iter.Seq2[Blob, error]
}

// Kind is what a query lists.
type Kind int

// The kinds of row.
const (
	Instances Kind = iota
	Entities
)

// Status is an instance's status, numbered as by the scheduler.
type Status int32

// The statuses that are known.
const (
	Running Status = iota
	Completed
	ContinuedAsNew
	Failed
	Canceled
	Terminated
	Pending
	Suspended
)

func (s Status) known() bool { return s >= Running && s <= Suspended }

func (s Status) terminal() bool {
	return s == Completed || s == Failed || s == Canceled || s == Terminated
}

// Content is a message of the scheduler as it was sent, unknown fields included.
type Content struct {
	Bytes []byte
	// Tokens is its fields, at any depth, of which [IsToken] holds.
	Tokens []string
}

// Row is an instance or an entity.
type Row struct {
	ID string
	// Time is an instance's creation, or an entity's last change.
	Time time.Time
	// Status is an instance's.
	Status Status
	// Busy says that an entity is locked or has a backlog.
	Busy bool
	Content
}

// Query asks for one page. A zero time leaves that end open.
type Query struct {
	Kind         Kind
	From, To     time.Time
	Prefix       string
	Size         int
	Continuation string
}

// Page is the answer to a Query.
type Page struct {
	Rows []Row
	// Continuation is empty if the scheduler does not say that more may follow.
	Continuation string
	// Rest is what the answer held beside its rows.
	Rest Content
}

// History describes a history that was read to its end.
type History struct {
	// Events is zero if the scheduler has no history of the instance.
	Events int
	// Started is the time of its first executionStarted event, if it has one.
	Started time.Time
}

// Reader reads one task hub. It has retried a call before it returns an error.
type Reader interface {
	Query(context.Context, Query) (Page, error)
	Get(ctx context.Context, kind Kind, id string) (row Row, exists bool, err error)
	// History passes each part to see, and may start again after a failure.
	History(ctx context.Context, id string, see func(Content) error) (History, error)
	// Tombstones returns the tokens of the first pending tombstones, and none if they cannot be read.
	Tombstones(context.Context) []string
}

// Hub is a task hub that the operator has declared.
type Hub struct {
	// ID stands for the scheduler and task hub.
	ID, Name string
	// WritesHere says that its settings name the container that is collected.
	WritesHere bool
	Reader
}

// Why a scan whose calls all succeeded is still no evidence.
const (
	UnknownStatus fault.Cause = "unknown_status"
	UnknownToken  fault.Cause = "unknown_token"
	NoReference   fault.Cause = "no_reference"
	MissingBlob   fault.Cause = "missing_blob"
	NoHistory     fault.Cause = "no_history"
	NoTime        fault.Cause = "no_time"
	Unsplittable  fault.Cause = "unsplittable"
	TooBusy       fault.Cause = "too_busy"
)

// ScanError says where a scan stopped. Its text leaves out the row, so that it may be logged.
type ScanError struct {
	Hub string
	// Row is the id of the instance or entity, if one is to blame.
	Row string
	Err error
}

func (e *ScanError) Error() string { return "hub " + e.Hub + ": " + e.Err.Error() }
func (e *ScanError) Unwrap() error { return e.Err }

func doubt(cause fault.Cause) error { return &fault.Error{Cause: cause} }
