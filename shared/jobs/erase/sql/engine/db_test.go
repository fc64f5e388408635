package engine_test

import (
	"database/sql"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/engines"
	"sexton/shared/jobs/erase/sql/schema"
)

func openSQLite(t *testing.T) *engine.DB {
	source, err := engines.ParseURL("sqlite:" + filepath.Join(t.TempDir(), "app.db"))
	require.NoError(t, err)
	db := source.OpenOrCreate()
	t.Cleanup(db.Close)
	_, err = db.Exec(t.Context(), "CREATE TABLE item (content BLOB)")
	require.NoError(t, err)
	return db
}

func TestASourceIsNamedWithoutItsSecret(t *testing.T) {
	for text, want := range map[string]string{
		"postgresql://u:hunter2@127.0.0.1/app?password=hunter2": "postgres app",
		"mariadb://u:hunter2@127.0.0.1/app":                     "mysql app",
		"mssql://u:hunter2@127.0.0.1?database=app":              "sqlserver app",
		"sqlite:data/app.db":                                    "sqlite data/app.db",
	} {
		source, err := engines.ParseURL(text)
		require.NoError(t, err)
		assert.Equal(t, want, source.String())
	}
}

func TestAnIdlePoolHoldsNoConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := openSQLite(t)
		require.Equal(t, 1, db.OpenConnections())
		time.Sleep(2*engine.IdleTimeout + time.Second)
		assert.Zero(t, db.OpenConnections())
		_, err := db.Int(t.Context(), "SELECT COUNT(*) FROM item")
		assert.NoError(t, err)
	})
}

func TestAFullDiskIsALocalError(t *testing.T) {
	db := openSQLite(t)
	_, err := db.Int(t.Context(), "PRAGMA max_page_count = 4")
	require.NoError(t, err)
	_, err = db.Insert(t.Context(), "INSERT INTO item VALUES (zeroblob(?))", 100_000)
	assert.Equal(t, &fault.Error{Service: schema.Service, Cause: fault.LocalIO, Code: "13"}, fault.Public(err))
}

func TestOnlyDebugSeesTheDriversText(t *testing.T) {
	db := openSQLite(t)
	_, err := engine.Query(t.Context(), db, func(*sql.Rows) (int, error) { return 0, nil }, "SELECT 1 FROM private_name")
	assert.EqualError(t, err, "database: not_found (1)")
	underlying, _ := fault.Reveal(err)
	assert.ErrorContains(t, underlying, "no such table: private_name")
}
