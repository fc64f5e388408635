package sqldb

import (
	"context"
	"fmt"
	"strings"
)

type sqlServer struct{}

func (sqlServer) now() string              { return "TODATETIMEOFFSET(SYSUTCDATETIME(), 0)" }
func (sqlServer) committedTasks() string   { return TaskTable + " WITH (READPAST, READCOMMITTEDLOCK)" }
func (sqlServer) quote(name string) string { return "[" + strings.ReplaceAll(name, "]", "]]") + "]" }

// later adds whole seconds, rounded up: DATEADD takes only 24 days of milliseconds.
func (s sqlServer) later() string {
	return "DATEADD(second, CAST(CEILING(? / 1000.0) AS int), " + s.now() + ")"
}

func (sqlServer) millis(time string) string {
	return "DATEDIFF_BIG(millisecond, CAST('1970-01-01T00:00:00Z' AS datetimeoffset), " + time + ")"
}

func (sqlServer) limit(rows int) string {
	return fmt.Sprintf("OFFSET 0 ROWS FETCH NEXT %d ROWS ONLY", rows)
}

func (sqlServer) insertReturningID(ctx context.Context, db *DB, into, values string, args ...any) (int64, error) {
	return db.conn.Int(ctx, "INSERT INTO "+into+" VALUES "+values+"; SELECT CAST(SCOPE_IDENTITY() AS bigint)", args...)
}
