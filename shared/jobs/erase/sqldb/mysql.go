package sqldb

import (
	"context"
	"strconv"
	"strings"
)

type mySQL struct{}

func (mySQL) now() string              { return "utc_timestamp(3)" }
func (mySQL) later() string            { return "utc_timestamp(3) + INTERVAL (? * 1000) MICROSECOND" }
func (mySQL) limit(rows int) string    { return "LIMIT " + strconv.Itoa(rows) }
func (mySQL) committedTasks() string   { return TaskTable }
func (mySQL) quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func (mySQL) millis(time string) string {
	return "(timestampdiff(MICROSECOND, '1970-01-01', " + time + ") DIV 1000)"
}

func (mySQL) insertReturningID(ctx context.Context, db *DB, into, values string, args ...any) (int64, error) {
	return db.conn.Insert(ctx, "INSERT INTO "+into+" VALUES "+values, args...)
}
