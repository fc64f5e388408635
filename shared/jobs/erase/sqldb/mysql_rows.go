package sqldb

import (
	"context"
	"strconv"

	"sexton/shared/core/fault"
)

// equals casts a number beyond 64 bits, which as text would be compared as a float.
func (mySQL) equals(c column, row, spelling string) condition {
	switch {
	case c.kind == integerKind && isWholeNumber(spelling):
		return where(c.of(row)+" = ?", wholeNumber(spelling))
	case c.kind == integerKind:
		return where(c.of(row)+" = CAST(? AS DECIMAL(65, 0))", spelling)
	default:
		return where(c.of(row)+" = ?", spelling)
	}
}

// identical compares bytes: even a _bin collation ignores trailing spaces.
func (mySQL) identical(c column, row, spelling string) condition {
	return where("CAST(CONVERT("+c.of(row)+" USING utf8mb4) AS BINARY) = CAST(? AS BINARY)", spelling)
}

// canEncode converts the id there and back. A character that the set lacks returns as a question mark.
func (m mySQL) canEncode(ctx context.Context, db *DB, c column, spelling string) (bool, error) {
	same, err := db.conn.Int(ctx, "SELECT CAST(CONVERT(CONVERT(? USING "+m.quote(c.charset)+") USING utf8mb4) AS BINARY) <=> CAST(? AS BINARY)", spelling, spelling)
	const impossibleConversion = "3988" // Oracle's server refuses some conversions instead
	if err != nil && fault.Of(err).Code == impossibleConversion {
		return false, nil
	}
	return same == 1, err
}

func (mySQL) literal(v constant) condition {
	switch {
	case v.column.typeName == "json":
		return where("CAST(? AS JSON)", v.Text)
	case isWholeNumber(v.Text) && (v.column.kind == integerKind || v.column.typeName == "bit"):
		return where("?", wholeNumber(v.Text))
	default:
		return where("?", v.Text)
	}
}

func (m mySQL) matches(v constant, row string) condition {
	if v.column.kind == integerKind && plainInteger.MatchString(v.Text) {
		return m.equals(v.column, row, v.Text)
	}
	return m.literal(v).within(v.column.of(row)+" = ", "")
}

// comparisons compares text as the parent's key does, under which that key is unique.
func (m mySQL) comparisons(child, parent column) []comparison {
	text := parent
	if parent.kind != textKind {
		text = child
	}
	charset := text.charset
	if charset == "" {
		charset = "utf8mb4"
	}
	asText := "CONVERT(%s USING " + m.quote(charset) + ") COLLATE " + m.quote(text.collation)
	if child.kind == textKind && parent.kind == textKind && child.collation != parent.collation {
		return []comparison{{asText, "=", "%s"}}
	}
	return compareAsText(child, parent, asText)
}

func (mySQL) readable(expression string) string { return expression }

func (mySQL) oneOf(expression string, values []any) condition { return inList(expression, values) }

// change joins the table with a batch of its keys. In a plain DELETE, MySQL refuses
// a subquery on the same table, and MariaDB runs a subquery for each row of the table.
func (m mySQL) change(c change) condition {
	t := c.table
	if len(t.key) == 0 {
		verb := where("DELETE FROM " + t.quoted)
		if c.set != nil {
			verb = c.assignments(m, "").within("UPDATE "+t.quoted+" SET ", "")
		}
		return concat(verb, c.where(t.quoted).within(" WHERE ", " LIMIT "+strconv.Itoa(c.limit)))
	}
	batch := m.lockBatch(c).within("(", ") batch STRAIGHT_JOIN "+t.quoted+" r ON "+sameRow(t, "r", "batch").text)
	if c.set != nil {
		return concat(batch.within("UPDATE ", " SET "), c.assignments(m, "r."))
	}
	return batch.within("DELETE r FROM ", "")
}

// lockBatch selects the keys of the rows to change. The lock keeps them as they are until then.
func (m mySQL) lockBatch(c change) condition {
	lock := " FOR UPDATE"
	if c.skipsLocked {
		lock += " SKIP LOCKED"
	}
	return selectSome(m, columnList(c.table.key, "b"), c.where("b").within(c.table.quoted+" b WHERE ", ""), c.limit).within("", lock)
}

func (m mySQL) tryChange(ctx context.Context, s session, c change) error {
	return s.db.conn.Prepare(ctx, m.change(c).text)
}

func (mySQL) deleteTogether(ctx context.Context, tx *DB, parts []part) (bool, error) {
	return deleteInTurn(ctx, tx, parts, "", " FOR UPDATE")
}
