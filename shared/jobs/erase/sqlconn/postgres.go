package sqlconn

import (
	"context"
	"database/sql/driver"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"sexton/shared/core/fault"
)

// protocolViolation is also the code of all of PgBouncer's own errors.
const protocolViolation = "08P01"

type postgres struct {
	// settings are the names that a connection sends to the server as it starts.
	settings []string
}

// postgresSource reads a URL whose hosts were cut out for the sake of net/url.
func postgresSource(address *url.URL, hosts string) (Source, error) {
	text := address.String()
	if hosts != "" {
		text = strings.Replace(text, hostsPlaceholder, hosts, 1)
	}
	config, schema, err := postgresConfig(text, address.Query())
	if err != nil {
		return Source{}, err
	}
	connector := stdlib.GetConnector(*config)
	if schema != "" {
		connector = inSchema(config, schema)
	}
	return Source{
		engine: Postgres, database: config.Database, driver: postgres{settings: slices.Sorted(maps.Keys(config.RuntimeParams))},
		connector: func(bool) driver.Connector { return connector },
	}, nil
}

const hostsPlaceholder = "hosts.invalid"

// cutHosts replaces a list of hosts or a socket's folder, which libpq takes and net/url does not.
func cutHosts(afterScheme string) (replaced, hosts string) {
	end := 2 + strings.IndexAny(afterScheme[2:]+"/", "/?#")
	start := max(strings.LastIndex(afterScheme[:end], "@")+1, 2)
	hosts = afterScheme[start:end]
	if !strings.Contains(hosts, ",") && !strings.HasPrefix(strings.ToUpper(hosts), "%2F") {
		return afterScheme, ""
	}
	return afterScheme[:start] + hostsPlaceholder + afterScheme[end:], hosts
}

// schemaConnector gives only connections that look for tables in one schema. A
// pooler refuses or drops that setting, and then the schema must be the user's default.
type schemaConnector struct {
	driver.Connector
	withoutSetting driver.Connector
}

func inSchema(config *pgx.ConnConfig, schema string) schemaConnector {
	verify := stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		var chosen bool
		err := conn.QueryRow(ctx, "SELECT COALESCE(current_schema() = $1, false)", schema).Scan(&chosen)
		if err == nil && !chosen {
			err = &fault.Error{Cause: NoSchema}
		}
		if err != nil {
			_ = conn.Close(ctx) // it was never used
		}
		return err
	})
	withSetting := config.Copy()
	withSetting.RuntimeParams["search_path"] = pgx.Identifier{schema}.Sanitize()
	return schemaConnector{Connector: stdlib.GetConnector(*withSetting, verify), withoutSetting: stdlib.GetConnector(*config, verify)}
}

func (c schemaConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code == protocolViolation && strings.Contains(failure.Message, "search_path") {
		return c.withoutSetting.Connect(ctx)
	}
	return conn, err
}

func (postgres) placeholder(position int) string { return "$" + strconv.Itoa(position) }

func (p postgres) classify(err error) (fault.Cause, string) {
	if errors.Is(err, pgconn.ErrConnClosed) {
		return fault.Network, ""
	}
	failure, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return "", ""
	}
	code := failure.Code
	_, connecting := errors.AsType[connectError](err)
	switch {
	case connecting && code == "42704", code == protocolViolation && strings.HasPrefix(failure.Message, "unsupported startup parameter"):
		return UnknownOption, p.settingIn(failure.Message)
	case code == protocolViolation:
		return poolerCause(failure.Message), code
	case failure.Routine == "check_enable_rls":
		return RowSecurity, ""
	case code == "42501", strings.HasPrefix(code, "28"):
		return fault.Denied, code
	case code == "42P01", code == "42703":
		return fault.NotFound, code
	case code == "3D000":
		return NoDatabase, code
	case code == "40001", code == "40P01", code == "55P03", code == "55006", code == "53300", code == "57P03":
		return fault.Throttled, code
	case code == "57P01", code == "57P02", code == "57P05", code == "40003", strings.HasPrefix(code, "08"):
		return fault.Network, code
	case code == "57014":
		return fault.Timeout, code
	case strings.HasPrefix(code, "23"):
		return fault.Conflict, code
	default:
		return fault.ServerError, code
	}
}

// settingIn returns the setting that a server's message names. It is taken from
// the URL, so that no text of the server's reaches a log.
func (p postgres) settingIn(message string) string {
	words := strings.FieldsFunc(message, func(char rune) bool { return strings.ContainsRune(` "«»:=`, char) })
	for _, name := range p.settings {
		if slices.Contains(words, name) {
			return name
		}
	}
	return ""
}

// poolerCause reads PgBouncer's message, which alone tells its errors apart.
func poolerCause(message string) fault.Cause {
	has := func(signs ...string) bool {
		return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(message, sign) })
	}
	switch {
	case has("no more connections allowed", "query_wait_timeout", "server login has been failing", "cannot connect to server", "client_login_timeout"):
		return fault.Throttled
	case has("server conn crashed", "server shutting down"):
		return fault.Network
	case has("authentication failed", "no such user", "role \"", "SSL required"):
		return fault.Denied
	case has("no such database", "does not exist"):
		return NoDatabase
	default:
		return fault.ServerError
	}
}
