package sqlserver

import (
	"context"
	"database/sql"
	"regexp"
	"slices"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/schema"
)

// relationQuery finds a relation. The user's default schema is inherited, and so must
// not choose among relations of one name, except for the usual choice of the one in dbo.
const relationQuery = `SELECT o.object_id, SCHEMA_NAME(o.schema_id), o.name, RTRIM(o.type),
		COALESCE(OBJECTPROPERTY(o.object_id, 'TableTemporalType'), 0),
		CASE WHEN SCHEMA_NAME(o.schema_id) <> 'dbo' AND EXISTS (SELECT 1 FROM sys.objects other
			WHERE other.name = o.name AND other.object_id <> o.object_id AND other.type IN ('U', 'V')) THEN 1 ELSE 0 END,
		CASE WHEN EXISTS (SELECT 1 FROM sys.all_columns WHERE object_id = OBJECT_ID('sys.tables') AND name = 'ledger_type') THEN 1 ELSE 0 END
	FROM sys.objects o WHERE o.object_id = OBJECT_ID(?) AND o.type IN ('U', 'V')`

func (s dialect) Describe(ctx context.Context, db *engine.DB, name schema.TableName) (*schema.Table, error) {
	const systemVersioned = 2
	type relation struct {
		object, temporalType        int64
		id                          schema.TableName
		kind                        string
		chosenByDefault, hasLedgers bool
	}
	found, err := engine.Query(ctx, db, func(rows *sql.Rows) (r relation, err error) {
		return r, rows.Scan(&r.object, &r.id.Schema, &r.id.Table, &r.kind, &r.temporalType, &r.chosenByDefault, &r.hasLedgers)
	}, relationQuery, name.Quoted(s))
	if err != nil || len(found) == 0 {
		return nil, err
	}
	r := found[0]
	if r.chosenByDefault && name.Schema == "" {
		return nil, schema.Fault(schema.AmbiguousTable, "")
	}
	t := &schema.Table{ID: r.id, Quoted: r.id.Quoted(s), Bases: []schema.TableName{r.id}}
	switch {
	case r.kind == "V":
		t.Kind, t.Bases = schema.View, nil
		if err := s.lookThrough(ctx, db, t); err != nil {
			return nil, err
		}
	case r.temporalType == systemVersioned:
		t.History = t.Quoted + " FOR SYSTEM_TIME ALL"
	case r.hasLedgers:
		if t.History, err = s.ledgerHistory(ctx, db, r.object); err != nil {
			return nil, err
		}
	}
	t.Columns, err = engine.Query(ctx, db, s.scanColumn, `SELECT name, COALESCE(TYPE_NAME(system_type_id), ''), max_length, precision - scale,
		COALESCE(collation_name, ''), is_nullable, is_computed FROM sys.columns WHERE object_id = ? ORDER BY column_id`, r.object)
	if err != nil {
		return nil, err
	}
	return t, engine.ReadUniqueKeys(ctx, t, db, `SELECT i.name, i.is_primary_key, COL_NAME(c.object_id, c.column_id), '' FROM sys.indexes i
		JOIN sys.index_columns c ON c.object_id = i.object_id AND c.index_id = i.index_id AND c.key_ordinal > 0
		WHERE i.object_id = ? AND i.is_unique = 1 AND i.has_filter = 0 AND i.is_disabled = 0 ORDER BY i.index_id, c.key_ordinal`, r.object)
}

// ledgerHistory returns the table in which an updatable ledger table keeps its old rows for
// good, or "" for any other table. Only SQL Server 2022 and Azure SQL can run its query.
func (s dialect) ledgerHistory(ctx context.Context, db *engine.DB, object int64) (string, error) {
	const updatableLedger = 2
	histories, err := engine.ReadPlaces(ctx, db, `SELECT COALESCE(OBJECT_SCHEMA_NAME(history_table_id), ''), COALESCE(OBJECT_NAME(history_table_id), ''), ''
		FROM sys.tables WHERE object_id = ? AND ledger_type = ?`, object, updatableLedger)
	switch {
	case err != nil || len(histories) == 0:
		return "", err
	case histories[0].Table.Table == "":
		return "", schema.Fault(fault.Denied, "LedgerHistory")
	}
	return histories[0].Table.Quoted(s), nil
}

func (s dialect) scanColumn(rows *sql.Rows) (c schema.Column, err error) {
	var bytes, digits int
	err = rows.Scan(&c.Name, &c.TypeName, &bytes, &digits, &c.Collation, &c.Nullable, &c.Generated)
	c.Quoted, c.Size = s.Quote(c.Name), digits
	c.Kind = schema.KindOf(c.TypeName, "char nchar varchar nvarchar", "tinyint smallint int bigint decimal numeric", "uniqueidentifier")
	c.Bits, c.Unsigned = map[string]uint{"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}[c.TypeName], c.TypeName == "tinyint"
	// The length of varchar(max) is -1.
	if c.DeclaredAs("char", "varchar") {
		c.Size, c.Charset = max(bytes, 0), c.Collation
	} else if c.Kind == schema.TextKind {
		c.Size = max(bytes, 0) / 2
	}
	return c, err
}

func (dialect) ForeignKeys(ctx context.Context, db *engine.DB, _ []string) ([]schema.ForeignKey, error) {
	return engine.ReadForeignKeys(ctx, db, `SELECT k.name, OBJECT_SCHEMA_NAME(k.parent_object_id), OBJECT_NAME(k.parent_object_id),
			COALESCE(COL_NAME(c.parent_object_id, c.parent_column_id), ''),
			COALESCE(OBJECT_SCHEMA_NAME(k.referenced_object_id), ''), COALESCE(OBJECT_NAME(k.referenced_object_id), ''),
			COALESCE(COL_NAME(c.referenced_object_id, c.referenced_column_id), ''), k.delete_referential_action_desc
		FROM sys.foreign_keys k JOIN sys.foreign_key_columns c ON c.constraint_object_id = k.object_id
		WHERE k.is_disabled = 0 ORDER BY k.object_id, c.constraint_column_id`)
}

func (dialect) AllColumns(ctx context.Context, db *engine.DB, _ []string) ([]schema.Place, error) {
	return engine.ReadPlaces(ctx, db, `SELECT SCHEMA_NAME(t.schema_id), t.name, c.name FROM sys.tables t JOIN sys.columns c ON c.object_id = t.object_id
		WHERE t.is_ms_shipped = 0 AND NOT EXISTS (SELECT 1 FROM sys.tables live WHERE live.history_table_id = t.object_id) ORDER BY 1, 2, c.column_id`)
}

func (dialect) UnusualIndexes(ctx context.Context, db *engine.DB, t *schema.Table) ([]string, error) {
	return engine.Query(ctx, db, engine.ScanText, `SELECT CONCAT('(', (SELECT COL_NAME(c.object_id, c.column_id) + ' ' FROM sys.index_columns c
			WHERE c.object_id = i.object_id AND c.index_id = i.index_id AND c.key_ordinal > 0 FOR XML PATH('')), ') WHERE ', i.filter_definition)
		FROM sys.indexes i WHERE i.object_id = OBJECT_ID(?) AND i.is_unique = 1 AND i.has_filter = 1 AND i.is_disabled = 0`, t.Quoted)
}

// sessionRead finds, in a view's definition, what could show Sexton other rows than the application.
var sessionRead = regexp.MustCompile(`(?i)\.\s*(\w+|\[[^\]]+\]|"[^"]+")\s*\(|@@spid|(^|[^\w\["])(current_user|session_user|system_user|user)($|[^\w\]"])|` +
	`\b(session_context|context_info|s?user_s?(name|id)|original_login|is_\w*member|database_principal_id|has_perms_by_name|app_name|host_name)\s*\(`)

// viewBody skips a definition's head, whose list of columns would pass for a call.
var viewBody = regexp.MustCompile(`(?is)\bAS\b.*`)

// lookThrough checks the definitions of a view and of the views that it names. The view
// stays opaque, because the catalog does not even list an object that the user has no right to.
func (dialect) lookThrough(ctx context.Context, db *engine.DB, t *schema.Table) error {
	t.Opaque = true
	all, err := engine.Query(ctx, db, engine.ScanRelation, `SELECT SCHEMA_NAME(schema_id), name, CASE type WHEN 'V' THEN 1 ELSE 0 END,
		COALESCE(OBJECT_DEFINITION(object_id), '') FROM sys.objects WHERE type IN ('V', 'IF', 'TF')`)
	read := slices.DeleteFunc(slices.Clone(all), func(s engine.Relation) bool { return s.ID != t.ID })
	for i := 0; i < len(read); i++ {
		body := viewBody.FindString(read[i].Definition)
		if !read[i].IsView || sessionRead.MatchString(body) {
			t.Filters = append(t.Filters, schema.RowFilter{})
		}
		for _, s := range all {
			if !slices.Contains(read, s) && engine.Mentions(body, s.ID.Table) {
				read = append(read, s)
			}
		}
	}
	return err
}
