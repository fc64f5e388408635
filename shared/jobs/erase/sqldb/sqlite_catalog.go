package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strings"

	"sexton/shared/jobs/erase/sqlconn"
)

// sqliteUniqueKeys starts with a primary key that is the rowid, which has no index.
const sqliteUniqueKeys = `SELECT name, is_primary, column_name, coll FROM (
		SELECT '' AS name, 1 AS is_primary, name AS column_name, '' AS coll, 0 AS position FROM pragma_table_xinfo(?)
		WHERE pk > 0 AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?) WHERE origin = 'pk')
		UNION ALL
		SELECT i.name, i.origin = 'pk', COALESCE(c.name, ''), c.coll, c.seqno FROM pragma_index_list(?) i, pragma_index_xinfo(i.name) c
		WHERE i."unique" AND NOT i.partial AND c.key)
	ORDER BY name, position`

func (s sqLite) describe(ctx context.Context, db *DB, name tableName) (*table, error) {
	t := &table{quoted: name.quoted(s)}
	var isView, withoutRowID bool
	var err error
	t.columns, err = sqlconn.Query(ctx, db.conn, func(rows *sql.Rows) (c column, err error) {
		err = rows.Scan(&t.id.table, &isView, &withoutRowID, &c.name, &c.typeName, &c.nullable, &c.generated)
		c.quoted, c.typeName = s.quote(c.name), baseType(c.typeName)
		c.kind = sqliteKind(c.typeName)
		return c, err
	}, `SELECT t.name, t.type = 'view', t.wr, c.name, c.type, NOT c."notnull", c.hidden > 1
		FROM pragma_table_list(?) t, pragma_table_xinfo(t.name, t.schema) c WHERE t.schema = ? COLLATE NOCASE`, name.table, cmp.Or(name.schema, "main"))
	if err != nil || len(t.columns) == 0 {
		return nil, err
	}
	if isView {
		t.kind = view
		return t, nil
	}
	t.bases = []tableName{t.id}
	if err := t.readUniqueKeys(ctx, db, sqliteUniqueKeys, t.id.table, t.id.table, t.id.table); err != nil || withoutRowID {
		return t, err
	}
	// A user's column can hide any of the rowid's three names.
	for _, rowID := range []string{"_rowid_", "rowid", "oid"} {
		if !slices.ContainsFunc(t.columns, func(c column) bool { return strings.EqualFold(c.name, rowID) }) {
			t.key = []column{{quoted: rowID}}
			break
		}
	}
	return t, nil
}

// sqliteKind follows SQLite's affinity rules, which look for substrings in the declared type.
func sqliteKind(typeName string) kind {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(typeName, part) })
	}
	switch {
	case has("int"):
		return looseIntegerKind
	case typeName == "", has("char", "clob", "text"):
		return textKind
	case has("blob", "binary", "real", "float", "double"):
		return unsupportedKind
	default:
		// Any other name, such as NUMERIC or STRING, also stores "007" as 7.
		return looseIntegerKind
	}
}

// SQLite stores any text in a column of these types, but its author meant it for numbers or GUIDs.
var (
	sqliteNumbers = strings.Split("int,integer,tinyint,smallint,mediumint,bigint,unsigned big int,int2,int4,int8,serial,bigserial,numeric,decimal,number,bool,boolean", ",")
	sqliteGUIDs   = []string{"uuid", "guid", "uniqueidentifier"}
)

// refuseBlobs fails if the column holds a binary value. SQLite allows one in a
// column of any type, and no text id would match it. Binary values sort last, so
// an index finds them at once.
func (sqLite) refuseBlobs(ctx context.Context, db *DB, t *table, c column) error {
	found, err := session{db: db}.exists(ctx, t.quoted, func(row string) condition { return where(c.of(row) + " >= x''") })
	if found {
		return databaseFault(UnsupportedColumn, "blob")
	}
	return err
}

// foreignKeys makes up a name for each key, since SQLite tells none.
func (sqLite) foreignKeys(ctx context.Context, db *DB, _ []string) ([]foreignKey, error) {
	keys, err := readForeignKeys(ctx, db, `SELECT k.id, '', f.name, k."from", '', t.name,
			COALESCE(k."to", (SELECT name FROM pragma_table_xinfo(t.name) WHERE pk = k.seq + 1), ''), k.on_delete
		FROM sqlite_schema f, pragma_foreign_key_list(f.name) k JOIN sqlite_schema t ON t.name = k."table" COLLATE NOCASE AND t.type = 'table'
		WHERE f.type = 'table' ORDER BY f.name, k.id, k.seq`)
	for i, key := range keys {
		keys[i].name = key.from.table + "(" + strings.Join(key.fromColumns, ", ") + ")"
	}
	return keys, err
}

func (sqLite) allColumns(ctx context.Context, db *DB, _ []string) ([]Place, error) {
	return readPlaces(ctx, db, `SELECT '', t.name, c.name FROM pragma_table_list t, pragma_table_xinfo(t.name) c
		WHERE t.schema = 'main' AND t.type = 'table' ORDER BY t.name, c.cid`)
}

func (sqLite) listsAllKeys() bool { return true }
