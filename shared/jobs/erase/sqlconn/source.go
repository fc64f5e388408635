package sqlconn

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"net/url"
	"strings"
	"time"

	"sexton/shared/core/fault"
)

const (
	connectTimeout = 15 * time.Second
	maxConnections = 8
	// idleTimeout closes unused connections, so that an idle app holds none.
	idleTimeout = 5 * time.Second
)

// Engine names a kind of database.
type Engine string

// The engines. MariaDB counts as MySQL.
const (
	Postgres  Engine = "postgres"
	MySQL     Engine = "mysql"
	SQLite    Engine = "sqlite"
	SQLServer Engine = "sqlserver"
)

// ParseEngine reads an engine's name, or the scheme of its URLs.
func ParseEngine(name string) (Engine, bool) {
	engine, known := map[string]Engine{
		"postgres": Postgres, "postgresql": Postgres, "mysql": MySQL, "mariadb": MySQL,
		"sqlite": SQLite, "sqlite3": SQLite, "sqlserver": SQLServer, "mssql": SQLServer,
	}[strings.ToLower(strings.TrimSpace(name))]
	return engine, known
}

// driverRules is what differs between the drivers once a pool is open.
type driverRules interface {
	// placeholder marks an argument. Positions start at 1.
	placeholder(position int) string
	// classify returns no cause for an error that is not the driver's own.
	classify(error) (cause fault.Cause, code string)
	lockTimeoutCode() string
}

// Source is a parsed database URL. It holds no connection.
type Source struct {
	engine Engine
	// database is the database's name or, for SQLite, its path.
	database string
	driver   driverRules
	// connector heeds create only for SQLite: no other database is created by opening it.
	connector func(create bool) driver.Connector
}

// ParseURL reads a database's URL. Its error is worded to follow the setting's
// name, and never quotes the URL, which can hold a password.
func ParseURL(text string) (Source, error) {
	if strings.HasPrefix(text, "@Microsoft.KeyVault(") {
		return Source{}, errors.New("is a Key Vault reference that was not resolved; check the app's access to the vault")
	}
	scheme, rest, _ := strings.Cut(text, ":")
	engine, known := ParseEngine(scheme)
	if !known || (engine != SQLite && !strings.HasPrefix(rest, "//")) {
		return Source{}, errors.New("must be a URL such as postgres://USER:PASSWORD@HOST/DATABASE, mysql://USER:PASSWORD@HOST/DATABASE, sqlserver://HOST?database=NAME or sqlite:PATH")
	}
	if engine == SQLite {
		return sqliteSource(rest)
	}
	hosts := ""
	if engine == Postgres {
		rest, hosts = cutHosts(rest)
	}
	if engine == SQLServer && strings.Contains(strings.ToLower(rest), ";database") {
		return Source{}, errors.New("has its options after semicolons, as JDBC and Prisma write them; write sqlserver://USER:PASSWORD@HOST?database=NAME")
	}
	address, err := url.Parse(string(engine) + ":" + rest)
	if err == nil {
		_, err = url.ParseQuery(address.RawQuery)
	}
	if err != nil || address.Fragment != "" || strings.Contains(address.Path, "@") {
		return Source{}, errors.New("is not a valid URL; in a password write # as %23, / as %2F, ? as %3F and % as %25")
	}
	switch engine {
	case Postgres:
		return postgresSource(address, hosts)
	case MySQL:
		return mysqlSource(address)
	default:
		return sqlServerSource(address)
	}
}

// Engine returns the kind of database.
func (s Source) Engine() Engine { return s.engine }

// String names the engine and the database, and holds no secret.
func (s Source) String() string { return strings.TrimSpace(string(s.engine) + " " + s.database) }

// Open returns a pool, which connects when it is first used.
func (s Source) Open() *DB { return s.open(false) }

// OpenOrCreate is [Source.Open], except that a missing SQLite file is created.
func (s Source) OpenOrCreate() *DB { return s.open(true) }

func (s Source) open(create bool) *DB {
	watched := &connector{Connector: s.connector(create)}
	pool, connections := sql.OpenDB(watched), maxConnections
	if s.engine == SQLite {
		// SQLite allows one writer at a time. Waiting in the pool is faster than polling for its lock.
		connections = 1
	}
	pool.SetMaxOpenConns(connections)
	pool.SetMaxIdleConns(connections)
	pool.SetConnMaxIdleTime(idleTimeout)
	return &DB{pool: pool, connector: watched, driver: s.driver}
}
