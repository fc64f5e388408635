package sqldb

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"
)

type postgres struct{}

func (postgres) now() string              { return "clock_timestamp()" }
func (postgres) limit(rows int) string    { return "LIMIT " + strconv.Itoa(rows) }
func (postgres) committedTasks() string   { return TaskTable }
func (postgres) quote(name string) string { return pgx.Identifier{name}.Sanitize() }

func (postgres) later() string {
	return "clock_timestamp() + ?::bigint * interval '1 millisecond'"
}

func (postgres) millis(time string) string {
	return "floor(extract(epoch FROM " + time + ") * 1000)::bigint"
}

func (postgres) insertReturningID(ctx context.Context, db *DB, into, values string, args ...any) (int64, error) {
	return db.conn.Int(ctx, "INSERT INTO "+into+" VALUES "+values+" RETURNING id", args...)
}
