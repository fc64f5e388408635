// Package task holds what the worker, the queue and the targets share: a task and its evidence,
// a tenant's id, and what a target and a guard must do. It knows no driver and no SDK.
package task

import (
	"cmp"
	"errors"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"time"

	"sexton/shared/core/fault"
)

// The causes that only this job gives.
const (
	BadTenant   fault.Cause = "bad_tenant"   // the id is refused; no retry can fix that
	Crashed     fault.Cause = "crashed"      // a worker let its lease run out
	LeaseLost   fault.Cause = "lease_lost"   // the task is no longer this worker's
	Undeletable fault.Cause = "undeletable"  // items are found, but deleting does not remove them
	SoftDeleted fault.Cause = "soft_deleted" // deleted, but still recoverable
	Locked      fault.Cause = "locked"       // another transaction holds the task's row
	UnknownType fault.Cause = "unknown_type"
)

// WasCancelled is the code of a [LeaseLost] whose task was cancelled.
const WasCancelled = "Cancelled"

// State is where a task stands.
type State string

// The states that are stored.
const (
	Pending   State = "pending"
	Running   State = "running"
	Held      State = "held" // a guard found the tenant
	Completed State = "completed"
	Retained  State = "retained" // all is deleted, but soft delete or a table's history keeps some
	Abandoned State = "abandoned"
	Cancelled State = "cancelled"
)

// The states that are only shown. Each says what an unfinished task is waiting for.
const (
	Waiting   State = "waiting"   // for its type to be configured
	Scheduled State = "scheduled" // for its not_before
	Retrying  State = "retrying"  // for its backoff
)

// States lists every state, in the order of a task's life.
var States = []State{Waiting, Scheduled, Pending, Running, Held, Retrying, Completed, Retained, Abandoned, Cancelled}

// Finished reports whether no run will take the task.
func (s State) Finished() bool {
	return s == Completed || s == Retained || s == Abandoned || s == Cancelled
}

// Task is one row of the queue. Its times are the database's.
type Task struct {
	ID     int64  `json:"id"`
	Type   string `json:"type"`
	Tenant string `json:"tenant"`
	State  State  `json:"state"`
	// Deleted counts confirmed deletes. Kept counts the items that the last pass could not remove.
	Deleted int64 `json:"deleted"`
	Kept    int64 `json:"kept"`
	// Failures counts failures and crashes since the last progress.
	Failures   int       `json:"failures"`
	Error      *Error    `json:"error,omitempty"`
	CreatedAt  time.Time `json:"created_at"`
	NotBefore  time.Time `json:"not_before,omitzero"`
	StartedAt  time.Time `json:"started_at,omitzero"`
	WorkedAt   time.Time `json:"worked_at,omitzero"`
	RetryAt    time.Time `json:"retry_at,omitzero"`
	LeaseUntil time.Time `json:"lease_until,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// Token grows with every claim, so that a write under an earlier claim is refused.
	Token int64 `json:"-"`
	// Evidence is nil unless it was read, as by a claim, and is of a known version.
	// It is stored with every write of a task that has it.
	Evidence *Evidence `json:"-"`
}

// TypeName returns the spelling under which a task's type is looked up.
func TypeName(typed string) string {
	return strings.ToLower(strings.TrimSpace(typed))
}

// TypeNameRule says what [ValidTypeName] requires. It is worded to follow the name.
const TypeNameRule = "must be a name of up to 64 letters, digits, dots, hyphens and underscores"

var typeName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,63}$`)

// ValidTypeName reports whether a [TypeName] can be configured.
func ValidTypeName(name string) bool { return typeName.MatchString(name) }

// Fault lets [Error] embed a [fault.Error] under another name than that of its method.
type Fault = fault.Error

// Error is a fault with its place in the operator's config and schema. It is a [fault.Failure].
type Error struct {
	Fault
	// Target is the target or guard that failed, where one is known.
	Target string `json:"target,omitempty"`
	// Constraint is the name that the operator's schema gives to the violated
	// constraint or to the column at fault. It never holds a row's values.
	Constraint string `json:"constraint,omitempty"`
}

// ErrorOf returns a copy of the Error within err, or else its fault with no place.
func ErrorOf(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return new(*known)
	}
	return &Error{Fault: *fault.Of(err)}
}

// Blame returns err as an Error of that target or guard, unless it names one already.
func Blame(target string, err error) *Error {
	failure := ErrorOf(err)
	failure.Target = cmp.Or(failure.Target, target)
	return failure
}

func (e *Error) Error() string {
	if e.Constraint == "" {
		return e.Fault.Error()
	}
	return e.Fault.Error() + ", constraint " + strconv.Quote(e.Constraint)
}

func (e *Error) Unwrap() error { return &e.Fault }

// Attrs gives the fields of a log line.
func (e *Error) Attrs() []slog.Attr {
	attrs := e.Fault.Attrs()
	if e.Target != "" {
		attrs = append(attrs, slog.String("target", e.Target))
	}
	if e.Constraint != "" {
		attrs = append(attrs, slog.String("constraint", e.Constraint))
	}
	return attrs
}
