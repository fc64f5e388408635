package sqldb

import (
	"context"
	"database/sql"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sqlconn"
)

// sqlServerRelation finds a relation. The user's default schema is inherited, and so must
// not choose among relations of one name, except for the usual choice of the one in dbo.
const sqlServerRelation = `SELECT o.object_id, SCHEMA_NAME(o.schema_id), o.name, RTRIM(o.type),
		COALESCE(OBJECTPROPERTY(o.object_id, 'TableTemporalType'), 0),
		CASE WHEN SCHEMA_NAME(o.schema_id) <> 'dbo' AND EXISTS (SELECT 1 FROM sys.objects other
			WHERE other.name = o.name AND other.object_id <> o.object_id AND other.type IN ('U', 'V')) THEN 1 ELSE 0 END,
		CASE WHEN EXISTS (SELECT 1 FROM sys.all_columns WHERE object_id = OBJECT_ID('sys.tables') AND name = 'ledger_type') THEN 1 ELSE 0 END
	FROM sys.objects o WHERE o.object_id = OBJECT_ID(?) AND o.type IN ('U', 'V')`

func (s sqlServer) describe(ctx context.Context, db *DB, name tableName) (*table, error) {
	const systemVersioned = 2
	type relation struct {
		object, temporalType        int64
		id                          tableName
		kind                        string
		chosenByDefault, hasLedgers bool
	}
	found, err := sqlconn.Query(ctx, db.conn, func(rows *sql.Rows) (r relation, err error) {
		return r, rows.Scan(&r.object, &r.id.schema, &r.id.table, &r.kind, &r.temporalType, &r.chosenByDefault, &r.hasLedgers)
	}, sqlServerRelation, name.quoted(s))
	if err != nil || len(found) == 0 {
		return nil, err
	}
	r := found[0]
	if r.chosenByDefault && name.schema == "" {
		return nil, databaseFault(AmbiguousTable, "")
	}
	t := &table{id: r.id, quoted: r.id.quoted(s), bases: []tableName{r.id}}
	switch {
	case r.kind == "V":
		t.kind, t.bases = view, nil
		if err := s.lookThrough(ctx, db, t); err != nil {
			return nil, err
		}
	case r.temporalType == systemVersioned:
		t.history = t.quoted + " FOR SYSTEM_TIME ALL"
	case r.hasLedgers:
		if t.history, err = s.ledgerHistory(ctx, db, r.object); err != nil {
			return nil, err
		}
	}
	t.columns, err = sqlconn.Query(ctx, db.conn, s.scanColumn, `SELECT name, COALESCE(TYPE_NAME(system_type_id), ''), max_length, precision - scale,
		COALESCE(collation_name, ''), is_nullable, is_computed FROM sys.columns WHERE object_id = ? ORDER BY column_id`, r.object)
	if err != nil {
		return nil, err
	}
	return t, t.readUniqueKeys(ctx, db, `SELECT i.name, i.is_primary_key, COL_NAME(c.object_id, c.column_id), '' FROM sys.indexes i
		JOIN sys.index_columns c ON c.object_id = i.object_id AND c.index_id = i.index_id AND c.key_ordinal > 0
		WHERE i.object_id = ? AND i.is_unique = 1 AND i.has_filter = 0 AND i.is_disabled = 0 ORDER BY i.index_id, c.key_ordinal`, r.object)
}

// ledgerHistory returns the table in which an updatable ledger table keeps its old rows for
// good, or "" for any other table. Only SQL Server 2022 and Azure SQL can run its query.
func (s sqlServer) ledgerHistory(ctx context.Context, db *DB, object int64) (string, error) {
	const updatableLedger = 2
	histories, err := readPlaces(ctx, db, `SELECT COALESCE(OBJECT_SCHEMA_NAME(history_table_id), ''), COALESCE(OBJECT_NAME(history_table_id), ''), ''
		FROM sys.tables WHERE object_id = ? AND ledger_type = ?`, object, updatableLedger)
	switch {
	case err != nil || len(histories) == 0:
		return "", err
	case histories[0].table.table == "":
		return "", databaseFault(fault.Denied, "LedgerHistory")
	}
	return histories[0].table.quoted(s), nil
}

func (s sqlServer) scanColumn(rows *sql.Rows) (c column, err error) {
	var bytes, digits int
	err = rows.Scan(&c.name, &c.typeName, &bytes, &digits, &c.collation, &c.nullable, &c.generated)
	c.quoted, c.size = s.quote(c.name), digits
	c.kind = kindOf(c.typeName, "char nchar varchar nvarchar", "tinyint smallint int bigint decimal numeric", "uniqueidentifier")
	c.bits, c.unsigned = map[string]uint{"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}[c.typeName], c.typeName == "tinyint"
	// The length of varchar(max) is -1.
	if c.declaredAs("char", "varchar") {
		c.size, c.charset = max(bytes, 0), c.collation
	} else if c.kind == textKind {
		c.size = max(bytes, 0) / 2
	}
	return c, err
}

func (sqlServer) foreignKeys(ctx context.Context, db *DB, _ []string) ([]foreignKey, error) {
	return readForeignKeys(ctx, db, `SELECT k.name, OBJECT_SCHEMA_NAME(k.parent_object_id), OBJECT_NAME(k.parent_object_id),
			COALESCE(COL_NAME(c.parent_object_id, c.parent_column_id), ''),
			COALESCE(OBJECT_SCHEMA_NAME(k.referenced_object_id), ''), COALESCE(OBJECT_NAME(k.referenced_object_id), ''),
			COALESCE(COL_NAME(c.referenced_object_id, c.referenced_column_id), ''), k.delete_referential_action_desc
		FROM sys.foreign_keys k JOIN sys.foreign_key_columns c ON c.constraint_object_id = k.object_id
		WHERE k.is_disabled = 0 ORDER BY k.object_id, c.constraint_column_id`)
}

func (sqlServer) allColumns(ctx context.Context, db *DB, _ []string) ([]Place, error) {
	return readPlaces(ctx, db, `SELECT SCHEMA_NAME(t.schema_id), t.name, c.name FROM sys.tables t JOIN sys.columns c ON c.object_id = t.object_id
		WHERE t.is_ms_shipped = 0 AND NOT EXISTS (SELECT 1 FROM sys.tables live WHERE live.history_table_id = t.object_id) ORDER BY 1, 2, c.column_id`)
}

func (sqlServer) listsAllKeys() bool { return false }
