package sqldb

import (
	"context"
	"slices"
	"strings"
)

// dialect is the SQL that differs between the engines.
type dialect interface {
	// now is the database's clock, and later is that plus ? milliseconds.
	now() string
	later() string
	// millis turns a time into whole milliseconds since 1970.
	millis(time string) string
	// limit is the clause that limits the rows. It must follow an ORDER BY.
	limit(rows int) string
	// committedTasks names the task table with any hints that keep a read from
	// waiting for the application's open transactions.
	committedTasks() string
	// insertReturningID runs "INSERT INTO into VALUES values".
	insertReturningID(ctx context.Context, db *DB, into, values string, args ...any) (int64, error)

	quote(name string) string
	catalog
	rowDialect
}

// condition is SQL text and the values of its placeholders.
type condition struct {
	text string
	args []any
}

func where(text string, args ...any) condition {
	return condition{text: text, args: args}
}

func join(operator string, conditions ...condition) condition {
	var joined condition
	texts := make([]string, len(conditions))
	for i, c := range conditions {
		texts[i], joined.args = c.text, append(joined.args, c.args...)
	}
	joined.text = "(" + strings.Join(texts, " "+operator+" ") + ")"
	return joined
}

// concat joins pieces of a statement, and keeps their values in order.
func concat(pieces ...condition) condition {
	var text strings.Builder
	var args []any
	for _, piece := range pieces {
		text.WriteString(piece.text)
		args = append(args, piece.args...)
	}
	return condition{text: text.String(), args: args}
}

func (c condition) within(before, after string) condition {
	return condition{text: before + c.text + after, args: c.args}
}

// allOf and anyOf skip the zero condition, which stands for no condition at all.
func allOf(conditions ...condition) condition { return joinOr("(1 = 1)", "AND", conditions) }
func anyOf(conditions ...condition) condition { return joinOr("(1 = 0)", "OR", conditions) }

func joinOr(empty, operator string, conditions []condition) condition {
	conditions = slices.DeleteFunc(slices.Clone(conditions), func(c condition) bool { return c.text == "" })
	if len(conditions) == 0 {
		return where(empty)
	}
	return join(operator, conditions...)
}

func not(c condition) condition { return c.within("(NOT (", "))") }

// list joins pieces with commas.
func list(pieces []condition) condition {
	var separated []condition
	for _, piece := range pieces {
		separated = append(separated, where(", "), piece)
	}
	return concat(separated[1:]...)
}
