package sqldb

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"sexton/shared/core/fault"
)

// prelude starts a transaction. It fixes how values are read from text and written as text,
// and the timeout frees the locks of a worker that freezes.
func (postgres) prelude(s session) condition {
	always := `SELECT set_config('DateStyle', 'ISO, MDY', true), set_config('TimeZone', 'UTC', true), set_config('IntervalStyle', 'postgres', true),
		set_config('extra_float_digits', '3', true), set_config('idle_in_transaction_session_timeout', '60s', true), `
	if s.impatient {
		always += "set_config('lock_timeout', '" + lockWaitMillis + "', true), "
	}
	switch {
	case s.setting != "":
		return where(always+"set_config('row_security', 'on', true), set_config(?, ?, true)", s.setting, s.value)
	case s.obeysPolicies:
		return where(always + "set_config('row_security', 'on', true)")
	default:
		return where(always + "set_config('row_security', 'off', true)")
	}
}

// existsUnhidden is [session.exists] for a table that is no view, in one round trip
// instead of a transaction's four. A guard asks it after every batch.
func (postgres) existsUnhidden(ctx context.Context, db *DB, t *table, only filter) (bool, error) {
	query := concat(where("SELECT CASE WHEN row_security_active(?::text) THEN -1 WHEN ", t.quoted), existing(t, "r", only("r")), where(" THEN 1 ELSE 0 END"))
	found, err := db.conn.Int(ctx, query.text, query.args...)
	if found < 0 {
		return false, databaseFault(RowSecurity, "")
	}
	return found > 0, err
}

func (postgres) equals(c column, row, spelling string) condition {
	switch {
	case c.kind == integerKind && isWholeNumber(spelling):
		return where(c.of(row)+" = ?::bigint", wholeNumber(spelling))
	case c.kind == integerKind:
		return where(c.of(row)+" = ?::text::numeric", spelling)
	default:
		return where(c.of(row)+" "+cmp.Or(c.operator, "=")+" ?", spelling)
	}
}

func (postgres) identical(c column, row, spelling string) condition {
	return where(c.of(row)+`::text COLLATE "C" = ?`, spelling)
}

func (postgres) canEncode(ctx context.Context, db *DB, _ column, spelling string) (bool, error) {
	const untranslatableCharacter = "22P05"
	_, err := db.conn.Int(ctx, "SELECT length(?::text)", spelling)
	if err != nil && fault.Of(err).Code == untranslatableCharacter {
		return false, nil
	}
	return err == nil, err
}

func (postgres) literal(v constant) condition {
	return where("CAST(?::text AS "+v.column.declared+")", v.Text)
}

// matches compares the text of other types, because some, such as json, have no equality.
func (p postgres) matches(v constant, row string) condition {
	switch v.column.kind {
	case unsupportedKind:
		return p.literal(v).within(v.column.of(row)+"::text = ", "::text")
	case integerKind:
		return p.literal(v).within(v.column.of(row)+" = ", "")
	default:
		return p.equals(v.column, row, v.Text)
	}
}

// comparisons compares text as the parent's key does, under which that key is unique.
func (postgres) comparisons(child, parent column) []comparison {
	if child.kind != textKind || parent.kind != textKind {
		return compareAsText(child, parent, "%s::text")
	}
	equal := comparison{child: "%s", operator: cmp.Or(parent.operator, "="), parent: "%s"}
	if child.operator != "" && parent.operator == "" {
		equal.child += "::text"
	} else if child.operator != parent.operator {
		equal.child += "::" + parent.declared
	}
	if child.collation != parent.collation {
		equal.child += " COLLATE " + parent.collation
	}
	return []comparison{equal}
}

func (postgres) readable(expression string) string { return "(" + expression + ")::text" }

var arrayEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// oneOf sends one array, so that the statement's text is the same for any number of values.
func (postgres) oneOf(expression string, values []any) condition {
	quoted := make([]string, len(values))
	for i, value := range values {
		text, _ := value.(string) // readable made it text
		quoted[i] = `"` + arrayEscaper.Replace(text) + `"`
	}
	return where(expression+" = ANY (?)", "{"+strings.Join(quoted, ",")+"}")
}

func (p postgres) change(c change) condition {
	name := c.table.quoted
	if c.table.alone {
		name = "ONLY " + name // an heir that is added meanwhile would repeat its ctids
	}
	verb := where("DELETE FROM " + name + " r")
	if c.set != nil {
		verb = c.assignments(p, "").within("UPDATE "+name+" r SET ", "")
	}
	only := c.where("b")
	if c.skipsLocked && c.table.kind == plainTable {
		// SKIP LOCKED would need the right to update.
		only = allOf(only, not(where("b.xmax = ANY (ARRAY (SELECT transactionid FROM pg_catalog.pg_locks WHERE transactionid IS NOT NULL))")))
	}
	batch := func(expressions string) condition {
		return selectSome(p, expressions, only.within(name+" b WHERE ", ""), c.limit)
	}
	if c.table.kind != plainTable {
		// Nothing is sure to tell these rows apart, so the condition is checked on each.
		identity := func(row string) string { return "ROW(" + row + ".*)::text" }
		if len(c.table.key) > 0 {
			identity = func(row string) string { return columnList(c.table.key, row) }
		}
		return concat(verb, batch(identity("b")).within(" WHERE ("+identity("r")+") IN (", ") AND "), c.where("r"))
	}
	// The ctid finds a row quickly. A row that another transaction changes meanwhile, perhaps to
	// another tenant's, gets a new ctid, and the second condition keeps it. The first is not
	// enough: older servers, such as 16.9, do not check it again after a wait.
	identity := func(row string) string { return row + ".tableoid, " + row + ".ctid" } // partitions repeat ctids
	if c.table.alone {
		identity = func(row string) string { return row + ".ctid" }
	}
	return concat(batch(identity("b")).within("WITH sexton_batch AS MATERIALIZED (", ") "), verb,
		where(" WHERE r.ctid = ANY (ARRAY (SELECT s.ctid FROM sexton_batch s)) AND (("+identity("r")+") IN (SELECT "+identity("s")+" FROM sexton_batch s)) IS TRUE"))
}

func (p postgres) tryChange(ctx context.Context, s session, c change) error {
	return s.transaction(ctx, func(ctx context.Context, tx *DB) error {
		explain := p.change(c).within("EXPLAIN ", "")
		_, err := tx.conn.Exec(ctx, explain.text, explain.args...)
		return err
	})
}

// deleteTogether uses one statement, at whose end PostgreSQL checks the foreign keys.
func (postgres) deleteTogether(ctx context.Context, tx *DB, parts []part) (bool, error) {
	var deletes []condition
	var counts []string
	expected := 0
	for i, p := range parts {
		// A row that another transaction changes meanwhile gets a new ctid, and stays.
		unchanged := p.byKey("b").within("((r.tableoid, r.ctid) IN (SELECT b.tableoid, b.ctid FROM "+p.table.quoted+" b WHERE ", ")) IS TRUE")
		deletes = append(deletes, allOf(p.byKey("r"), p.free("r"), unchanged).within(fmt.Sprintf("sexton_%d AS (DELETE FROM %s r WHERE ", i, p.table.quoted), " RETURNING 1)"))
		counts = append(counts, fmt.Sprintf("(SELECT COUNT(*) FROM sexton_%d)", i))
		expected += p.rows
	}
	statement := list(deletes).within("WITH ", " SELECT "+strings.Join(counts, " + "))
	deleted, err := tx.conn.Int(ctx, statement.text, statement.args...)
	return deleted == int64(expected), err
}
