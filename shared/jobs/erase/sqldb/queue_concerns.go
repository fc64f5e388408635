package sqldb

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"sexton/shared/jobs/erase/sqlconn"
)

// OverdueAfter is how long a due task may go without work before it is overdue.
const OverdueAfter = 24 * time.Hour

// maxNamedGroups bounds the types and the states that [Concerns] names.
const maxNamedGroups = 10

// Concerns are the unfinished tasks that no run will finish without someone's help.
type Concerns struct {
	// UnknownTypes and UnknownStates hold the largest groups of tasks with such a value.
	UnknownTypes, UnknownStates []TaskGroup
	// Overdue counts by shown state the tasks that have been due for OverdueAfter,
	// and are held, or waiting, or were not taken by any run in that time.
	Overdue []TaskGroup
}

// TaskGroup is the tasks that share a value.
type TaskGroup struct {
	Value   string
	Tasks   int64
	FirstID int64
}

// Concerns looks for tasks that are stuck.
func (q *Queue) Concerns(ctx context.Context) (c Concerns, err error) {
	if q.hasTypes {
		c.UnknownTypes, err = q.groupBy(ctx, where("LOWER(LTRIM(RTRIM(task_type)))"),
			where(unfinished+" AND format_version <= ? AND NOT "+q.known.text, slices.Concat([]any{FormatVersion}, q.known.args)...))
	}
	if err == nil {
		c.UnknownStates, err = q.groupBy(ctx, where("state"), where(unfinished+" AND NOT "+workable))
	}
	if err == nil {
		c.Overdue, err = q.Overdue(ctx)
	}
	return c, err
}

const workable = "state IN ('pending', 'held', 'running')"

// Overdue returns [Concerns.Overdue] alone.
func (q *Queue) Overdue(ctx context.Context) ([]TaskGroup, error) {
	d, shown := q.db.dialect, q.shownState()
	longAgo := func(column string) condition {
		return where("("+column+" IS NULL OR "+d.millis(column)+" < "+d.millis(d.now())+" - ?)", OverdueAfter.Milliseconds())
	}
	// Unknown states share one group, so that the limit on groups cannot cut the count short.
	return q.groupBy(ctx, where("CASE WHEN "+workable+" THEN "+shown.text+" ELSE 'unknown' END", shown.args...),
		join("AND", where(unfinished), longAgo("created_at"), longAgo("not_before"),
			join("OR", where("state = 'held'"), join("AND", longAgo("worked_at"), longAgo("retry_at")))))
}

func (q *Queue) groupBy(ctx context.Context, value, only condition) ([]TaskGroup, error) {
	groups, err := sqlconn.Query(ctx, q.db.conn, func(rows *sql.Rows) (g TaskGroup, err error) {
		err = rows.Scan(&g.Value, &g.Tasks, &g.FirstID)
		return g, err
	}, "SELECT shared, COUNT(*), MIN(id) FROM (SELECT "+value.text+" AS shared, id FROM "+q.db.dialect.committedTasks()+" WHERE "+only.text+
		") tasks GROUP BY shared ORDER BY COUNT(*) DESC, MIN(id) "+q.db.dialect.limit(maxNamedGroups), slices.Concat(value.args, only.args)...)
	return groups, asNotInitialized(err)
}
