package sqldb

import (
	"context"
	"database/sql"
	"regexp"
	"strings"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sqlconn"
)

// describe uses SHOW COLUMNS, which finds a table by the same rules as a DELETE.
func (m mySQL) describe(ctx context.Context, db *DB, name tableName) (*table, error) {
	columns, err := sqlconn.Query(ctx, db.conn, m.scanColumn, "SHOW FULL COLUMNS FROM "+name.quoted(m))
	if fault.Is(err, fault.NotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	found, err := sqlconn.Query(ctx, db.conn, func(rows *sql.Rows) (*table, error) {
		t := &table{quoted: name.quoted(m), columns: columns}
		var tableType string
		err := rows.Scan(&t.id.schema, &t.id.table, &tableType)
		if tableType == "VIEW" {
			t.kind = view
		} else {
			t.bases = []tableName{t.id}
		}
		if tableType == "SYSTEM VERSIONED" {
			t.history = t.quoted + " FOR SYSTEM_TIME ALL"
		}
		return t, err
	}, "SELECT "+mysqlName("table_schema")+", "+mysqlName("table_name")+`, table_type FROM information_schema.tables
		WHERE table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND table_name = ?`, name.schema, name.table)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	t := found[0]
	if t.kind == view {
		return t, m.lookThrough(ctx, db, t)
	}
	// The key of a table with history ends in a column for the time, which is often hidden.
	return t, t.readUniqueKeys(ctx, db, `SELECT index_name, index_name = 'PRIMARY', COALESCE(column_name, ''), '' FROM information_schema.statistics
		WHERE table_schema = ? AND table_name = ? AND non_unique = 0 AND NOT (column_name <=> ?) ORDER BY index_name, seq_in_index`,
		t.id.schema, t.id.table, t.rowEnd())
}

// rowEnd names the column in which a table with history notes the end of a row's life.
func (t *table) rowEnd() string {
	for _, c := range t.columns {
		if strings.Contains(c.declared, "ROW END") {
			return c.name
		}
	}
	if t.history != "" {
		return "row_end"
	}
	return ""
}

// mysqlName folds a name of the catalog on a server that ignores its case, as Azure's do.
func mysqlName(expression string) string {
	return "IF(@@lower_case_table_names = 0, " + expression + ", LOWER(" + expression + "))"
}

func (m mySQL) scanColumn(rows *sql.Rows) (c column, err error) {
	var unused sql.RawBytes
	var collation sql.NullString
	var declared, nullable, extra string
	err = rows.Scan(&c.name, &declared, &collation, &nullable, &unused, &unused, &extra, &unused, &unused)
	c.quoted, c.typeName, c.declared, c.size = m.quote(c.name), baseType(declared), declared+" "+extra, sizeOf(declared)
	c.kind = kindOf(c.typeName, "char varchar tinytext text mediumtext longtext", "tinyint smallint mediumint int bigint decimal", "uuid")
	c.bits = map[string]uint{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}[c.typeName]
	c.unsigned, c.nullable, c.generated = strings.Contains(declared, "unsigned"), nullable == "YES", strings.Contains(extra, " GENERATED")
	c.collation = collation.String
	if charset, _, _ := strings.Cut(c.collation, "_"); charset != "utf8mb4" {
		c.charset = charset
	}
	return c, err
}

// inSchemas keeps a query of the catalog from opening every table of the server.
func (mySQL) inSchemas(ctx context.Context, db *DB, schemas []string) ([]string, error) {
	args := []any{""}
	for _, schema := range schemas {
		args = append(args, schema)
	}
	return sqlconn.Query(ctx, db.conn, func(rows *sql.Rows) (name string, err error) { return name, rows.Scan(&name) },
		"SELECT schema_name FROM information_schema.schemata WHERE schema_name = DATABASE() OR "+inList("schema_name", args).text, args...)
}

func (m mySQL) foreignKeys(ctx context.Context, db *DB, schemas []string) (all []foreignKey, err error) {
	if schemas, err = m.inSchemas(ctx, db, schemas); err != nil {
		return nil, err
	}
	for _, schema := range schemas {
		keys, err := readForeignKeys(ctx, db, "SELECT k.constraint_name, "+mysqlName("k.table_schema")+", "+mysqlName("k.table_name")+", k.column_name, "+
			mysqlName("k.referenced_table_schema")+", "+mysqlName("k.referenced_table_name")+`, k.referenced_column_name, COALESCE(r.delete_rule, '')
			FROM information_schema.key_column_usage k
			LEFT JOIN (SELECT DISTINCT table_name, constraint_name, delete_rule FROM information_schema.referential_constraints WHERE constraint_schema = ?) r
				ON r.table_name = k.table_name AND r.constraint_name = k.constraint_name
			WHERE k.table_schema = ? AND k.referenced_table_name IS NOT NULL ORDER BY k.table_name, k.constraint_name, k.ordinal_position`, schema, schema)
		if err != nil {
			return nil, err
		}
		all = append(all, keys...)
	}
	for i, key := range all {
		if key.onDelete == cascades {
			if all[i].onDelete, err = m.declaredRule(ctx, db, key); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// declaredRule checks a key that is taken to cascade against its table's definition,
// because MariaDB's catalog hides the rule from a user who may only read the table.
func (m mySQL) declaredRule(ctx context.Context, db *DB, key foreignKey) (onDelete, error) {
	definitions, err := sqlconn.Query(ctx, db.conn, func(rows *sql.Rows) (text string, err error) {
		return text, rows.Scan(new(string), &text)
	}, "SHOW CREATE TABLE "+key.from.quoted(m))
	if fault.Is(err, fault.Denied) || fault.Is(err, fault.NotFound) {
		return cascades, nil
	}
	line := regexp.MustCompile(`(?m)^  CONSTRAINT ` + regexp.QuoteMeta(m.quote(key.name)) + ` FOREIGN KEY .*\)( ON DELETE (CASCADE|SET NULL|SET DEFAULT))?[A-Z ,]*$`)
	match := line.FindStringSubmatch(strings.Join(definitions, ""))
	switch {
	case match == nil:
		return cascades, err
	case match[2] == "":
		return restricts, nil
	default:
		return parseOnDelete(match[2]), nil
	}
}

func (m mySQL) allColumns(ctx context.Context, db *DB, schemas []string) (all []Place, err error) {
	if schemas, err = m.inSchemas(ctx, db, schemas); err != nil {
		return nil, err
	}
	for _, schema := range schemas {
		places, err := readPlaces(ctx, db, "SELECT "+mysqlName("table_schema")+", "+mysqlName("table_name")+`, column_name FROM information_schema.columns
			WHERE table_schema = ? AND table_name IN (SELECT table_name FROM information_schema.tables WHERE table_schema = ? AND table_type <> 'VIEW')
			ORDER BY table_name, ordinal_position`, schema, schema)
		if err != nil {
			return nil, err
		}
		all = append(all, places...)
	}
	return all, nil
}

func (mySQL) listsAllKeys() bool { return false }
