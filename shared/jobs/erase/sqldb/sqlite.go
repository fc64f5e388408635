package sqldb

import (
	"context"
	"strconv"
	"strings"
)

type sqLite struct{}

func (sqLite) now() string { return "strftime('%Y-%m-%d %H:%M:%f', 'now')" }
func (sqLite) later() string {
	return "strftime('%Y-%m-%d %H:%M:%f', 'now', (? / 1000.0) || ' seconds')"
}
func (sqLite) limit(rows int) string  { return "LIMIT " + strconv.Itoa(rows) }
func (sqLite) committedTasks() string { return TaskTable }

// quote avoids double quotes, in which SQLite reads an unknown name as a string.
func (sqLite) quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func (sqLite) millis(time string) string {
	return "CAST(round(unixepoch(" + time + ", 'subsec') * 1000) AS INTEGER)"
}

func (sqLite) insertReturningID(ctx context.Context, db *DB, into, values string, args ...any) (int64, error) {
	return db.conn.Insert(ctx, "INSERT INTO "+into+" VALUES "+values, args...)
}
