// Package erase owns the erasure of a deleted tenant's data: what a task is,
// how a worker takes it under a lease, and when it may be called complete. It
// knows no driver and no SDK; its subpackages hold the queue and the targets.
package erase

import (
	"context"
	"regexp"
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
	Failures   int          `json:"failures"`
	Error      *fault.Error `json:"error,omitempty"`
	CreatedAt  time.Time    `json:"created_at"`
	NotBefore  time.Time    `json:"not_before,omitzero"`
	StartedAt  time.Time    `json:"started_at,omitzero"`
	WorkedAt   time.Time    `json:"worked_at,omitzero"`
	RetryAt    time.Time    `json:"retry_at,omitzero"`
	LeaseUntil time.Time    `json:"lease_until,omitzero"`
	FinishedAt time.Time    `json:"finished_at,omitzero"`
	// Token grows with every claim, so that a write under an earlier claim is refused.
	Token int64 `json:"-"`
	// Evidence is nil unless it was read, as by [Queue.Claim] on a table of format 2.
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

// Queue is what a worker needs of the task table. A write for a task whose
// token is stale or whose lease has run out changes nothing, and its cause is
// [LeaseLost]. No write waits long for a row that is [Locked].
type Queue interface {
	// Now reads the database's clock.
	Now(ctx context.Context) (time.Time, error)
	// Due lists tasks that can be claimed, the least recently worked first. A
	// held one is due if it was last worked before heldBefore, a running one if
	// its lease has run out.
	Due(ctx context.Context, heldBefore time.Time, limit int) ([]Task, error)
	// Claim leases a task that is still due, and returns it with its new token.
	Claim(ctx context.Context, due Task, lease time.Duration) (Task, error)
	Renew(ctx context.Context, task Task, lease time.Duration) error
	// Record stores the count of deletes, and clears earlier failures.
	Record(ctx context.Context, task Task) error
	// Release stores the state, counts and error, and ends the lease. The task is
	// not due again before backoff has passed.
	Release(ctx context.Context, task Task, backoff time.Duration) error
}
