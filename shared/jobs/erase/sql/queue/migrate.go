package queue

import (
	"cmp"
	"context"
	"database/sql"
	"io/fs"
	"strings"

	"github.com/pressly/goose/v3"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sql/engine"
)

// FormatVersion is the latest format of a task's row. Each row carries its own,
// and a row of a later format is left waiting.
const FormatVersion = 1

// TableFormat is the latest format of the task table. Format 2 adds the column
// evidence. Its rows keep [FormatVersion], so earlier releases still work them.
const TableFormat = 2

const migrationTable = "sexton_erasure_migration"

// Migrate brings the task table to [TableFormat], and returns how many migrations that took.
//
// People also apply the printed SQL with their own tools, which record nothing
// in migrationTable. So the table itself says which format it has.
func Migrate(ctx context.Context, s engine.Source) (applied int, err error) {
	ctx, cancel := context.WithTimeout(ctx, engine.StatementTimeout)
	defer cancel()
	db := s.OpenOrCreate()
	defer db.Close()
	q, format := New(db, nil), 0
	if err := q.Check(ctx); fault.Is(err, OldFormat) {
		format = 1
	} else if !fault.Is(err, NotInitialized) {
		return 0, err
	}
	// The table may have been dropped or restored without the record of its migrations.
	_, err = db.Exec(ctx, "DELETE FROM "+migrationTable+" WHERE version_id > ?", format)
	if err != nil && !fault.Is(err, fault.NotFound) {
		return 0, err
	}
	applied, err = applyMigrations(ctx, db, s.Engine)
	// Another process may have applied a migration at the same moment, so only the table's state counts.
	if checkErr := q.Check(ctx); checkErr != nil {
		return 0, cmp.Or(err, checkErr)
	}
	return applied, nil
}

// applyMigrations runs the migrations that migrationTable does not list, and counts them.
func applyMigrations(ctx context.Context, db *engine.DB, e engine.Engine) (applied int, err error) {
	files, err := fs.Sub(e.Migrations, "migrations")
	if err != nil {
		return 0, fault.Of(err)
	}
	err = db.WithPool(func(pool *sql.DB) error {
		provider, err := goose.NewProvider(e.MigrationDialect, pool, files, goose.WithTableName(migrationTable), goose.WithDisableGlobalRegistry(true))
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
func Schema(e engine.Engine) (string, error) {
	names, err := fs.Glob(e.Migrations, "migrations/*.sql")
	if err != nil {
		return "", fault.Of(err)
	}
	var all strings.Builder
	for _, name := range names {
		text, err := fs.ReadFile(e.Migrations, name)
		if err != nil {
			return "", fault.Of(err)
		}
		all.WriteString(strings.TrimPrefix(string(text), "-- +goose Up\n"))
	}
	return all.String(), nil
}
