package sqldb

import "sexton/shared/jobs/erase/sqlconn"

// Engine names a kind of database.
type Engine string

// The engines. MariaDB counts as MySQL.
const (
	Postgres  = Engine(sqlconn.Postgres)
	MySQL     = Engine(sqlconn.MySQL)
	SQLite    = Engine(sqlconn.SQLite)
	SQLServer = Engine(sqlconn.SQLServer)
)

var dialects = map[Engine]dialect{Postgres: postgres{}, MySQL: mySQL{}, SQLite: sqLite{}, SQLServer: sqlServer{}}

// ParseEngine reads an engine's name, or the scheme of its URLs.
func ParseEngine(name string) (Engine, bool) {
	engine, known := sqlconn.ParseEngine(name)
	return Engine(engine), known
}

// Source is a parsed database URL. It holds no connection.
type Source struct {
	source sqlconn.Source
}

// ParseURL reads a database's URL. Its error is worded to follow the setting's
// name, and never quotes the URL, which can hold a password.
func ParseURL(text string) (Source, error) {
	source, err := sqlconn.ParseURL(text)
	return Source{source: source}, err
}

// Engine returns the kind of database.
func (s Source) Engine() Engine { return Engine(s.source.Engine()) }

// String names the engine and the database, and holds no secret.
func (s Source) String() string { return s.source.String() }

// Open returns a pool, which connects when it is first used.
func (s Source) Open() *DB { return s.newDB(s.source.Open()) }

func (s Source) newDB(conn *sqlconn.DB) *DB { return &DB{conn: conn, dialect: dialects[s.Engine()]} }
