package sqldb

import (
	"context"
	"database/sql"
	"strconv"

	"sexton/shared/jobs/erase/sqlconn"
)

// session runs statements on a tenant's rows. On PostgreSQL it settles row security
// and the formats for each of them, within a transaction, so that a pooler may lie between.
type session struct {
	db *DB
	// setting is read by the policies, and gets the value. Without one, a query that a policy applies to fails.
	setting, value string
	// obeysPolicies lets such a query run instead.
	obeysPolicies bool
	// impatient limits the wait for a lock to [sqlconn.LockWait].
	impatient bool
}

var lockWaitMillis = strconv.FormatInt(sqlconn.LockWait.Milliseconds(), 10)

func (s session) transaction(ctx context.Context, work func(ctx context.Context, tx *DB) error) error {
	return s.db.conn.Transaction(ctx, func(ctx context.Context, conn *sqlconn.DB) error {
		if p, ok := s.db.dialect.(postgres); ok {
			prelude := p.prelude(s)
			if _, err := conn.Exec(ctx, prelude.text, prelude.args...); err != nil {
				return err
			}
		}
		return work(ctx, &DB{conn: conn, dialect: s.db.dialect})
	})
}

func (s session) run(ctx context.Context, work func(ctx context.Context, db *DB) error) error {
	if _, hasRowSecurity := s.db.dialect.(postgres); hasRowSecurity {
		return s.transaction(ctx, work)
	}
	return work(ctx, s.db)
}

// exec returns how many rows a statement changed. It needs no protection from a
// policy: rows that it misses are found by the read that follows.
func (s session) exec(ctx context.Context, statement condition) (changed int64, err error) {
	switch d := s.db.dialect.(type) {
	case postgres:
		s.obeysPolicies = true // a trigger may write to a table that has them
		prelude := d.prelude(s)
		return s.db.conn.ExecAfter(ctx, sqlconn.Statement{Text: prelude.text, Args: prelude.args}, sqlconn.Statement{Text: statement.text, Args: statement.args})
	case sqlServer:
		if s.impatient {
			// The setting ends with the statement, which has parameters and so runs as a procedure.
			statement = statement.within("SET LOCK_TIMEOUT "+lockWaitMillis+"; ", "")
		}
	}
	return s.db.conn.Exec(ctx, statement.text, statement.args...)
}

func (s session) number(ctx context.Context, query condition) (value int64, err error) {
	err = s.run(ctx, func(ctx context.Context, db *DB) (err error) {
		value, err = db.conn.Int(ctx, query.text, query.args...)
		return err
	})
	return value, err
}

// count counts the rows of a table that pass a filter.
func (s session) count(ctx context.Context, from string, only filter) (int64, error) {
	return s.number(ctx, only("r").within("SELECT COUNT(*) FROM "+from+" r WHERE ", ""))
}

// exists reports whether any row of a table passes a filter.
func (s session) exists(ctx context.Context, from string, only filter) (bool, error) {
	found, err := s.number(ctx, only("r").within("SELECT CASE WHEN EXISTS (SELECT 1 FROM "+from+" r WHERE ", ") THEN 1 ELSE 0 END"))
	return found > 0, err
}

// values reads a query's rows, which have those columns, for use as parameters.
func (s session) values(ctx context.Context, query condition, columns []column) (all []rowKey, err error) {
	scan := func(rows *sql.Rows) (rowKey, error) {
		row, places := make(rowKey, len(columns)), make([]any, len(columns))
		for i := range row {
			places[i] = &row[i]
		}
		err := rows.Scan(places...)
		for i, c := range columns {
			// Drivers give text and decimals as bytes, but would send bytes as binary data.
			if bytes, ok := row[i].([]byte); ok && (c.kind == textKind || c.kind == integerKind) {
				row[i] = string(bytes)
			}
		}
		return row, err
	}
	err = s.run(ctx, func(ctx context.Context, db *DB) (err error) {
		all, err = sqlconn.Query(ctx, db.conn, scan, query.text, query.args...)
		return err
	})
	return all, err
}

// selectSome is a query for at most limit rows, in any order. The rest starts after FROM.
func selectSome(d dialect, expressions string, rest condition, limit int) condition {
	if _, hasTop := d.(sqlServer); hasTop {
		return rest.within("SELECT TOP ("+strconv.Itoa(limit)+") "+expressions+" FROM ", "")
	}
	return rest.within("SELECT "+expressions+" FROM ", " "+d.limit(limit))
}
