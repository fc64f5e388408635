// Package database gives tests empty databases: SQLite files, throwaway
// PostgreSQL, PgBouncer, MariaDB and MySQL servers from the installed programs,
// and the SQL Server that SEXTON_TEST_SQLSERVER_URL names.
package database

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	_ "github.com/go-sql-driver/mysql"  // the driver "mysql"
	_ "github.com/jackc/pgx/v5/stdlib"  // the driver "pgx"
	_ "github.com/microsoft/go-mssqldb" // the driver "sqlserver"
	_ "modernc.org/sqlite"              // the driver "sqlite"
)

// Kind is a database program.
type Kind string

// The kinds.
const (
	SQLite    Kind = "SQLite"
	Postgres  Kind = "PostgreSQL"
	MariaDB   Kind = "MariaDB"
	SQLServer Kind = "SQLServer"
	// MySQL is Oracle's server, which `make mysql` installs.
	MySQL Kind = "MySQL"
	// PgBouncer is PostgreSQL behind a pooler that keeps nothing between transactions.
	PgBouncer Kind = "PgBouncer"
)

// Kinds lists them all.
var Kinds = []Kind{SQLite, Postgres, MariaDB, SQLServer, MySQL, PgBouncer}

// dialect returns the kind whose SQL this one speaks.
func (k Kind) dialect() Kind {
	switch k {
	case MySQL:
		return MariaDB
	case PgBouncer:
		return Postgres
	default:
		return k
	}
}

// ErrMissing is a kind that this machine does not have.
var ErrMissing = errors.New("is not available")

const sqlServerSetting = "SEXTON_TEST_SQLSERVER_URL"

// Database is one empty database, and the application's own connections to it.
type Database struct {
	*sql.DB
	// Kind says which SQL it speaks: MariaDB for MySQL too, and Postgres for PgBouncer.
	Kind Kind
	// Server is the kind that was asked for.
	Server Kind
	// URL is its ERASE_DATABASE_URL.
	URL  string
	drop func()
}

// Bind gives each ? of a statement the driver's spelling.
func (d *Database) Bind(statement string) string {
	prefix := map[Kind]string{Postgres: "$", SQLServer: "@p"}[d.Kind]
	for n := 1; prefix != "" && strings.Contains(statement, "?"); n++ {
		statement = strings.Replace(statement, "?", prefix+strconv.Itoa(n), 1)
	}
	return statement
}

// Close closes the connections and gives up the database.
func (d *Database) Close() {
	_ = d.DB.Close() // it is thrown away
	d.drop()
}

// Servers starts each server when it is first needed. The zero value is ready.
type Servers struct {
	mu      sync.Mutex
	running map[Kind]func() (*server, error)
}

func (s *Servers) server(kind Kind) (*server, error) {
	start := map[Kind]func() (*server, error){
		Postgres: startPostgres, MariaDB: startMariaDB, MySQL: startMySQL, PgBouncer: s.startPgBouncer,
	}[kind]
	s.mu.Lock()
	if s.running == nil {
		s.running = map[Kind]func() (*server, error){}
	}
	if s.running[kind] == nil {
		s.running[kind] = sync.OnceValues(start)
	}
	get := s.running[kind]
	s.mu.Unlock()
	return get()
}

// Close ends the servers and removes their files.
func (s *Servers) Close() {
	s.mu.Lock()
	started := slices.Collect(maps.Values(s.running))
	s.mu.Unlock()
	for _, get := range started {
		if running, err := get(); err == nil {
			running.close()
		}
	}
}

// Create returns a new database.
func (s *Servers) Create(kind Kind) (*Database, error) {
	name := "sexton_" + strings.ToLower(rand.Text())
	switch kind {
	case SQLite:
		return createSQLite()
	case SQLServer:
		return createOnSQLServer(name)
	}
	running, err := s.server(kind)
	if err != nil {
		return nil, err
	}
	if _, err := running.admin.Exec("CREATE DATABASE " + name); err != nil {
		return nil, err
	}
	pool, err := running.connect(name)
	return &Database{DB: pool, Kind: kind.dialect(), Server: kind, URL: running.url + name, drop: func() {}}, err
}

// For returns a database that lasts as long as the test. A missing program skips
// the test, or fails it when SEXTON_TEST_NO_SKIP is 1. SQL Server is always optional.
// Under -short, every kind but SQLite skips it.
func (s *Servers) For(t testing.TB, kind Kind) *Database {
	t.Helper()
	if testing.Short() && kind != SQLite {
		t.Skip("-short uses no database server")
	}
	db, err := s.Create(kind)
	if errors.Is(err, ErrMissing) && (kind == SQLServer || os.Getenv("SEXTON_TEST_NO_SKIP") != "1") {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	return db
}

func createSQLite() (*Database, error) {
	dir, err := os.MkdirTemp("", "sqlite")
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "app.db")
	pool, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)")
	if err == nil {
		err = pool.Ping()
	}
	return &Database{DB: pool, Kind: SQLite, Server: SQLite, URL: "sqlite:" + path, drop: func() { _ = os.RemoveAll(dir) }}, err
}

// createOnSQLServer needs a login that may create and drop databases.
func createOnSQLServer(name string) (*Database, error) {
	given := os.Getenv(sqlServerSetting)
	if given == "" {
		return nil, fmt.Errorf("SQL Server %w: %s is not set", ErrMissing, sqlServerSetting)
	}
	address, err := url.Parse(given)
	if err != nil {
		return nil, errors.New(sqlServerSetting + " is not a URL")
	}
	administer := func(statement string) error {
		admin, err := sql.Open("sqlserver", given)
		if err == nil {
			_, err = admin.ExecContext(context.Background(), statement)
			err = errors.Join(err, admin.Close())
		}
		return err
	}
	if err := administer("CREATE DATABASE " + name); err != nil {
		return nil, err
	}
	options := address.Query()
	options.Set("database", name)
	address.RawQuery = options.Encode()
	pool, err := sql.Open("sqlserver", address.String())
	return &Database{DB: pool, Kind: SQLServer, Server: SQLServer, URL: address.String(), drop: func() {
		_ = administer("DROP DATABASE " + name) // a leftover is empty and has Sexton's name
	}}, err
}
