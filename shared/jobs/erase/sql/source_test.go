package sql_test

import (
	"net/url"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/engines"
	"sexton/shared/jobs/erase/sql/mysql"
	"sexton/shared/jobs/erase/sql/postgres"
	"sexton/shared/jobs/erase/sql/queue"
	"sexton/shared/jobs/erase/sql/sqlite"
	"sexton/shared/jobs/erase/sql/sqlserver"
	"sexton/shared/testbed/database"
)

func TestURLsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]engine.Engine{
		"postgres://u:p%23@127.0.0.1/app?sslmode=require":                      postgres.Engine,
		"PostgreSQL://u:p@ss@127.0.0.1:5433/app":                               postgres.Engine,
		"mysql://u:p@127.0.0.1/app?ssl-mode=REQUIRED":                          mysql.Engine,
		"mariadb://u@[::1]:3307/app/?tls=true":                                 mysql.Engine,
		"sqlserver://127.0.0.1?database=app":                                   sqlserver.Engine,
		"mssql://sa:p@127.0.0.1:1433?Database=app&TrustServerCertificate=true": sqlserver.Engine,
		"sqlite:app.db":          sqlite.Engine,
		"SQLite3:///data/app.db": sqlite.Engine,
	} {
		source, err := engines.ParseURL(text)
		require.NoError(t, err, text)
		assert.Equal(t, want.Name, source.Engine.Name, text)
	}
}

func TestAWrongURLIsExplainedWithoutItsSecret(t *testing.T) {
	for text, want := range map[string]string{
		"Server=tcp:127.0.0.1;Password=hunter2":                          "must be a URL",
		"@Microsoft.KeyVault(SecretName=hunter2)":                        "Key Vault",
		"postgres://u:hunter2#x@127.0.0.1/app":                           "%23",
		"postgres://u:12/hunter2@127.0.0.1/app":                          "%2F",
		"postgres://u:hunter2@127.0.0.1/app?sslmode=on":                  "sslmode",
		"mysql://u:hunter2@127.0.0.1":                                    "a database",
		"mysql://u:hunter2@127.0.0.1/app?sql_mode=x":                     "other than tls",
		"mysql://u:hunter2@127.0.0.1/app?tls=maybe":                      "tls=true",
		"sqlserver://u:hunter2@127.0.0.1/app":                            "?database=NAME",
		"sqlserver://127.0.0.1?database=app&encrypt=disable":             "verified server",
		"sqlserver://127.0.0.1?database=app&encrypt=false":               "verified server",
		"sqlserver://127.0.0.1?database=app&TrustServerCertificate=true": "verified server",
		"sqlserver://127.0.0.1?database=app&fedauth=ActiveDirectoryMSI":  "fedauth",
		"sqlite:":         "must name a file",
		"sqlite::memory:": "must name a file",
	} {
		_, err := engines.ParseURL(text)
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func check(t *testing.T, address string) error {
	source, err := engines.ParseURL(address)
	require.NoError(t, err)
	db := source.Open()
	defer db.Close()
	return queue.New(db, nil).Check(t.Context())
}

func TestOnlyMigratingCreatesASQLiteFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "my #1 %41 app.db")
	assert.True(t, fault.Is(check(t, "sqlite:"+path), engine.NoDatabase))
	assert.NoFileExists(t, path)
	source, err := engines.ParseURL("sqlite:" + path)
	require.NoError(t, err)
	_, err = queue.Migrate(t.Context(), source)
	require.NoError(t, err)
	assert.FileExists(t, path)
}

func TestAServersRefusalsHaveTheirCauses(t *testing.T) {
	for _, kind := range []database.Kind{database.Postgres, database.PgBouncer, database.MariaDB, database.MySQL} {
		t.Run(string(kind), func(t *testing.T) {
			right := databaseFor(t, kind).URL
			wrongPassword, err := url.Parse(right)
			require.NoError(t, err)
			wrongPassword.User = url.UserPassword("app", "wrong")
			for address, want := range map[string]fault.Cause{
				right: queue.NotInitialized, right + "x": engine.NoDatabase, wrongPassword.String(): fault.Denied,
			} {
				assert.Equal(t, want, fault.Of(check(t, address)).Cause)
			}
		})
	}
}
