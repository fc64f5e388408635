package sqlconn

import (
	"context"
	"database/sql"
)

// runner is a pool or a transaction.
type runner interface {
	ExecContext(ctx context.Context, statement string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, statement string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, statement string, args ...any) *sql.Row
	PrepareContext(ctx context.Context, statement string) (*sql.Stmt, error)
}

func (db *DB) runner() runner {
	if db.tx != nil {
		return db.tx
	}
	return db.pool
}

// Transaction commits all that work does on tx, or none of it. It has the time
// limit and the retries of one statement, so work may be called again. Errors of
// tx are the driver's own: work must return them unchanged.
func (db *DB) Transaction(ctx context.Context, work func(ctx context.Context, tx *DB) error) error {
	if db.tx != nil {
		return work(ctx, db)
	}
	_, err := withRetries(ctx, db, func(ctx context.Context) (none struct{}, err error) {
		within := *db
		if within.tx, err = db.pool.BeginTx(ctx, nil); err != nil {
			return none, err
		}
		defer func() { _ = within.tx.Rollback() }() // it does nothing after a commit
		if err := work(ctx, &within); err != nil {
			return none, err
		}
		if err := within.tx.Commit(); err != nil {
			return none, unrepeatableError{err}
		}
		return none, nil
	})
	return err
}

// Prepare has MySQL check a statement and the user's rights, without running it.
func (db *DB) Prepare(ctx context.Context, statement string) error {
	_, err := withRetries(ctx, db, func(ctx context.Context) (none struct{}, err error) {
		prepared, err := db.runner().PrepareContext(ctx, db.bind(statement))
		if err != nil {
			return none, err
		}
		return none, prepared.Close()
	})
	return err
}
