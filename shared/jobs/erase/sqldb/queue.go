package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/sqlconn"
)

// TaskTable is the queue's table.
const TaskTable = "sexton_erasure_task"

// Queue is the task table. It is an [erase.GraceQueue].
type Queue struct {
	db *DB
	// known matches the tasks whose type and format this worker can handle.
	known    condition
	hasTypes bool
	// sawEvidence is set once the table was found to have format 2.
	sawEvidence atomic.Bool
}

// Queue returns the queue of a worker that knows these types.
func (db *DB) Queue(types []string) *Queue {
	known := where("(1 = 0)")
	if len(types) > 0 {
		known.text = fmt.Sprintf("(format_version <= %d AND LOWER(LTRIM(RTRIM(task_type))) IN (?%s))",
			FormatVersion, strings.Repeat(", ?", len(types)-1))
		for _, name := range types {
			known.args = append(known.args, name)
		}
	}
	return &Queue{db: db, known: known, hasTypes: len(types) > 0}
}

// inFuture is SQL that is true if the column's time is in the future, and false if it is NULL.
func (q *Queue) inFuture(column string) string {
	d := q.db.dialect
	return fmt.Sprintf("(%s IS NOT NULL AND %s > %s)", column, d.millis(column), d.millis(d.now()))
}

func (q *Queue) claimable() condition {
	return join("AND", where(workable), q.known,
		where("NOT "+q.inFuture("not_before")), where("NOT "+q.inFuture("retry_at")), where("NOT "+q.inFuture("lease_until")))
}

// Now reads the database's clock.
func (q *Queue) Now(ctx context.Context) (time.Time, error) {
	millis, err := q.db.conn.Int(ctx, "SELECT "+q.db.dialect.millis(q.db.dialect.now()))
	return time.UnixMilli(millis).UTC(), err
}

// Due lists the tasks that can be claimed, in their stored states.
func (q *Queue) Due(ctx context.Context, heldBefore time.Time, limit int) ([]erase.Task, error) {
	// A process can outlive its table, as when a backup is restored.
	q.sawEvidence.Store(false)
	notJustHeld := where("(state <> 'held' OR worked_at IS NULL OR "+q.db.dialect.millis("worked_at")+" < ?)", heldBefore.UnixMilli())
	return q.read(ctx, where("state"), withHeldEvidence, q.db.dialect.committedTasks(), join("AND", q.claimable(), notJustHeld),
		"ORDER BY CASE WHEN worked_at IS NULL THEN 0 ELSE 1 END, worked_at, id "+q.db.dialect.limit(limit))
}

// Claim leases a task unless another worker has claimed it since it was listed.
func (q *Queue) Claim(ctx context.Context, due erase.Task, lease time.Duration) (erase.Task, error) {
	d := q.db.dialect
	err := q.tryUpdate(ctx, due.ID,
		where("state = 'running', lease_token = lease_token + 1, lease_until = "+d.later()+", retry_at = NULL, finished_at = NULL, "+
			"worked_at = "+d.now()+", started_at = COALESCE(started_at, "+d.now()+")", lease.Milliseconds()),
		join("AND", where("lease_token = ? AND state = ?", due.Token, string(due.State)), q.claimable()))
	if err != nil {
		return erase.Task{}, err
	}
	// The row is read again, since someone may have edited it after it was listed.
	claimed, err := q.read(ctx, where("state"), withEvidence, TaskTable, where("id = ? AND lease_token = ?", due.ID, due.Token+1), "")
	if err != nil {
		return erase.Task{}, err
	}
	if len(claimed) == 0 {
		return erase.Task{}, &fault.Error{Cause: erase.LeaseLost}
	}
	return claimed[0], nil
}

// Renew extends a lease.
func (q *Queue) Renew(ctx context.Context, task erase.Task, lease time.Duration) error {
	return q.update(ctx, task.ID, where("lease_until = "+q.db.dialect.later(), lease.Milliseconds()), q.fence(task))
}

// Record stores a total and not an increment, so the next write corrects a
// lost one.
func (q *Queue) Record(ctx context.Context, task erase.Task) error {
	return q.updateWithEvidence(ctx, task, where("deleted_count = ?, worked_at = "+q.db.dialect.now()+", "+clearFailures, task.Deleted), q.fence(task))
}

const clearFailures = "failures = 0, error_service = NULL, error_cause = NULL, error_status = NULL, error_code = NULL"

// Release ends a lease.
func (q *Queue) Release(ctx context.Context, task erase.Task, backoff time.Duration) error {
	d := q.db.dialect
	var failure fault.Error
	if task.Error != nil {
		failure = *task.Error
	}
	changes := where("state = ?, deleted_count = ?, kept_count = ?, failures = ?, "+
		"error_service = ?, error_cause = ?, error_status = ?, error_code = ?, lease_until = NULL, worked_at = "+d.now(),
		string(task.State), task.Deleted, task.Kept, task.Failures,
		nullIfZero(failure.Service), nullIfZero(string(failure.Cause)), nullIfZero(int64(failure.Status)), nullIfZero(failure.Code))
	if task.State.Finished() {
		changes.text += ", finished_at = " + d.now()
	}
	if backoff > 0 {
		changes = where(changes.text+", retry_at = "+d.later(), append(changes.args, backoff.Milliseconds())...)
	}
	err := q.updateWithEvidence(ctx, task, changes, q.fence(task))
	if !fault.Is(err, erase.LeaseLost) {
		return err
	}
	// A task that was cancelled during a batch still gets that batch's counts.
	task.Error = nil
	if q.updateWithEvidence(ctx, task, where("deleted_count = ?", task.Deleted), where("lease_token = ? AND state = 'cancelled'", task.Token)) == nil {
		return &fault.Error{Cause: erase.LeaseLost, Code: erase.WasCancelled}
	}
	return err
}

// NewerScheduled implements [erase.GraceQueue]. It does not pass over locked rows.
func (q *Queue) NewerScheduled(ctx context.Context, task erase.Task, tenant erase.Tenant) ([]erase.Task, error) {
	sameTenant := []condition{where("tenant_id = ?", task.Tenant)}
	for _, notation := range tenant.Notations() {
		sameTenant = append(sameTenant, where("LOWER(tenant_id) = ?", notation))
	}
	return q.read(ctx, where("state"), withoutEvidence, TaskTable, join("AND", join("OR", sameTenant...),
		where("id > ? AND LOWER(LTRIM(RTRIM(task_type))) = ?", task.ID, erase.TypeName(task.Type)), where(unfinished), where(q.inFuture("not_before"))),
		"ORDER BY "+q.db.dialect.millis("not_before")+" DESC "+q.db.dialect.limit(maxNewerTasks))
}

// maxNewerTasks is far more tasks than one tenant has.
const maxNewerTasks = 100

// unfinished also matches a state that Sexton does not know.
const unfinished = "state NOT IN ('completed', 'retained', 'abandoned', 'cancelled')"

// Postpone implements [erase.GraceQueue].
func (q *Queue) Postpone(ctx context.Context, task, until erase.Task) error {
	// MySQL reads the table that it updates only through a derived table that it cannot merge.
	return q.update(ctx, task.ID,
		where("not_before = (SELECT due FROM (SELECT MAX(not_before) AS due FROM "+TaskTable+" WHERE id = ?) newer)", until.ID), q.fence(task))
}

func nullIfZero[T comparable](value T) sql.Null[T] {
	var zero T
	return sql.Null[T]{V: value, Valid: value != zero}
}

// fence matches the task only for the worker that claimed it last, and only during its lease.
func (q *Queue) fence(task erase.Task) condition {
	return where("lease_token = ? AND state = 'running' AND "+q.inFuture("lease_until"), task.Token)
}

// read selects tasks, with the given expression for their state.
func (q *Queue) read(ctx context.Context, state condition, choice evidenceChoice, from string, only condition, rest string) ([]erase.Task, error) {
	evidence, err := q.evidenceColumn(ctx, choice)
	if err != nil {
		return nil, err
	}
	columns := []string{state.text, evidence, "id", "task_type", "tenant_id", "deleted_count", "kept_count", "failures", "lease_token",
		"error_service", "error_cause", "error_status", "error_code"}
	for _, name := range []string{"created_at", "not_before", "started_at", "worked_at", "retry_at", "lease_until", "finished_at"} {
		columns = append(columns, q.db.dialect.millis(name))
	}
	statement := "SELECT " + strings.Join(columns, ", ") + " FROM " + from + " WHERE " + only.text + " " + rest
	tasks, err := sqlconn.Query(ctx, q.db.conn, scanTask, statement, append(state.args, only.args...)...)
	return tasks, asNotInitialized(err)
}

func scanTask(rows *sql.Rows) (t erase.Task, err error) {
	var evidence, service, cause, code sql.NullString
	var status sql.NullInt32
	err = rows.Scan(&t.State, &evidence, &t.ID, &t.Type, &t.Tenant, &t.Deleted, &t.Kept, &t.Failures, &t.Token, &service, &cause, &status, &code,
		(*instant)(&t.CreatedAt), (*instant)(&t.NotBefore), (*instant)(&t.StartedAt), (*instant)(&t.WorkedAt),
		(*instant)(&t.RetryAt), (*instant)(&t.LeaseUntil), (*instant)(&t.FinishedAt))
	if cause.Valid {
		t.Error = &fault.Error{Service: service.String, Cause: fault.Cause(cause.String), Status: int(status.Int32), Code: code.String}
	}
	if evidence.Valid {
		attachEvidence(&t, evidence.String)
	}
	return t, err
}

// instant scans milliseconds since 1970, and NULL as the zero time.
type instant time.Time

func (i *instant) Scan(value any) error {
	var millis sql.NullInt64
	err := millis.Scan(value)
	if millis.Valid {
		*i = instant(time.UnixMilli(millis.Int64).UTC())
	}
	return err
}

// asNotInitialized reports a missing task table or column as [NotInitialized].
func asNotInitialized(err error) error {
	if fault.Is(err, fault.NotFound) {
		return databaseFault(NotInitialized, "")
	}
	return err
}
