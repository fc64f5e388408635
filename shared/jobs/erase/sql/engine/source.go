package engine

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pressly/goose/v3"

	"sexton/shared/core/fault"
)

const (
	// ConnectTimeout applies unless a URL gives another.
	ConnectTimeout = 15 * time.Second
	maxConnections = 8
	// idleTimeout closes unused connections, so that an idle app holds none.
	idleTimeout = 5 * time.Second
)

// Engine is a kind of database. Each has a package, which exports nothing else that a job needs.
type Engine struct {
	// Name is the scheme of its URLs, and Alias another that people use.
	Name, Alias string
	// TakesPath is set if a file's path follows the scheme, and not //HOST.
	TakesPath bool
	// Parse reads what follows the scheme's colon. Its error is worded to follow the
	// setting's name, and never quotes the URL, which can hold a password.
	Parse func(afterScheme string) (Source, error)
	// Migrations holds migrations/*.sql, which make the task table.
	Migrations       fs.FS
	MigrationDialect goose.Dialect
}

// Source is a parsed database URL. It holds no connection.
type Source struct {
	Engine Engine
	// Database is the database's name or path.
	Database string
	Dialect  Dialect
	// Connector heeds create only for a file: no other database is created by opening it.
	Connector func(create bool) driver.Connector
}

// String names the engine and the database, and holds no secret.
func (s Source) String() string { return strings.TrimSpace(s.Engine.Name + " " + s.Database) }

// Open returns a pool, which connects when it is first used.
func (s Source) Open() *DB { return s.open(false) }

// OpenOrCreate is [Source.Open], except that a missing file is created.
func (s Source) OpenOrCreate() *DB { return s.open(true) }

func (s Source) open(create bool) *DB {
	watched := &connector{Connector: s.Connector(create)}
	pool, connections := sql.OpenDB(watched), cmp.Or(s.Dialect.Traits().MaxConnections, maxConnections)
	pool.SetMaxOpenConns(connections)
	pool.SetMaxIdleConns(connections)
	pool.SetConnMaxIdleTime(idleTimeout)
	return &DB{Dialect: s.Dialect, Engine: s.Engine.Name, pool: pool, connector: watched}
}

// ParseAddress refuses a URL that a password's punctuation has broken.
func ParseAddress(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err == nil {
		_, err = url.ParseQuery(address.RawQuery)
	}
	if err != nil || address.Fragment != "" || strings.Contains(address.Path, "@") {
		return nil, errors.New("is not a valid URL; in a password write # as %23, / as %2F, ? as %3F and % as %25")
	}
	return address, nil
}

// PrismaTuning are Prisma's options for its own pool, on any engine.
var PrismaTuning = []string{
	"connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size",
	"max_connection_lifetime", "max_idle_connection_lifetime",
}

// UnsupportedOption is the error for an option of a URL that may have only the allowed values.
func UnsupportedOption(name string, allowed ...string) error {
	if len(allowed) == 0 {
		return fmt.Errorf("has the option %s, which Sexton's driver cannot honour; remove it", name)
	}
	return fmt.Errorf("must have %s=%s, or leave it out", name, strings.Join(allowed, " or "))
}

// The causes that only connecting gives.
const (
	// UnknownOption has as its code the URL's option that the server or its pooler refused.
	UnknownOption fault.Cause = "unknown_option"
	// NoSchema means that the URL's schema is missing, or that a pooler does not let it be chosen.
	NoSchema fault.Cause = "no_schema"
)

// The codes of a [fault.Network] for which TLS is to blame.
const (
	UntrustedCertificate = "UntrustedCertificate"
	TLSHandshake         = "TLSHandshake"
	ServerHasNoTLS       = "ServerHasNoTLS"
)

// connector marks the failures to connect, and remembers whether it ever succeeded.
type connector struct {
	driver.Connector
	reached atomic.Bool
}

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, ConnectError{err}
	}
	c.reached.Store(true)
	return conn, nil
}

// ConnectError is a failure from before any statement was sent.
type ConnectError struct{ error }

func (e ConnectError) Unwrap() error { return e.error }

// tlsCode returns the code of a failure to connect that TLS caused, or "". It
// reads the text, since the drivers drop the types of these errors.
func tlsCode(err error) string {
	if _, connecting := errors.AsType[ConnectError](err); !connecting || errors.Is(err, context.DeadlineExceeded) {
		return ""
	}
	// pgx gives a line to each attempt, and may have gone on without TLS.
	text := err.Error()
	text = text[strings.LastIndex(text, "\n")+1:]
	for _, sign := range []struct{ text, code string }{
		{"x509: ", UntrustedCertificate},
		{"certificate doesn't match", UntrustedCertificate},
		{"server refused TLS", ServerHasNoTLS},
		{"server does not support encryption", ServerHasNoTLS},
		{"server does not support TLS", ServerHasNoTLS},
		{"TLS Handshake", TLSHandshake},
		{"tls: ", TLSHandshake},
	} {
		if strings.Contains(text, sign.text) {
			return sign.code
		}
	}
	return ""
}

// ForeignAudience is the code of a [fault.BadReply] when a server asks for a token that is not for SQL.
const ForeignAudience = "ForeignAudience"
