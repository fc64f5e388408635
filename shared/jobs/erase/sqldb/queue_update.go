package sqldb

import (
	"context"
	"slices"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
	"sexton/shared/jobs/erase"
)

// briefLock waits out a lock of another statement, such as a worker's own
// renewal, but not a transaction that someone has left open.
var briefLock = retry.Policy{
	FirstPause: 5 * time.Millisecond, LongestPause: 500 * time.Millisecond, MaxTime: 5 * time.Second,
	Retryable: func(err error) bool { return fault.Is(err, erase.Locked) },
}

// update is tryUpdate, repeated for a few seconds while the row is locked.
func (q *Queue) update(ctx context.Context, id int64, changes, only condition) error {
	return retry.Do(ctx, briefLock, func() error { return q.tryUpdate(ctx, id, changes, only) })
}

// tryUpdate changes one task without waiting for its row. The cause is
// [erase.LeaseLost] if the task does not meet the condition, and [erase.Locked]
// if it does but another transaction holds it.
func (q *Queue) tryUpdate(ctx context.Context, id int64, changes, only condition) error {
	only = join("AND", where("id = ?", id), only)
	unlocked, err := q.ifUnlocked(ctx, id)
	if err != nil {
		return asNotInitialized(err)
	}
	if unlocked.text != "" {
		filter := join("AND", only, unlocked)
		matched, err := q.db.conn.Exec(ctx, "UPDATE "+TaskTable+" SET "+changes.text+" WHERE "+filter.text, slices.Concat(changes.args, filter.args)...)
		if err != nil || matched > 0 {
			return asNotInitialized(err)
		}
	}
	from := TaskTable
	if _, readsWait := q.db.dialect.(sqlServer); readsWait {
		from += " WITH (NOLOCK)"
	}
	meeting, err := q.db.conn.Int(ctx, "SELECT COUNT(*) FROM "+from+" WHERE "+only.text, only.args...)
	switch {
	case err != nil:
		return asNotInitialized(err)
	case meeting > 0:
		return &fault.Error{Cause: erase.Locked}
	default:
		return &fault.Error{Cause: erase.LeaseLost}
	}
}

// ifUnlocked returns a condition that keeps an UPDATE from waiting for a task's
// row, or the zero condition if the row is known to be locked or gone.
func (q *Queue) ifUnlocked(ctx context.Context, id int64) (condition, error) {
	always := where("1 = 1")
	var probe string
	switch q.db.dialect.(type) {
	case postgres:
		return where("id = (SELECT id FROM "+TaskTable+" WHERE id = ? FOR NO KEY UPDATE SKIP LOCKED)", id), nil
	case mySQL:
		probe = TaskTable + " WHERE id = ? FOR UPDATE SKIP LOCKED"
	case sqlServer:
		probe = TaskTable + " WITH (UPDLOCK, ROWLOCK, READPAST) WHERE id = ?"
	default:
		return always, nil // SQLite locks the whole file, never a row
	}
	free, err := q.db.conn.Int(ctx, "SELECT COUNT(*) FROM "+probe, id)
	if err != nil && fault.Of(err).Code == mysqlSyntaxError {
		// Before 10.6, MariaDB has no SKIP LOCKED, and the UPDATE has to wait.
		return always, nil
	}
	if free == 0 {
		return condition{}, err
	}
	return always, nil
}

const mysqlSyntaxError = "1064"
