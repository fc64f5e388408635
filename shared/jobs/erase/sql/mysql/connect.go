package mysql

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sql/engine"
)

func parse(afterScheme string) (engine.Source, error) {
	address, err := engine.ParseAddress("mysql:" + afterScheme)
	if err != nil {
		return engine.Source{}, err
	}
	config := mysql.NewConfig()
	config.User = address.User.Username()
	config.Passwd, _ = address.User.Password()
	config.Net, config.Addr = "tcp", net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "3306"))
	config.DBName = strings.Trim(address.Path, "/")
	if address.Hostname() == "" || config.DBName == "" {
		return engine.Source{}, errors.New("must name a host and a database, as in mysql://USER:PASSWORD@HOST/DATABASE")
	}
	config.Timeout = engine.ConnectTimeout
	if err := applyOptions(config, address); err != nil {
		return engine.Source{}, err
	}
	// Count the rows that an UPDATE matched, as the other engines do, and not only those that it changed.
	config.ClientFoundRows = true
	// The driver would write raw errors to standard error.
	config.Logger = &mysql.NopLogger{}
	err = config.Apply(mysql.Charset("utf8mb4", ""))
	connector, connectorErr := mysql.NewConnector(config)
	if errors.Join(err, connectorErr) != nil {
		return engine.Source{}, errors.New("is refused by MySQL's driver; check its host and options")
	}
	return engine.Source{Database: config.DBName, Dialect: dialect{}, Connector: func(bool) driver.Connector { return sessionConnector{connector} }}, nil
}

func (dialect) Classify(err error) (fault.Cause, string) {
	if errors.Is(err, mysql.ErrInvalidConn) {
		return fault.Network, ""
	}
	failure, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return "", ""
	}
	code := strconv.Itoa(int(failure.Number))
	switch failure.Number {
	case 1044, 1045, 1130, 1142, 1143, 1698, 3159:
		return fault.Denied, code
	case 1054, 1146:
		return fault.NotFound, code
	case 1049:
		return engine.NoDatabase, code
	case 1020, 1205, 1213, 1412, 1614, 1615, 3101, // another transaction was in the way
		1040, 1047, 1135, 1203, 1226, 1637: // the server is full, or its cluster is not ready
		return fault.Throttled, code
	case 1053, 1158, 1159, 1160, 1161, 1927, 4031: // the server ended the connection
		return fault.Network, code
	case 1217, 1451:
		return fault.Conflict, code
	default:
		return fault.ServerError, code
	}
}

// constraintName is used only on messages that hold no value of a row.
var constraintName = regexp.MustCompile("(?i)constraint [`'\"]([^`'\"]{1,128})[`'\"]")

func (dialect) ConstraintOf(err error) string {
	if failure, ok := errors.AsType[*mysql.MySQLError](err); ok && slices.Contains([]uint16{1451, 1452, 3819, 4025}, failure.Number) {
		if match := constraintName.FindStringSubmatch(failure.Message); match != nil {
			return match[1]
		}
	}
	return ""
}

// plainOption evens out the spellings of MySQL's clients, such as ssl-mode and SSL_MODE.
func plainOption(text string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(text))
}

// tlsModes gives the driver's value for each value of tls, ssl-mode and Prisma's sslaccept.
var tlsModes = map[string]string{
	"true": "true", "verifyca": "true", "verifyidentity": "true", "verifyfull": "true", "strict": "true",
	"skipverify": "skip-verify", "require": "skip-verify", "required": "skip-verify", "acceptinvalidcerts": "skip-verify",
	"preferred": "preferred", "prefer": "preferred",
	"false": "false", "disable": "false", "disabled": "false",
}

// applyOptions reads the options itself. The driver would send those that
// it does not know to the server, as a SET statement.
func applyOptions(config *mysql.Config, address *url.URL) error {
	options, mode, authority := address.Query(), "", ""
	for _, key := range slices.Sorted(maps.Keys(options)) {
		value := options.Get(key)
		switch plainOption(key) {
		case "tls", "sslmode", "sslaccept":
			given, known := tlsModes[plainOption(value)]
			if !known {
				return errors.New("must have tls=true, skip-verify, preferred or false")
			}
			if mode != "" && given != mode {
				return errors.New("has options that disagree about TLS; keep one of tls, ssl-mode and sslaccept")
			}
			mode = given
		case "sslca":
			authority = value
		case "sslcert":
			// Prisma's sslcert names the authority, but the ssl-cert of others a client's certificate.
			if !strings.EqualFold(key, "sslcert") {
				return engine.UnsupportedOption("ssl-cert")
			}
			authority = value
		case "socket":
			config.Net, config.Addr = "unix", value
		case "connecttimeout":
			seconds, err := strconv.ParseUint(value, 10, 16)
			if err != nil {
				return errors.New("must have a number of seconds in connect_timeout")
			}
			config.Timeout = time.Duration(seconds) * time.Second
		case "prefersocket":
		default:
			if !slices.Contains(engine.PrismaTuning, key) {
				return fmt.Errorf("has the option %q, but takes none other than tls, ssl-ca and those of Prisma that docs/erase.md lists", fault.Code(key))
			}
		}
	}
	return configureTLS(config, address.Hostname(), mode, authority)
}

func configureTLS(config *mysql.Config, host, mode, authority string) error {
	if mode == "" {
		mode = "preferred"
		// Azure's servers have certificates that can be verified.
		if authority != "" || strings.Contains(strings.ToLower(host), ".mysql.database.") {
			mode = "true"
		}
	}
	config.TLSConfig = mode
	if authority == "" || mode != "true" {
		return nil
	}
	roots := x509.NewCertPool()
	if text, err := os.ReadFile(authority); err != nil || !roots.AppendCertsFromPEM(text) {
		return errors.New("must name a readable file of PEM certificates in ssl-ca or sslcert")
	}
	config.TLS = &tls.Config{RootCAs: roots, ServerName: host}
	return nil
}

// sessionSettings override all that a server's defaults or its init_connect could
// change about which rows a statement sees, and about what a delete does. The
// comment is read by MariaDB alone, which cuts a recursion short without an error.
var sessionSettings = []string{
	`SET time_zone = '+00:00', autocommit = 1, completion_type = 0, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION',
		foreign_key_checks = 1, sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0, sql_auto_is_null = 0, innodb_lock_wait_timeout = 1
		/*M!100304 , system_versioning_asof = DEFAULT, max_recursive_iterations = 4294967295 */`,
	// Under READ UNCOMMITTED, a guard would believe a delete that is later rolled back.
	"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
}

// sessionConnector gives each new connection those settings.
type sessionConnector struct {
	driver.Connector
}

func (s sessionConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := s.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	for _, statement := range sessionSettings {
		if _, err := conn.(driver.ExecerContext).ExecContext(ctx, statement, nil); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
	}
	return conn, nil
}
