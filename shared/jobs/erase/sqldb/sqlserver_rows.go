package sqldb

import (
	"context"
	"strconv"
	"unicode/utf8"

	"sexton/shared/core/fault"
)

func (sqlServer) equals(c column, row, spelling string) condition {
	switch {
	case c.kind == integerKind && isWholeNumber(spelling):
		return where(c.of(row)+" = ?", wholeNumber(spelling))
	case c.kind == integerKind:
		return where(c.of(row)+" = CAST(? AS decimal(38, 0))", spelling)
	case c.declaredAs("char", "varchar") && utf8.RuneCountInString(spelling) == len(spelling):
		// Compared with an nvarchar, the column would be converted and its index unused. But
		// only ASCII is sure to survive the cast, which uses the database's code page.
		return where(c.of(row)+" = CAST(? AS varchar(8000))", spelling)
	default:
		return where(c.of(row)+" = ?", spelling)
	}
}

// identical compares bytes: every collation ignores trailing spaces.
func (sqlServer) identical(c column, row, spelling string) condition {
	value := "CAST(" + c.of(row) + " AS nvarchar(max))"
	if c.declaredAs("char", "nchar") {
		value = "RTRIM(" + value + ")"
	}
	return where("CAST("+value+" + N'.' AS varbinary(max)) = CAST(? + N'.' AS varbinary(max))", spelling)
}

// canEncode converts the id to the column's code page and back.
func (sqlServer) canEncode(ctx context.Context, db *DB, c column, spelling string) (bool, error) {
	same, err := db.conn.Int(ctx, "SELECT CASE WHEN CAST(CAST(CAST(? COLLATE "+c.collation+" AS varchar(8000)) AS nvarchar(4000)) AS varbinary(8000))"+
		" = CAST(? AS varbinary(8000)) THEN 1 ELSE 0 END", spelling, spelling)
	return same == 1, err
}

// literal reads a date as datetime2, since the older types order day and month by the login's language.
func (sqlServer) literal(v constant) condition {
	if v.column.declaredAs("datetime", "smalldatetime") {
		return where("CAST(CAST(? AS datetime2) AS "+v.column.typeName+")", v.Text)
	}
	return where("?", v.Text)
}

func (s sqlServer) matches(v constant, row string) condition {
	if v.column.kind == textKind {
		return s.equals(v.column, row, v.Text)
	}
	return s.literal(v).within(v.column.of(row)+" = ", "")
}

// comparisons compares text as the parent's key does, under which that key is unique.
func (sqlServer) comparisons(child, parent column) []comparison {
	if child.kind == textKind && parent.kind == textKind && child.collation != parent.collation {
		return []comparison{{"%s COLLATE " + parent.collation, "=", "%s"}}
	}
	return compareAsText(child, parent, "CAST(%s AS varchar(40))")
}

func (sqlServer) readable(expression string) string { return expression }

func (sqlServer) oneOf(expression string, values []any) condition { return inList(expression, values) }

func (s sqlServer) change(c change) condition {
	top := " TOP (" + strconv.Itoa(c.limit) + ") r"
	verb := where("DELETE" + top)
	if c.set != nil {
		verb = c.assignments(s, "").within("UPDATE"+top+" SET ", "")
	}
	return concat(verb, c.where("r").within(" FROM "+c.table.quoted+" r WHERE ", ""))
}

func (sqlServer) tryChange(ctx context.Context, s session, c change) error {
	right := "DELETE"
	if c.set != nil {
		right = "UPDATE"
	}
	granted, err := s.number(ctx, where("SELECT COALESCE(HAS_PERMS_BY_NAME(?, 'OBJECT', ?), 0)", c.table.quoted, right))
	if err == nil && granted == 0 {
		return databaseFault(fault.Denied, right)
	}
	return err
}

func (sqlServer) deleteTogether(ctx context.Context, tx *DB, parts []part) (bool, error) {
	return deleteInTurn(ctx, tx, parts, " WITH (UPDLOCK)", "")
}
