package sqldb_test

import (
	"net/url"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sqldb"
	"sexton/shared/testbed/database"
)

func TestURLsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]sqldb.Engine{
		"postgres://u:p%23@127.0.0.1/app?sslmode=require":                      sqldb.Postgres,
		"PostgreSQL://u:p@ss@127.0.0.1:5433/app":                               sqldb.Postgres,
		"mysql://u:p@127.0.0.1/app?ssl-mode=REQUIRED":                          sqldb.MySQL,
		"mariadb://u@[::1]:3307/app/?tls=true":                                 sqldb.MySQL,
		"sqlserver://127.0.0.1?database=app":                                   sqldb.SQLServer,
		"mssql://sa:p@127.0.0.1:1433?Database=app&TrustServerCertificate=true": sqldb.SQLServer,
		"sqlite:app.db":          sqldb.SQLite,
		"SQLite3:///data/app.db": sqldb.SQLite,
	} {
		source, err := sqldb.ParseURL(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, source.Engine(), text)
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
		_, err := sqldb.ParseURL(text)
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func check(t *testing.T, address string) error {
	source, err := sqldb.ParseURL(address)
	require.NoError(t, err)
	db := source.Open()
	defer db.Close()
	return db.Queue(nil).Check(t.Context())
}

func TestOnlyMigratingCreatesASQLiteFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "my #1 %41 app.db")
	assert.True(t, fault.Is(check(t, "sqlite:"+path), sqldb.NoDatabase))
	assert.NoFileExists(t, path)
	source, err := sqldb.ParseURL("sqlite:" + path)
	require.NoError(t, err)
	_, err = source.Migrate(t.Context())
	require.NoError(t, err)
	assert.FileExists(t, path)
}

func TestAServersRefusalsHaveTheirCauses(t *testing.T) {
	for _, kind := range []database.Kind{database.Postgres, database.PgBouncer, database.MariaDB, database.MySQL} {
		t.Run(string(kind), func(t *testing.T) {
			right := servers.For(t, kind).URL
			wrongPassword, err := url.Parse(right)
			require.NoError(t, err)
			wrongPassword.User = url.UserPassword("app", "wrong")
			for address, want := range map[string]fault.Cause{
				right: sqldb.NotInitialized, right + "x": sqldb.NoDatabase, wrongPassword.String(): fault.Denied,
			} {
				assert.Equal(t, want, fault.Of(check(t, address)).Cause)
			}
		})
	}
}
