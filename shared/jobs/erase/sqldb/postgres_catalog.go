package sqldb

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"sexton/shared/jobs/erase/sqlconn"
)

// postgresRelation finds a relation through the search path. The path is inherited
// unless the URL gave it, and then must not choose among relations of one name,
// except for the usual choice of the one in public.
const postgresRelation = `SELECT c.oid::bigint, n.nspname, c.relname, c.relkind::text, c.relhassubclass AND c.relkind = 'r',
		CASE WHEN n.nspname = 'public' OR NOT EXISTS (SELECT 1 FROM pg_catalog.pg_class o
				WHERE o.relname = c.relname AND o.oid <> c.oid AND o.relkind IN ('r', 'p', 'v', 'm', 'f') AND o.relpersistence <> 't') THEN false
			ELSE (SELECT source NOT IN ('client', 'session') FROM pg_catalog.pg_settings WHERE name = 'search_path') END,
		current_setting('session_replication_role') = 'replica'
	FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
	WHERE c.oid = to_regclass(?) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')`

// postgresColumns follows a domain down to its base type.
const postgresColumns = `WITH RECURSIVE typed (attnum, typid, typmod, required) AS (
		SELECT attnum, atttypid, atttypmod, attnotnull FROM pg_catalog.pg_attribute WHERE attrelid = ?::bigint::oid AND attnum > 0 AND NOT attisdropped
		UNION ALL
		SELECT attnum, typbasetype, typtypmod, required OR typnotnull FROM typed JOIN pg_catalog.pg_type t ON t.oid = typid AND t.typtype = 'd')
	SELECT a.attname, t.typname, t.typnamespace::regnamespace::text, format_type(typid, typmod), NOT required, a.attgenerated <> '',
		COALESCE((SELECT collnamespace::regnamespace::text || '.' || quote_ident(collname) FROM pg_catalog.pg_collation WHERE oid = a.attcollation), ''),
		COALESCE(NULLIF(current_setting('server_encoding'), 'UTF8'), ''),
		EXISTS (SELECT 1 FROM pg_catalog.pg_index WHERE indrelid = a.attrelid AND indkey[0] = a.attnum AND indisvalid AND indpred IS NULL)
	FROM typed JOIN pg_catalog.pg_type t ON t.oid = typid AND t.typtype <> 'd'
	JOIN pg_catalog.pg_attribute a ON a.attrelid = ?::bigint::oid AND a.attnum = typed.attnum ORDER BY a.attnum`

const postgresUniqueKeys = `SELECT i.indexrelid::text, i.indisprimary, COALESCE(a.attname, ''), ''
	FROM pg_catalog.pg_index i CROSS JOIN unnest(i.indkey) WITH ORDINALITY k (attnum, position)
	LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum
	WHERE i.indrelid = ?::bigint::oid AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND k.position <= i.indnkeyatts
	ORDER BY i.indexrelid, k.position`

// describe tries the name as it is written, and then in lower case, which is how
// PostgreSQL stores a name that was created without quotes.
func (p postgres) describe(ctx context.Context, db *DB, name tableName) (*table, error) {
	type relation struct {
		oid                                 int64
		id                                  tableName
		kind                                string
		inherited, chosenByPath, keysAreOff bool
	}
	for _, candidate := range []string{name.quoted(p), strings.ToLower(name.quoted(p))} {
		found, err := sqlconn.Query(ctx, db.conn, func(rows *sql.Rows) (r relation, err error) {
			return r, rows.Scan(&r.oid, &r.id.schema, &r.id.table, &r.kind, &r.inherited, &r.chosenByPath, &r.keysAreOff)
		}, postgresRelation, candidate)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			continue
		}
		r := found[0]
		switch {
		case r.chosenByPath && name.schema == "":
			return nil, databaseFault(AmbiguousTable, "")
		case r.keysAreOff:
			return nil, databaseFault(UnsafeSession, "session_replication_role")
		}
		t := &table{id: r.id, quoted: r.id.quoted(p), kind: map[string]relationKind{"v": view, "f": foreignTable, "m": snapshot}[r.kind]}
		t.alone = r.kind == "r" && !r.inherited
		if t.columns, err = sqlconn.Query(ctx, db.conn, p.scanColumn, postgresColumns, r.oid, r.oid); err != nil {
			return nil, err
		}
		// An index is not unique across the tables that inherit from this one.
		if !r.inherited {
			if err := t.readUniqueKeys(ctx, db, postgresUniqueKeys, r.oid); err != nil {
				return nil, err
			}
		}
		if t.kind == plainTable && t.key == nil {
			t.key = []column{{quoted: "tableoid"}, {quoted: "ctid"}}
		}
		return t, p.lookThrough(ctx, db, t, r.oid)
	}
	return nil, nil
}

func (p postgres) scanColumn(rows *sql.Rows) (c column, err error) {
	var typeSchema string
	err = rows.Scan(&c.name, &c.typeName, &typeSchema, &c.declared, &c.nullable, &c.generated, &c.collation, &c.charset, &c.indexed)
	c.quoted, c.size = p.quote(c.name), sizeOf(c.declared)
	c.kind = kindOf(c.typeName, "text varchar bpchar citext", "int2 int4 int8 numeric", "uuid")
	c.bits = map[string]uint{"int2": 16, "int4": 32, "int8": 64}[c.typeName]
	if c.typeName == "citext" {
		c.operator = "OPERATOR(" + typeSchema + ".=)"
	}
	return c, err
}

// postgresSources lists a relation and all that it reads through views, each with the role
// that reads it: a view's owner, unless the view has security_invoker. A partition
// goes by the name of its root. The last column tells of a view that calls a function which
// could read the session: any but PostgreSQL's own and an extension's immutable ones in C.
const postgresSources = `WITH RECURSIVE me AS (SELECT oid FROM pg_catalog.pg_roles WHERE rolname = current_user),
	used (relation, reader) AS (
		SELECT ?::bigint::oid, oid FROM me
		UNION
		SELECT d.refobjid, CASE WHEN EXISTS (SELECT 1 FROM pg_options_to_table(v.reloptions)
			WHERE CASE WHEN option_name = 'security_invoker' THEN option_value::boolean END) THEN (SELECT oid FROM me) ELSE v.relowner END
		FROM used JOIN pg_catalog.pg_class v ON v.oid = used.relation AND v.relkind = 'v'
		JOIN pg_catalog.pg_rewrite w ON w.ev_class = v.oid AND w.ev_type = '1'
		JOIN pg_catalog.pg_depend d ON d.classid = 'pg_catalog.pg_rewrite'::regclass AND d.objid = w.oid
			AND d.refclassid = 'pg_catalog.pg_class'::regclass AND d.refobjid <> v.oid)
	SELECT c.oid::bigint, reader::bigint, n.nspname, root.relname, c.relkind::text,
		c.relrowsecurity AND NOT (r.rolsuper OR r.rolbypassrls) AND (c.relforcerowsecurity OR NOT pg_has_role(reader, c.relowner, 'USAGE')),
		CASE WHEN c.relkind = 'v' THEN pg_get_viewdef(c.oid) ELSE '' END,
		EXISTS (SELECT 1 FROM pg_catalog.pg_rewrite w
			JOIN pg_catalog.pg_depend d ON d.classid = 'pg_catalog.pg_rewrite'::regclass AND d.objid = w.oid
			LEFT JOIN pg_catalog.pg_operator o ON d.refclassid = 'pg_catalog.pg_operator'::regclass AND o.oid = d.refobjid
			JOIN pg_catalog.pg_proc f ON f.oid = CASE WHEN d.refclassid = 'pg_catalog.pg_proc'::regclass THEN d.refobjid ELSE o.oprcode::oid END
			JOIN pg_catalog.pg_language l ON l.oid = f.prolang
			WHERE w.ev_class = c.oid AND w.ev_type = '1' AND NOT (f.provolatile = 'i' AND l.lanname IN ('c', 'internal')))
	FROM used JOIN pg_catalog.pg_class c ON c.oid = used.relation JOIN pg_catalog.pg_roles r ON r.oid = reader
	JOIN pg_catalog.pg_class root ON root.oid = COALESCE(pg_partition_root(c.oid), c.oid)
	JOIN pg_catalog.pg_namespace n ON n.oid = root.relnamespace`

// postgresHeirs lists the tables that inherit from one, at any depth. A delete reaches them too.
const postgresHeirs = `WITH RECURSIVE heir (oid) AS (
		SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = ?::bigint::oid
		UNION
		SELECT inhrelid FROM heir JOIN pg_catalog.pg_inherits ON inhparent = heir.oid)
	SELECT n.nspname, c.relname, '' FROM heir JOIN pg_catalog.pg_class c ON c.oid = heir.oid AND NOT c.relispartition
	JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace`

const postgresPolicies = `SELECT polcmd::text, polpermissive, pg_get_expr(polqual, polrelid) FROM pg_catalog.pg_policy
	WHERE polrelid = ?::bigint::oid AND polqual IS NOT NULL
	AND EXISTS (SELECT 1 FROM unnest(polroles) grantee WHERE CASE WHEN grantee = 0 THEN true ELSE pg_has_role(?::bigint::oid, grantee, 'USAGE') END)`

// lookThrough finds the tables that hold a relation's rows, and all that could hide some of them.
func (postgres) lookThrough(ctx context.Context, db *DB, t *table, oid int64) error {
	type source struct {
		oid, reader      int64
		id               tableName
		kind, definition string
		secured, calls   bool
	}
	sources, err := sqlconn.Query(ctx, db.conn, func(rows *sql.Rows) (s source, err error) {
		return s, rows.Scan(&s.oid, &s.reader, &s.id.schema, &s.id.table, &s.kind, &s.secured, &s.definition, &s.calls)
	}, postgresSources, oid)
	if err != nil {
		return err
	}
	var base source
	for _, s := range sources {
		switch {
		case s.kind == "m":
			t.kind = snapshot
		case s.kind != "v" && !slices.Contains(t.bases, s.id):
			t.bases, base = append(t.bases, s.id), s
		case s.calls || postgresReadsSession(s.definition):
			t.filters = append(t.filters, rowFilter{bySession: true})
		case len(settingsIn(s.definition)) > 0:
			t.filters = append(t.filters, rowFilter{definition: s.definition})
		}
		if s.secured {
			policies, err := sqlconn.Query(ctx, db.conn, func(rows *sql.Rows) (p policy, err error) {
				return p, rows.Scan(&p.command, &p.permissive, &p.using)
			}, postgresPolicies, s.oid, s.reader)
			if err != nil {
				return err
			}
			t.filters = append(t.filters, rowFilter{policies: policies})
		}
	}
	overOneTable := t.kind == view && len(t.bases) == 1
	for _, s := range sources {
		heirs, err := readPlaces(ctx, db, postgresHeirs, s.oid)
		if err != nil {
			return err
		}
		for _, heir := range heirs {
			if !slices.Contains(t.bases, heir.table) {
				t.bases = append(t.bases, heir.table)
			}
		}
	}
	if !overOneTable {
		return nil
	}
	// A view that shows its table's key can be worked in batches by that key. The names could
	// deceive, so this bounds a batch but never decides which rows are the tenant's.
	shown := table{columns: t.columns}
	err = shown.readUniqueKeys(ctx, db, postgresUniqueKeys, base.oid)
	t.key = shown.primary
	return err
}

// foreignKeys leaves out the copies of a key that partitions get.
func (postgres) foreignKeys(ctx context.Context, db *DB, _ []string) ([]foreignKey, error) {
	return readForeignKeys(ctx, db, `SELECT k.conname, fn.nspname, f.relname, fa.attname, tn.nspname, t.relname, ta.attname,
			CASE k.confdeltype WHEN 'c' THEN 'CASCADE' WHEN 'n' THEN 'SET NULL' WHEN 'd' THEN 'SET DEFAULT' ELSE 'NO ACTION' END
		FROM pg_catalog.pg_constraint k CROSS JOIN unnest(k.conkey, k.confkey) WITH ORDINALITY pair (referring, referred, position)
		JOIN pg_catalog.pg_attribute fa ON fa.attrelid = k.conrelid AND fa.attnum = pair.referring
		JOIN pg_catalog.pg_attribute ta ON ta.attrelid = k.confrelid AND ta.attnum = pair.referred
		JOIN pg_catalog.pg_class f ON f.oid = COALESCE(pg_partition_root(k.conrelid), k.conrelid)
		JOIN pg_catalog.pg_class t ON t.oid = COALESCE(pg_partition_root(k.confrelid), k.confrelid)
		JOIN pg_catalog.pg_namespace fn ON fn.oid = f.relnamespace JOIN pg_catalog.pg_namespace tn ON tn.oid = t.relnamespace
		WHERE k.contype = 'f' AND k.conparentid = 0 ORDER BY fn.nspname, f.relname, k.oid, pair.position`)
}

func (postgres) allColumns(ctx context.Context, db *DB, _ []string) ([]Place, error) {
	return readPlaces(ctx, db, `SELECT n.nspname, c.relname, a.attname FROM pg_catalog.pg_class c
		JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid
		WHERE c.relkind IN ('r', 'p', 'm') AND NOT c.relispartition AND c.relpersistence <> 't' AND a.attnum > 0 AND NOT a.attisdropped
		AND n.nspname NOT IN ('pg_catalog', 'information_schema') ORDER BY n.nspname, c.relname, a.attnum`)
}

func (postgres) listsAllKeys() bool { return true }
