package sqldb

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/sqlconn"
)

// Check verifies that the task table exists and has every column.
func (q *Queue) Check(ctx context.Context) error {
	_, err := q.read(ctx, where("state"), withoutEvidence, TaskTable, where("id = 0 AND format_version = 0"), "")
	return err
}

// Add enqueues a task that is due after delay, and returns it as it is shown.
func (q *Queue) Add(ctx context.Context, taskType, tenant string, delay time.Duration) (erase.Task, error) {
	values := where("(?, ?, NULL)", taskType, tenant)
	if delay > 0 {
		values = where("(?, ?, "+q.db.dialect.later()+")", taskType, tenant, delay.Milliseconds())
	}
	id, err := q.db.dialect.insertReturningID(ctx, q.db, TaskTable+" (task_type, tenant_id, not_before)", values.text, values.args...)
	if err != nil {
		return erase.Task{}, asNotInitialized(err)
	}
	return q.Task(ctx, id)
}

// shownState is SQL for the state that listings show, which says why an
// unfinished task is not being worked on.
//
// A task of an unknown type is waiting, unless that would hide its failures. It
// stays retrying during its backoff, and whenever no type at all is configured,
// as when a command runs without the app's sexton.yaml.
func (q *Queue) shownState() condition {
	failing := "failures > 0 AND retry_at IS NOT NULL"
	if q.hasTypes {
		failing += " AND " + q.inFuture("retry_at")
	}
	return where(`CASE
		WHEN state NOT IN ('pending', 'held', 'running') OR `+q.inFuture("lease_until")+` THEN state
		WHEN NOT `+q.known.text+` THEN CASE WHEN `+failing+` THEN 'retrying' ELSE 'waiting' END
		WHEN `+q.inFuture("not_before")+` THEN 'scheduled'
		WHEN state = 'running' OR `+q.inFuture("retry_at")+` THEN 'retrying'
		ELSE state END`, slices.Clone(q.known.args)...)
}

// Task returns one task as it is shown, with its evidence. Its cause is [fault.NotFound] if there is none.
func (q *Queue) Task(ctx context.Context, id int64) (erase.Task, error) {
	tasks, err := q.read(ctx, q.shownState(), withEvidence, q.db.dialect.committedTasks(), where("id = ?", id), "")
	if err != nil {
		return erase.Task{}, err
	}
	if len(tasks) == 0 {
		return erase.Task{}, databaseFault(fault.NotFound, "")
	}
	return tasks[0], nil
}

// Filter narrows a list. A zero State or Tenant matches every task.
type Filter struct {
	State  erase.State
	Tenant erase.Tenant
	Limit  int
}

// List returns tasks as they are shown, the newest first.
func (q *Queue) List(ctx context.Context, filter Filter) ([]erase.Task, error) {
	only := where("1 = 1")
	if shown := q.shownState(); filter.State != "" {
		only = where(shown.text+" = ?", append(shown.args, string(filter.State))...)
	}
	var spellings []condition
	for _, spelling := range filter.Tenant.Spellings() {
		spellings = append(spellings, where("tenant_id = ?", spelling))
	}
	if len(spellings) > 0 {
		only = join("AND", only, join("OR", spellings...))
	}
	return q.read(ctx, q.shownState(), withFailedEvidence, q.db.dialect.committedTasks(), only, "ORDER BY id DESC "+q.db.dialect.limit(filter.Limit))
}

// Census summarizes the queue. It names no tenant.
type Census struct {
	// Tasks has a count for every state.
	Tasks   map[erase.State]int64 `json:"tasks"`
	Deleted int64                 `json:"deleted"`
	// OldestUnfinished is when the oldest unfinished task was enqueued. Scheduled tasks do not count.
	OldestUnfinished time.Time `json:"oldest_unfinished,omitzero"`
	LastWorked       time.Time `json:"last_worked,omitzero"`
}

// Census counts the tasks by the state that they are shown in.
func (q *Queue) Census(ctx context.Context) (Census, error) {
	type group struct {
		state          erase.State
		tasks, deleted int64
		oldest, worked time.Time
	}
	d, shown := q.db.dialect, q.shownState()
	groups, err := sqlconn.Query(ctx, q.db.conn, func(rows *sql.Rows) (g group, err error) {
		err = rows.Scan(&g.state, &g.tasks, &g.deleted, (*instant)(&g.oldest), (*instant)(&g.worked))
		return g, err
	}, "SELECT shown, COUNT(*), SUM(deleted_count), MIN(created), MAX(worked) FROM (SELECT "+shown.text+" AS shown, deleted_count, "+
		d.millis("created_at")+" AS created, "+d.millis("worked_at")+" AS worked FROM "+d.committedTasks()+") tasks GROUP BY shown", shown.args...)
	census := Census{Tasks: map[erase.State]int64{}}
	for _, state := range erase.States {
		census.Tasks[state] = 0
	}
	for _, g := range groups {
		census.Tasks[g.state] = g.tasks
		census.Deleted += g.deleted
		if g.worked.After(census.LastWorked) {
			census.LastWorked = g.worked
		}
		overdue := !g.state.Finished() && g.state != erase.Scheduled
		if overdue && (census.OldestUnfinished.IsZero() || g.oldest.Before(census.OldestUnfinished)) {
			census.OldestUnfinished = g.oldest
		}
	}
	return census, asNotInitialized(err)
}

// Retry clears a task's failures and backoff, and reports whether it did. It does
// not change a completed, cancelled or leased task, and never changes not_before.
// A held task stays held, so that it still waits for a newer task's grace period.
func (q *Queue) Retry(ctx context.Context, id int64) (bool, error) {
	return matched(q.update(ctx, id,
		where("state = CASE WHEN state = 'held' THEN 'held' ELSE 'pending' END, "+
			"lease_token = lease_token + 1, lease_until = NULL, retry_at = NULL, finished_at = NULL, "+clearFailures),
		where("state NOT IN ('completed', 'cancelled') AND NOT "+q.inFuture("lease_until"))))
}

// Cancel ends a task that has not erased everything yet, and reports whether it
// did. The lease token stays, so that a worker can store the counts of its last batch.
func (q *Queue) Cancel(ctx context.Context, id int64) (bool, error) {
	return matched(q.update(ctx, id,
		where("state = 'cancelled', lease_until = NULL, retry_at = NULL, finished_at = "+q.db.dialect.now()),
		where("state NOT IN ('completed', 'retained', 'cancelled')")))
}

// matched turns an update's error into whether the row met its condition.
func matched(err error) (bool, error) {
	if fault.Is(err, erase.LeaseLost) {
		return false, nil
	}
	return err == nil, err
}
