package sqldb

import (
	"context"
	"slices"
	"strings"
)

// rowDialect is how an engine finds and changes a tenant's rows. A row is the alias of a table.
type rowDialect interface {
	// equals compares a column with an id under the column's collation, so it can use an index.
	equals(c column, row, spelling string) condition
	// identical compares them byte for byte.
	identical(c column, row, spelling string) condition
	// canEncode reports whether the column's character set has all characters of an id.
	canEncode(ctx context.Context, db *DB, c column, spelling string) (bool, error)
	// literal is a constant that is not null, in its column's type.
	literal(v constant) condition
	// matches compares a column with such a constant.
	matches(v constant, row string) condition
	// comparisons lists the ways in which a column can refer to a parent's key. It is
	// empty if their types cannot be compared.
	comparisons(child, parent column) []comparison
	// readable wraps an expression so that what is read from it can be passed to oneOf.
	readable(expression string) string
	oneOf(expression string, values []any) condition
	// change deletes or overwrites a bounded number of rows.
	change(c change) condition
	// tryChange fails if the engine would refuse the change as a whole. It changes nothing.
	tryChange(ctx context.Context, s session, c change) error
	// deleteTogether deletes rows that refer to each other, within a transaction. It
	// returns false if it could not delete them all, and the transaction must be undone.
	deleteTogether(ctx context.Context, tx *DB, parts []part) (bool, error)
}

// filter gives the condition on the row with that alias.
type filter func(row string) condition

// change is a DELETE or, with set, an UPDATE of at most limit rows.
type change struct {
	table *table
	set   []constant
	where filter
	limit int
	// skipsLocked leaves out the rows that another transaction has locked, as far as the engine can tell them.
	skipsLocked bool
}

// assignments is the list after SET. The prefix goes before each column.
func (c change) assignments(d rowDialect, prefix string) condition {
	pieces := make([]condition, len(c.set))
	for i, v := range c.set {
		value := where("NULL")
		if !v.Null {
			value = d.literal(v)
		}
		pieces[i] = value.within(prefix+v.column.quoted+" = ", "")
	}
	return list(pieces)
}

// comparison is an equality between a child's column and its parent's key. Each
// side has %s in the place of its column.
type comparison struct {
	child, operator, parent string
}

var plainComparison = comparison{child: "%s", operator: "=", parent: "%s"}

func fill(template, expression string) string { return strings.ReplaceAll(template, "%s", expression) }

// compareAsText is the usual part of [rowDialect.comparisons]. Columns of one kind
// are compared as they are. A number or a GUID is compared with text through asText,
// since converting the text instead could fail, or read "7a" as 7.
func compareAsText(child, parent column, asText string) []comparison {
	switch {
	case child.kind == parent.kind && (child.kind != unsupportedKind || child.typeName == parent.typeName):
		return []comparison{plainComparison}
	case child.kind == textKind && parent.kind == integerKind:
		return []comparison{{"%s", "=", asText}}
	case child.kind == textKind && parent.kind == guidKind:
		return inEitherCase(asText, "REPLACE("+asText+", '-', '')", "CONCAT('{', "+asText+", '}')")
	case parent.kind == textKind && child.kind == integerKind:
		return []comparison{{asText, "=", "%s"}}
	case parent.kind == textKind && child.kind == guidKind:
		return []comparison{{"REPLACE(LOWER(" + asText + "), '-', '')", "=", "REPLACE(REPLACE(REPLACE(LOWER(%s), '-', ''), '{', ''), '}', '')"}}
	default:
		return nil
	}
}

// inEitherCase compares a child's text with each notation of its parent's GUID, in lower and upper case.
func inEitherCase(notations ...string) (all []comparison) {
	for _, notation := range notations {
		all = append(all, comparison{"%s", "=", "LOWER(" + notation + ")"}, comparison{"%s", "=", "UPPER(" + notation + ")"})
	}
	return all
}

// inList is [rowDialect.oneOf] with a parameter for each value.
func inList(expression string, values []any) condition {
	return where(expression+" IN ("+strings.Repeat(", ?", len(values))[2:]+")", values...)
}

// columnList returns the columns of a row, with commas between them.
func columnList(columns []column, row string) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.of(row)
	}
	return strings.Join(names, ", ")
}

// sameRow compares the keys of two rows of one table.
func sameRow(t *table, row, other string) condition {
	equal := make([]condition, len(t.key))
	for i, c := range t.key {
		equal[i] = where(c.of(row) + " = " + c.of(other))
	}
	return allOf(equal...)
}

// rowKey holds the values of a table's key, as the driver gave them.
type rowKey []any

// keysPerStatement stays below SQLite's 1,000 levels of OR and SQL Server's 2,100 parameters.
func keysPerStatement(t *table) int {
	if len(t.key) <= 1 {
		return deleteBatchSize
	}
	return 800 / len(t.key)
}

// checksum stands in for the key of a table that has none. Two rows can share one, so it
// only splits a tenant's rows into batches. On SQLite every target has a key.
func checksum(d rowDialect, t *table, row string) string {
	switch d.(type) {
	case postgres:
		return "pg_catalog.hashtext(ROW(" + row + ".*)::text)"
	case sqlServer:
		return "BINARY_CHECKSUM(*)"
	default:
		sums := make([]string, len(t.columns))
		for i, c := range t.columns {
			sums[i] = "CRC32(" + c.of(row) + ")"
		}
		return "CRC32(CONCAT_WS(',', " + strings.Join(sums, ", ") + "))"
	}
}

// withKeys selects the rows that have one of the keys.
func withKeys(d rowDialect, t *table, keys []rowKey) filter {
	return func(row string) condition {
		if len(t.key) == 0 {
			return d.oneOf(checksum(d, t, row), slices.Concat(keys...))
		}
		if len(t.key) == 1 {
			return d.oneOf(t.key[0].of(row), slices.Concat(keys...))
		}
		rows := make([]condition, len(keys))
		for i, key := range keys {
			equal := make([]condition, len(key))
			for j, c := range t.key {
				equal[j] = where(c.of(row)+" = ?", key[j])
			}
			rows[i] = allOf(equal...)
		}
		return anyOf(rows...)
	}
}

// both selects the rows that pass every filter. It skips a nil filter.
func both(filters ...filter) filter {
	return func(row string) condition {
		var conditions []condition
		for _, f := range filters {
			if f != nil {
				conditions = append(conditions, f(row))
			}
		}
		return allOf(conditions...)
	}
}
