package sqldb

import "context"

// equals looks for a number as well: a column with no type can hold either.
func (sqLite) equals(c column, row, spelling string) condition {
	if isWholeNumber(spelling) {
		return where(c.of(row)+" IN (?, ?)", spelling, wholeNumber(spelling))
	}
	return where(c.of(row)+" = ?", spelling)
}

func (sqLite) identical(c column, row, spelling string) condition {
	return where("CAST("+c.of(row)+" AS TEXT) COLLATE BINARY = ?", spelling)
}

func (sqLite) canEncode(context.Context, *DB, column, string) (bool, error) { return true, nil }

func (sqLite) literal(v constant) condition { return where("?", v.Text) }

// matches knows the usual ways to store a truth value, for which SQLite has no type.
func (s sqLite) matches(v constant, row string) condition {
	switch {
	case v.Bool && (v.Text == "true" || v.Text == "1"):
		return where(v.column.of(row) + " IN (1, 'true', 't')")
	case v.Bool:
		return where(v.column.of(row) + " IN (0, 'false', 'f')")
	default:
		return s.equals(v.column, row, v.Text)
	}
}

// comparisons compares text as the parent's key does, under which that key is unique. It
// casts a number that meets text, because SQLite would read the text "007" as 7.
func (s sqLite) comparisons(child, parent column) []comparison {
	const asText = "CAST(%s AS TEXT)"
	equal := plainComparison
	switch {
	case child.typeName == "" || parent.typeName == "":
	case child.kind == textKind && parent.kind == looseIntegerKind:
		equal.parent = asText
	case child.kind == looseIntegerKind && parent.kind == textKind:
		equal.child = asText
	}
	if parent.collation != "" {
		equal.child += " COLLATE " + s.quote(parent.collation)
	}
	if child.kind == textKind && parent.declaredAs(sqliteGUIDs...) {
		// The column can hold any text, and only a GUID has other notations.
		const guid = "CASE WHEN %s LIKE '________-____-____-____-____________' THEN %s END"
		return append([]comparison{equal}, inEitherCase(guid, "REPLACE("+guid+", '-', '')", "'{' || "+guid+" || '}'")...)
	}
	return []comparison{equal}
}

// readable hides the column's type from the driver, which would rewrite a date.
func (sqLite) readable(expression string) string { return "+" + expression }

func (sqLite) oneOf(expression string, values []any) condition { return inList(expression, values) }

func (s sqLite) change(c change) condition {
	t := c.table
	verb := where("DELETE FROM " + t.quoted + " AS r")
	if c.set != nil {
		verb = c.assignments(s, "").within("UPDATE "+t.quoted+" AS r SET ", "")
	}
	batch := selectSome(s, columnList(t.key, "b"), c.where("b").within(t.quoted+" b WHERE ", ""), c.limit)
	return concat(verb, batch.within(" WHERE ("+columnList(t.key, "r")+") IN (", ")"))
}

func (s sqLite) tryChange(ctx context.Context, in session, c change) error {
	_, err := in.exec(ctx, s.change(c).within("EXPLAIN ", ""))
	return err
}

// deleteTogether has the foreign keys checked at the commit, so it clears no reference.
func (sqLite) deleteTogether(ctx context.Context, tx *DB, parts []part) (bool, error) {
	if _, err := tx.conn.Exec(ctx, "PRAGMA defer_foreign_keys = ON"); err != nil {
		return false, err
	}
	unchanged := make([]part, len(parts))
	for i, p := range parts {
		p.clear = nil
		unchanged[i] = p
	}
	return deleteInTurn(ctx, tx, unchanged, "", "")
}
