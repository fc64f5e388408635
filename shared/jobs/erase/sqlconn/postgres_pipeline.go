package sqlconn

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// Statement is SQL and the values of its placeholders.
type Statement struct {
	Text string
	Args []any
}

// ExecAfter runs two statements on PostgreSQL as one transaction, and returns how many rows
// the second matched. It takes one round trip instead of four, and is retried like [DB.Exec].
func (db *DB) ExecAfter(ctx context.Context, first, second Statement) (int64, error) {
	return withRetries(ctx, db, func(ctx context.Context) (matched int64, err error) {
		conn, err := db.pool.Conn(ctx)
		if err != nil {
			return 0, err
		}
		defer func() { _ = conn.Close() }() // it only returns to the pool
		err = conn.Raw(func(driverConn any) (err error) {
			matched, err = db.pipeline(ctx, driverConn.(*stdlib.Conn).Conn(), first, second)
			return err
		})
		return matched, err
	})
}

// pipeline does not use pgx's own batch, which has the server parse every statement before the first has run.
func (db *DB) pipeline(ctx context.Context, conn *pgx.Conn, statements ...Statement) (matchedByLast int64, err error) {
	var batch pgconn.Batch
	for _, statement := range statements {
		var encoded pgx.ExtendedQueryBuilder
		if err := encoded.Build(conn.TypeMap(), nil, statement.Args); err != nil {
			return 0, err
		}
		batch.ExecParams(db.bind(statement.Text), encoded.ParamValues, nil, encoded.ParamFormats, nil)
	}
	results, err := conn.PgConn().ExecBatch(ctx, &batch).ReadAll()
	if err != nil {
		return 0, err
	}
	return results[len(results)-1].CommandTag.RowsAffected(), nil
}
