package sqldb

import (
	"context"
	"database/sql"
	"regexp"
	"slices"

	"sexton/shared/jobs/erase/sqlconn"
)

var (
	indexCondition = regexp.MustCompile(`(?is)\)\s*(?:INCLUDE \(.*\) )?(?:NULLS NOT DISTINCT )?WHERE\b`)
	mysqlIndex     = regexp.MustCompile("(?m)^  UNIQUE KEY `[^`]*` (.*)$")
)

// checkUnusualIndexes refuses a set that would give two rows one value in a unique index with an expression
// or a condition. It passes one that makes a part of the key null, or could take the rows out of the index.
func (db *DB) checkUnusualIndexes(ctx context.Context, n *node) error {
	if len(n.newValues) == 0 || n.table.kind != plainTable {
		return nil
	}
	indexes, err := db.dialect.unusualIndexes(ctx, db, n.table)
	for _, index := range indexes {
		key, condition := index, ""
		if at := indexCondition.FindStringIndex(index); at != nil {
			key, condition = index[:at[0]], index[at[1]:]
		}
		inKey := func(v constant) bool { return mentions(key, v.column.name) }
		inCondition := func(v constant) bool { return mentions(condition, v.column.name) }
		escapes := func(v constant) bool { return inKey(v) && v.Null || !inKey(v) && inCondition(v) }
		if i := slices.IndexFunc(n.newValues, inKey); i >= 0 && !slices.ContainsFunc(n.newValues, escapes) && !slices.ContainsFunc(n.conditions, inCondition) {
			return namedFault(BadValue, "Unique", n.newValues[i].Column)
		}
	}
	return err
}

func scanText(rows *sql.Rows) (text string, err error) { return text, rows.Scan(&text) }

func (postgres) unusualIndexes(ctx context.Context, db *DB, t *table) ([]string, error) {
	return sqlconn.Query(ctx, db.conn, scanText, `SELECT substring(pg_get_indexdef(indexrelid) FROM '\(.*') FROM pg_catalog.pg_index
		WHERE indrelid = to_regclass(?) AND indisunique AND (indexprs IS NOT NULL OR indpred IS NOT NULL)`, t.quoted)
}

func (sqLite) unusualIndexes(ctx context.Context, db *DB, t *table) ([]string, error) {
	return sqlconn.Query(ctx, db.conn, scanText, `SELECT substr(s.sql, instr(s.sql, '(')) FROM pragma_index_list(?) i
		JOIN sqlite_schema s ON s.name = i.name WHERE i."unique" AND s.sql IS NOT NULL`, t.id.table)
}

// unusualIndexes reads the table's definition, and only if the catalog has an index part without a column.
func (mySQL) unusualIndexes(ctx context.Context, db *DB, t *table) (indexes []string, err error) {
	expressions, err := db.conn.Int(ctx, `SELECT COUNT(*) FROM information_schema.statistics
		WHERE table_schema = ? AND table_name = ? AND non_unique = 0 AND column_name IS NULL`, t.id.schema, t.id.table)
	if expressions == 0 {
		return nil, err
	}
	definitions, err := sqlconn.Query(ctx, db.conn, func(rows *sql.Rows) (text string, err error) {
		return text, rows.Scan(new(string), &text)
	}, "SHOW CREATE TABLE "+t.quoted)
	for _, definition := range definitions {
		for _, match := range mysqlIndex.FindAllStringSubmatch(definition, -1) {
			indexes = append(indexes, match[1])
		}
	}
	return indexes, err
}

func (sqlServer) unusualIndexes(ctx context.Context, db *DB, t *table) ([]string, error) {
	return sqlconn.Query(ctx, db.conn, scanText, `SELECT CONCAT('(', (SELECT COL_NAME(c.object_id, c.column_id) + ' ' FROM sys.index_columns c
			WHERE c.object_id = i.object_id AND c.index_id = i.index_id AND c.key_ordinal > 0 FOR XML PATH('')), ') WHERE ', i.filter_definition)
		FROM sys.indexes i WHERE i.object_id = OBJECT_ID(?) AND i.is_unique = 1 AND i.has_filter = 1 AND i.is_disabled = 0`, t.quoted)
}
