// Package sqlconn is Sexton's one way to a SQL database: it parses URLs, pools
// connections, runs and retries statements, and turns each driver's errors into
// faults. It knows nothing of what the statements do.
//
// A statement marks each argument with ?, and may hold no other question mark.
// Outside a transaction it commits by itself, and may run on any connection of the pool.
// Unless it is an INSERT, it is sent again after a lost connection, so it must be safe to repeat.
package sqlconn

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"

	"sexton/shared/core/fault"
)

// Service is the service that this package's faults name.
const Service = "database"

// NoDatabase is the cause when the URL names a database that cannot be opened.
const NoDatabase fault.Cause = "no_database"

// DB is a pool of connections. It is safe for concurrent use.
type DB struct {
	pool      *sql.DB
	connector *connector
	driver    driverRules
	// tx is set within [DB.Transaction].
	tx                  *sql.Tx
	returnsLockTimeouts bool
}

// Close closes the connections.
func (db *DB) Close() {
	_ = db.pool.Close() // every write has committed or failed by now
}

// Exec runs a statement, and returns how many rows it matched.
func (db *DB) Exec(ctx context.Context, statement string, args ...any) (matched int64, err error) {
	return db.exec(ctx, sql.Result.RowsAffected, statement, args)
}

// Insert runs an INSERT on MySQL or SQLite, and returns the id that it generated.
func (db *DB) Insert(ctx context.Context, statement string, args ...any) (id int64, err error) {
	return db.exec(ctx, sql.Result.LastInsertId, statement, args)
}

func (db *DB) exec(ctx context.Context, read func(sql.Result) (int64, error), statement string, args []any) (int64, error) {
	return withRetries(ctx, db, func(ctx context.Context) (int64, error) {
		result, err := db.runner().ExecContext(ctx, db.bind(statement), args...)
		if err != nil {
			return 0, db.markInsert(statement, err)
		}
		return read(result)
	})
}

// Int runs a query whose result is one whole number.
func (db *DB) Int(ctx context.Context, statement string, args ...any) (int64, error) {
	return withRetries(ctx, db, func(ctx context.Context) (value int64, err error) {
		err = db.runner().QueryRowContext(ctx, db.bind(statement), args...).Scan(&value)
		return value, db.markInsert(statement, err)
	})
}

// Query runs a query and scans each of its rows. It returns all rows or none.
func Query[T any](ctx context.Context, db *DB, scan func(*sql.Rows) (T, error), statement string, args ...any) ([]T, error) {
	return withRetries(ctx, db, func(ctx context.Context) (all []T, err error) {
		rows, err := db.runner().QueryContext(ctx, db.bind(statement), args...)
		if err != nil {
			return nil, err
		}
		defer func() { _ = rows.Close() }() // rows.Err reports any failure
		for rows.Next() {
			row, err := scan(rows)
			if err != nil {
				return nil, err
			}
			all = append(all, row)
		}
		return all, rows.Err()
	})
}

// WithPool lends the pool to a library that sends its own statements, and
// translates the error that comes back. It neither retries nor sets a deadline.
func (db *DB) WithPool(use func(*sql.DB) error) error {
	if err := use(db.pool); err != nil {
		return db.translate(err)
	}
	return nil
}

func (db *DB) translate(err error) *fault.Error {
	if cause, code := db.driver.classify(err); cause != "" {
		return fault.Wrap(err, &fault.Error{Service: Service, Cause: cause, Code: fault.Code(code), Constraint: constraintOf(err)})
	}
	if code := tlsCode(err); code != "" || errors.Is(err, driver.ErrBadConn) {
		return fault.Wrap(err, &fault.Error{Service: Service, Cause: fault.Network, Code: code})
	}
	return fault.From(Service, err)
}

// bind replaces each ? by the driver's own placeholder.
func (db *DB) bind(statement string) string {
	var bound strings.Builder
	for i, part := range strings.Split(statement, "?") {
		if i > 0 {
			bound.WriteString(db.driver.placeholder(i))
		}
		bound.WriteString(part)
	}
	return bound.String()
}
