package sqldb

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sqlconn"
)

// catalog is how an engine describes its schema.
type catalog interface {
	// describe returns nil for a table that does not exist.
	describe(ctx context.Context, db *DB, name tableName) (*table, error)
	// foreignKeys lists at least the keys that are declared in those schemas and the default one.
	foreignKeys(ctx context.Context, db *DB, schemas []string) ([]foreignKey, error)
	// allColumns lists the columns of the tables, and of no view, in at least those schemas.
	allColumns(ctx context.Context, db *DB, schemas []string) ([]Place, error)
	// unusualIndexes lists a table's unique indexes that have an expression or a condition, as "(KEY) WHERE CONDITION".
	unusualIndexes(ctx context.Context, db *DB, t *table) ([]string, error)
	// listsAllKeys reports whether foreignKeys also knows the tables that the user has no right to.
	listsAllKeys() bool
}

type relationKind int

const (
	plainTable relationKind = iota
	view
	// foreignTable is PostgreSQL's table on another server.
	foreignTable
	// snapshot is a materialized view, which shows the past.
	snapshot
)

// table is a table or view as the catalog describes it.
type table struct {
	// id is its name in the catalog, with the schema.
	id      tableName
	quoted  string
	kind    relationKind
	columns []column
	// unique lists the sets of columns that no two rows share. The primary key is also in primary.
	unique  [][]column
	primary []column
	// key tells one row from another. It is empty if nothing does.
	key []column
	// bases are the tables that hold its rows, or that a view reads. It is empty for a view whose tables are not known.
	bases []tableName
	// history is what to select from to find the rows that were deleted or overwritten, if they are kept.
	history string
	// filters may hide rows from Sexton's user.
	filters []rowFilter
	// alone is set for PostgreSQL's table without partitions or heirs.
	alone bool
	// opaque is set for a view whose definition, or a part of it, Sexton's user cannot read.
	opaque bool
}

// column finds a column. Its name may differ in case, as long as only one column matches.
func (t *table) column(name string) (column, error) {
	var matches []column
	for _, c := range t.columns {
		if c.name == name {
			return c, nil
		}
		if strings.EqualFold(c.name, name) {
			matches = append(matches, c)
		}
	}
	if len(matches) != 1 {
		return column{}, databaseFault(fault.NotFound, NoColumn)
	}
	return matches[0], nil
}

// columnsNamed is [table.column] for each name.
func (t *table) columnsNamed(names []string) (columns []column, err error) {
	columns = make([]column, len(names))
	for i, name := range names {
		if columns[i], err = t.column(name); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

// uniqueAlone returns the column as the index that makes it unique compares it.
func (t *table) uniqueAlone(c column) (column, bool) {
	for _, key := range t.unique {
		if len(key) == 1 && key[0].name == c.name {
			return key[0], true
		}
	}
	return column{}, false
}

func (t *table) sharesRowsWith(other *table) bool {
	return t.id == other.id || slices.ContainsFunc(t.bases, func(base tableName) bool { return slices.Contains(other.bases, base) })
}

// readUniqueKeys runs a query for the columns of unique indexes, in order. Each row has the index's
// name, whether it is the primary key, the column's name, and the index's own collation or "".
// The table's key becomes the primary key, or else one without nulls.
func (t *table) readUniqueKeys(ctx context.Context, db *DB, query string, args ...any) error {
	type part struct {
		index, column, collation string
		primary                  bool
	}
	parts, err := sqlconn.Query(ctx, db.conn, func(rows *sql.Rows) (p part, err error) {
		return p, rows.Scan(&p.index, &p.primary, &p.column, &p.collation)
	}, query, args...)
	var key []column
	usable := true
	for i, p := range parts {
		// An expression has no column.
		c, missing := t.column(p.column)
		if p.collation != "" {
			c.collation = p.collation
		}
		key, usable = append(key, c), usable && missing == nil
		if i+1 < len(parts) && parts[i+1].index == p.index {
			continue
		}
		if usable {
			t.unique = append(t.unique, key)
			if p.primary {
				t.primary, t.key = key, key
			} else if t.key == nil && !slices.ContainsFunc(key, func(c column) bool { return c.nullable }) {
				t.key = key
			}
		}
		key, usable = nil, true
	}
	return err
}

// onDelete is what a foreign key does to the rows that refer to a deleted one.
type onDelete int

const (
	restricts onDelete = iota
	cascades
	// overwrites is SET NULL or SET DEFAULT.
	overwrites
)

type foreignKey struct {
	name                   string
	from, to               tableName
	fromColumns, toColumns []string
	onDelete               onDelete
}

// readForeignKeys runs a query for the columns of foreign keys, in order. Each row has the key's name, the
// schema, table and column that refer, the three that are referred to, and the rule in SQL's words.
func readForeignKeys(ctx context.Context, db *DB, query string, args ...any) ([]foreignKey, error) {
	parts, err := sqlconn.Query(ctx, db.conn, func(rows *sql.Rows) (foreignKey, error) {
		k := foreignKey{fromColumns: make([]string, 1), toColumns: make([]string, 1)}
		var rule string
		err := rows.Scan(&k.name, &k.from.schema, &k.from.table, &k.fromColumns[0], &k.to.schema, &k.to.table, &k.toColumns[0], &rule)
		k.onDelete = parseOnDelete(rule)
		return k, err
	}, query, args...)
	var keys []foreignKey
	for _, part := range parts {
		if last := len(keys) - 1; last >= 0 && keys[last].name == part.name && keys[last].from == part.from {
			keys[last].fromColumns = append(keys[last].fromColumns, part.fromColumns...)
			keys[last].toColumns = append(keys[last].toColumns, part.toColumns...)
		} else {
			keys = append(keys, part)
		}
	}
	return keys, err
}

// parseOnDelete takes a rule that it does not know for the most harmful one.
func parseOnDelete(rule string) onDelete {
	switch strings.ReplaceAll(rule, "_", " ") {
	case "NO ACTION", "RESTRICT":
		return restricts
	case "SET NULL", "SET DEFAULT":
		return overwrites
	default:
		return cascades
	}
}

// readPlaces runs a query for a schema, a table and a column.
func readPlaces(ctx context.Context, db *DB, query string, args ...any) ([]Place, error) {
	return sqlconn.Query(ctx, db.conn, func(rows *sql.Rows) (p Place, err error) {
		return p, rows.Scan(&p.table.schema, &p.table.table, &p.column)
	}, query, args...)
}

// findTable is [catalog.describe] with an error for a table that does not exist.
func (db *DB) findTable(ctx context.Context, name tableName) (*table, error) {
	t, err := db.dialect.describe(ctx, db, name)
	if err == nil && t == nil {
		err = databaseFault(fault.NotFound, NoTable)
	}
	return t, err
}

// findIDColumn finds a column that holds tenant ids.
func (db *DB) findIDColumn(ctx context.Context, t *table, name string) (column, error) {
	c, err := t.column(name)
	if err != nil {
		return c, err
	}
	if c.kind == unsupportedKind {
		return c, databaseFault(UnsupportedColumn, fault.Code(c.typeName))
	}
	if lite, ok := db.dialect.(sqLite); ok {
		err = lite.refuseBlobs(ctx, db, t, c)
	}
	return c, err
}
