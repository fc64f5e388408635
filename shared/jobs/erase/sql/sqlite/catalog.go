package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strings"

	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/schema"
	"sexton/shared/jobs/erase/sql/stmt"
)

// uniqueKeysQuery starts with a primary key that is the rowid, which has no index.
const uniqueKeysQuery = `SELECT name, is_primary, column_name, coll FROM (
		SELECT '' AS name, 1 AS is_primary, name AS column_name, '' AS coll, 0 AS position FROM pragma_table_xinfo(?)
		WHERE pk > 0 AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?) WHERE origin = 'pk')
		UNION ALL
		SELECT i.name, i.origin = 'pk', COALESCE(c.name, ''), c.coll, c.seqno FROM pragma_index_list(?) i, pragma_index_xinfo(i.name) c
		WHERE i."unique" AND NOT i.partial AND c.key)
	ORDER BY name, position`

func (s dialect) Describe(ctx context.Context, db *engine.DB, name schema.TableName) (*schema.Table, error) {
	t := &schema.Table{Quoted: name.Quoted(s)}
	var isView, withoutRowID bool
	var err error
	t.Columns, err = engine.Query(ctx, db, func(rows *sql.Rows) (c schema.Column, err error) {
		err = rows.Scan(&t.ID.Table, &isView, &withoutRowID, &c.Name, &c.TypeName, &c.Nullable, &c.Generated)
		c.Quoted, c.TypeName = s.Quote(c.Name), schema.BaseType(c.TypeName)
		c.Kind = kindOf(c.TypeName)
		if c.DeclaredAs(numberTypes...) {
			c.Intended = schema.IntegerKind
		} else if c.DeclaredAs(guidTypes...) {
			c.Intended = schema.GUIDKind
		}
		return c, err
	}, `SELECT t.name, t.type = 'view', t.wr, c.name, c.type, NOT c."notnull", c.hidden > 1
		FROM pragma_table_list(?) t, pragma_table_xinfo(t.name, t.schema) c WHERE t.schema = ? COLLATE NOCASE`, name.Table, cmp.Or(name.Schema, "main"))
	if err != nil || len(t.Columns) == 0 {
		return nil, err
	}
	if isView {
		t.Kind = schema.View
		return t, nil
	}
	t.Bases = []schema.TableName{t.ID}
	if err := engine.ReadUniqueKeys(ctx, t, db, uniqueKeysQuery, t.ID.Table, t.ID.Table, t.ID.Table); err != nil || withoutRowID {
		return t, err
	}
	// A user's column can hide any of the rowid's three names.
	for _, rowID := range []string{"_rowid_", "rowid", "oid"} {
		if !slices.ContainsFunc(t.Columns, func(c schema.Column) bool { return strings.EqualFold(c.Name, rowID) }) {
			t.Key = []schema.Column{{Quoted: rowID}}
			break
		}
	}
	return t, nil
}

// KindOf follows SQLite's affinity rules, which look for substrings in the declared type.
func kindOf(typeName string) schema.Kind {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(typeName, part) })
	}
	switch {
	case has("int"):
		return schema.LooseIntegerKind
	case typeName == "", has("char", "clob", "text"):
		return schema.TextKind
	case has("blob", "binary", "real", "float", "double"):
		return schema.UnsupportedKind
	default:
		// Any other name, such as NUMERIC or STRING, also stores "007" as 7.
		return schema.LooseIntegerKind
	}
}

// SQLite stores any text in a column of these types, but its author meant it for numbers or GUIDs.
var (
	numberTypes = strings.Split("int,integer,tinyint,smallint,mediumint,bigint,unsigned big int,int2,int4,int8,serial,bigserial,numeric,decimal,number,bool,boolean", ",")
	guidTypes   = []string{"uuid", "guid", "uniqueidentifier"}
)

// CheckIDColumn fails if the column holds a binary value. SQLite allows one in a
// column of any type, and no text id would match it. Binary values sort last, so
// an index finds them at once.
func (dialect) CheckIDColumn(ctx context.Context, db *engine.DB, t *schema.Table, c schema.Column) error {
	found, err := engine.Session{DB: db}.Exists(ctx, t.Quoted, func(row string) stmt.SQL { return stmt.New(c.Of(row) + " >= x''") })
	if found {
		return schema.Fault(schema.UnsupportedColumn, "blob")
	}
	return err
}

// ForeignKeys makes up a name for each key, since SQLite tells none.
func (dialect) ForeignKeys(ctx context.Context, db *engine.DB, _ []string) ([]schema.ForeignKey, error) {
	keys, err := engine.ReadForeignKeys(ctx, db, `SELECT k.id, '', f.name, k."from", '', t.name,
			COALESCE(k."to", (SELECT name FROM pragma_table_xinfo(t.name) WHERE pk = k.seq + 1), ''), k.on_delete
		FROM sqlite_schema f, pragma_foreign_key_list(f.name) k JOIN sqlite_schema t ON t.name = k."table" COLLATE NOCASE AND t.type = 'table'
		WHERE f.type = 'table' ORDER BY f.name, k.id, k.seq`)
	for i, key := range keys {
		keys[i].Name = key.From.Table + "(" + strings.Join(key.FromColumns, ", ") + ")"
	}
	return keys, err
}

func (dialect) AllColumns(ctx context.Context, db *engine.DB, _ []string) ([]schema.Place, error) {
	return engine.ReadPlaces(ctx, db, `SELECT '', t.name, c.name FROM pragma_table_list t, pragma_table_xinfo(t.name) c
		WHERE t.schema = 'main' AND t.type = 'table' ORDER BY t.name, c.cid`)
}

func (dialect) UnusualIndexes(ctx context.Context, db *engine.DB, t *schema.Table) ([]string, error) {
	return engine.Query(ctx, db, engine.ScanText, `SELECT substr(s.sql, instr(s.sql, '(')) FROM pragma_index_list(?) i
		JOIN sqlite_schema s ON s.name = i.name WHERE i."unique" AND s.sql IS NOT NULL`, t.ID.Table)
}
