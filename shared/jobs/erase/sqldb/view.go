package sqldb

import (
	"context"
	"database/sql"
	"regexp"
	"slices"
	"strings"

	"sexton/shared/jobs/erase/sqlconn"
)

// These find, in a view's definition, what could show Sexton other rows than the application. PostgreSQL
// and MySQL print a definition in one form, and MySQL quotes the name of no function but a stored one.
var (
	postgresSession = regexp.MustCompile(`\b(CURRENT_USER|SESSION_USER|SYSTEM_USER|CURRENT_ROLE|USER|CURRENT_SCHEMA)\b|` +
		`\b(current_user|session_user|current_schemas?|getpgusername|pg_has_role|has_\w+_privilege|pg_backend_pid|inet_client_\w+)"?\(`)
	mysqlSession     = regexp.MustCompile("(?i)`\\(|\\b((current_|session_|system_)?user|current_role|connection_id|database|schema)\\(")
	sqlServerSession = regexp.MustCompile(`(?i)\.\s*(\w+|\[[^\]]+\]|"[^"]+")\s*\(|@@spid|(^|[^\w\["])(current_user|session_user|system_user|user)($|[^\w\]"])|` +
		`\b(session_context|context_info|s?user_s?(name|id)|original_login|is_\w*member|database_principal_id|has_perms_by_name|app_name|host_name)\s*\(`)
	quotedText = regexp.MustCompile(`'[^']*'`)
)

// postgresReadsSession also counts a setting that is PostgreSQL's own, or whose name is computed.
func postgresReadsSession(definition string) bool {
	return postgresSession.MatchString(quotedText.ReplaceAllString(definition, "''")) ||
		strings.Count(definition, "current_setting(") > len(settingsIn(definition))
}

// mysqlSource finds a table after FROM or JOIN. A third name makes it a column, as in EXTRACT.
var mysqlSource = regexp.MustCompile("(?i)(?:from|join) \\(*`((?:[^`]|``)+)`\\.`((?:[^`]|``)+)`(\\.?)")

// source is a relation that a view reads. A definition is empty if the user may not read it.
type source struct {
	id         tableName
	isView     bool
	definition string
}

func scanSource(rows *sql.Rows) (s source, err error) {
	return s, rows.Scan(&s.id.schema, &s.id.table, &s.isView, &s.definition)
}

// lookThrough finds the tables that a view reads, and whether it goes by the session.
func (mySQL) lookThrough(ctx context.Context, db *DB, t *table) error {
	names := []tableName{t.id}
	for i := 0; i < len(names); i++ {
		name := names[i]
		found, err := sqlconn.Query(ctx, db.conn, scanSource, "SELECT "+mysqlName("table_schema")+", "+mysqlName("table_name")+`, table_type = 'VIEW',
			COALESCE((SELECT view_definition FROM information_schema.views WHERE table_schema = ? AND table_name = ? LIMIT 1), '')
			FROM information_schema.tables WHERE table_schema = ? AND table_name = ?`, name.schema, name.table, name.schema, name.table)
		if err != nil {
			return err
		}
		if len(found) == 0 || found[0].isView && found[0].definition == "" {
			t.opaque = true
			continue
		}
		s := found[0]
		if !s.isView {
			t.bases = append(t.bases, s.id)
		}
		if mysqlSession.MatchString(s.definition) {
			t.filters = append(t.filters, rowFilter{bySession: true})
		}
		for _, match := range mysqlSource.FindAllStringSubmatch(s.definition, -1) {
			read := tableName{schema: strings.ReplaceAll(match[1], "``", "`"), table: strings.ReplaceAll(match[2], "``", "`")}
			if match[3] == "" && !slices.Contains(names, read) {
				names = append(names, read)
			}
		}
	}
	if t.opaque {
		t.bases = nil
	}
	return nil
}

// sqlServerBody skips a definition's head, whose list of columns would pass for a call.
var sqlServerBody = regexp.MustCompile(`(?is)\bAS\b.*`)

// lookThrough checks the definitions of a view and of the views that it names. The view
// stays opaque, because the catalog does not even list an object that the user has no right to.
func (sqlServer) lookThrough(ctx context.Context, db *DB, t *table) error {
	t.opaque = true
	all, err := sqlconn.Query(ctx, db.conn, scanSource, `SELECT SCHEMA_NAME(schema_id), name, CASE type WHEN 'V' THEN 1 ELSE 0 END,
		COALESCE(OBJECT_DEFINITION(object_id), '') FROM sys.objects WHERE type IN ('V', 'IF', 'TF')`)
	read := slices.DeleteFunc(slices.Clone(all), func(s source) bool { return s.id != t.id })
	for i := 0; i < len(read); i++ {
		body := sqlServerBody.FindString(read[i].definition)
		if !read[i].isView || sqlServerSession.MatchString(body) {
			t.filters = append(t.filters, rowFilter{bySession: true})
		}
		for _, s := range all {
			if !slices.Contains(read, s) && mentions(body, s.id.table) {
				read = append(read, s)
			}
		}
	}
	return err
}

// mentions reports whether SQL has the name as a whole word, in any case.
func mentions(text, name string) bool {
	return regexp.MustCompile(`(?i)(^|[^\pL\pN_])` + regexp.QuoteMeta(name) + `($|[^\pL\pN_])`).MatchString(text)
}
