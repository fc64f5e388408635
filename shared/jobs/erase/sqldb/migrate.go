package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"io/fs"
	"strings"

	"github.com/pressly/goose/v3"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sqlconn"
)

// FormatVersion is the latest format of a task's row. Each row carries its own,
// and a row of a later format is left waiting.
const FormatVersion = 1

// TableFormat is the latest format of the task table. Format 2 adds the column
// evidence. Its rows keep [FormatVersion], so earlier releases still work them.
const TableFormat = 2

const migrationTable = "sexton_erasure_migration"

// People also apply the printed SQL with their own tools, which record nothing
// in migrationTable. So the table itself says which format it has.
//
//go:embed migrations
var migrations embed.FS

// Migrate brings the task table to [TableFormat], and returns how many
// migrations that took.
func (s Source) Migrate(ctx context.Context) (applied int, err error) {
	ctx, cancel := context.WithTimeout(ctx, sqlconn.StatementTimeout)
	defer cancel()
	db := s.newDB(s.source.OpenOrCreate())
	defer db.Close()
	queue := db.Queue(nil)
	format, err := queue.Format(ctx)
	if format == TableFormat || err != nil && !fault.Is(err, NotInitialized) {
		return 0, err
	}
	// The table may have been dropped or restored without the record of its migrations.
	_, err = db.conn.Exec(ctx, "DELETE FROM "+migrationTable+" WHERE version_id > ?", format)
	if err != nil && !fault.Is(err, fault.NotFound) {
		return 0, err
	}
	applied, err = db.applyMigrations(ctx, s.Engine())
	// Another process may have applied a migration at the same moment.
	format, formatErr := queue.Format(ctx)
	if format == TableFormat {
		return applied, nil
	}
	return 0, cmp.Or(err, formatErr, databaseFault(NotInitialized, ""))
}

var gooseDialects = map[Engine]goose.Dialect{
	Postgres: goose.DialectPostgres, MySQL: goose.DialectMySQL, SQLite: goose.DialectSQLite3, SQLServer: goose.DialectMSSQL,
}

// applyMigrations runs the migrations that migrationTable does not list, and counts them.
func (db *DB) applyMigrations(ctx context.Context, engine Engine) (applied int, err error) {
	files, err := fs.Sub(migrations, "migrations/"+string(engine))
	if err != nil {
		return 0, fault.Of(err)
	}
	err = db.conn.WithPool(func(pool *sql.DB) error {
		provider, err := goose.NewProvider(gooseDialects[engine], pool, files, goose.WithTableName(migrationTable), goose.WithDisableGlobalRegistry(true))
		if err != nil {
			return fault.Of(err)
		}
		results, err := provider.Up(ctx)
		applied = len(results)
		return err
	})
	return applied, err
}

// Schema returns the SQL of all migrations.
func (e Engine) Schema() (string, error) {
	names, err := fs.Glob(migrations, "migrations/"+string(e)+"/*.sql")
	if err != nil {
		return "", fault.Of(err)
	}
	var schema strings.Builder
	for _, name := range names {
		text, err := migrations.ReadFile(name)
		if err != nil {
			return "", fault.Of(err)
		}
		schema.WriteString(strings.TrimPrefix(string(text), "-- +goose Up\n"))
	}
	return schema.String(), nil
}
