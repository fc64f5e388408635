package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"database/sql/driver"
	"errors"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/schema"
)

// protocolViolation is also the code of all of PgBouncer's own errors.
const protocolViolation = "08P01"

func parse(afterScheme string) (engine.Source, error) {
	afterScheme, hosts := cutHosts(afterScheme)
	address, err := engine.ParseAddress("postgres:" + afterScheme)
	if err != nil {
		return engine.Source{}, err
	}
	text := address.String()
	if hosts != "" {
		text = strings.Replace(text, hostsPlaceholder, hosts, 1)
	}
	config, schema, err := parseConfig(text, address.Query())
	if err != nil {
		return engine.Source{}, err
	}
	connector := stdlib.GetConnector(*config)
	if schema != "" {
		connector = inSchema(config, schema)
	}
	return engine.Source{
		Database: config.Database, Dialect: dialect{settings: slices.Sorted(maps.Keys(config.RuntimeParams))},
		Connector: func(bool) driver.Connector { return connector },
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
			err = &fault.Error{Cause: engine.NoSchema}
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

func (dialect) Placeholder(position int) string { return "$" + strconv.Itoa(position) }

func (p dialect) Classify(err error) (fault.Cause, string) {
	if errors.Is(err, pgconn.ErrConnClosed) {
		return fault.Network, ""
	}
	failure, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return "", ""
	}
	code := failure.Code
	_, connecting := errors.AsType[engine.ConnectError](err)
	switch {
	case connecting && code == "42704", code == protocolViolation && strings.HasPrefix(failure.Message, "unsupported startup parameter"):
		return engine.UnknownOption, p.settingIn(failure.Message)
	case code == protocolViolation:
		return poolerCause(failure.Message), code
	case failure.Routine == "check_enable_rls":
		return schema.RowSecurity, ""
	case code == "42501", strings.HasPrefix(code, "28"):
		return fault.Denied, code
	case code == "42P01", code == "42703":
		return fault.NotFound, code
	case code == "3D000":
		return engine.NoDatabase, code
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
func (p dialect) settingIn(message string) string {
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
		return engine.NoDatabase
	default:
		return fault.ServerError
	}
}

func (dialect) ConstraintOf(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.ConstraintName
	}
	return ""
}

// ignoredOptions change neither which database is reached nor how safely. Go
// sends keepalives anyway, and Sexton is always fit for a pooler.
var ignoredOptions = append([]string{
	"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout", "load_balance_hosts",
	"sslcompression", "sslkeylogfile", "gsslib", "gssdelegation", "pgbouncer",
}, engine.PrismaTuning...)

// limitedOptions ask for what the driver cannot do, unless they have one of these values.
var limitedOptions = map[string][]string{
	"gssencmode": {"disable", "prefer"}, "replication": {"0", "false", "off", "no"},
	"requiressl": {"0", "1"}, "sslaccept": {"strict", "accept_invalid_certs"},
	"sslcrl": nil, "sslcrldir": nil, "requirepeer": nil, "sslidentity": nil, "scram_client_key": nil, "scram_server_key": nil,
	"oauth_issuer": nil, "oauth_client_id": nil, "oauth_client_secret": nil, "oauth_scope": nil,
}

// parseConfig reads a URL as libpq or Prisma would. The schema is Prisma's option, or "".
// pgx sends every option that it does not know to the server, as a setting, so those for the client are taken out.
func parseConfig(address string, options url.Values) (config *pgx.ConnConfig, schema string, err error) {
	config, err = parseWithPgx(address, options)
	if err != nil {
		return nil, "", errors.New("has a port or an option that PostgreSQL's driver refuses; check sslmode and any certificate files")
	}
	take := func(name string) string {
		value := config.RuntimeParams[name]
		delete(config.RuntimeParams, name)
		return value
	}
	for _, name := range ignoredOptions {
		take(name)
	}
	for _, name := range slices.Sorted(maps.Keys(limitedOptions)) {
		if value := take(name); value != "" && !slices.Contains(limitedOptions[name], value) {
			return nil, "", engine.UnsupportedOption(name, limitedOptions[name]...)
		}
	}
	if err := limitTLSVersions(config, take("ssl_min_protocol_version"), take("ssl_max_protocol_version")); err != nil {
		return nil, "", err
	}
	if err := useHostAddresses(config, take("hostaddr")); err != nil {
		return nil, "", err
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, engine.ConnectTimeout)
	fallbackName := take("fallback_application_name")
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], fallbackName, "sexton")
	config.RuntimeParams["client_encoding"] = "UTF8"
	if !options.Has("default_query_exec_mode") {
		// The default mode names its prepared statements, which a pooler does not keep.
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	return config, take("schema"), nil
}

// parseWithPgx first adds the options of pgx that stand for others. The last of a name counts.
func parseWithPgx(address string, options url.Values) (*pgx.ConnConfig, error) {
	add := func(name, value string) {
		separator := "&"
		if !strings.Contains(address, "?") {
			separator = "?"
		}
		address = strings.TrimSuffix(address, "&") + separator + name + "=" + url.PathEscape(value)
	}
	switch {
	case options.Get("sslaccept") == "strict" && options.Get("sslmode") != "disable":
		add("sslmode", "verify-full")
	case options.Get("requiressl") == "1" && !options.Has("sslmode"):
		add("sslmode", "require")
	}
	config, err := pgx.ParseConfig(address)
	if err != nil && options.Has("sslcert") && !options.Has("sslkey") && !options.Has("sslrootcert") {
		// With no key to go with it, sslcert is Prisma's name for the server's authority.
		add("sslcert", "")
		if options.Get("sslaccept") != "accept_invalid_certs" {
			add("sslrootcert", options.Get("sslcert"))
		}
		config, err = pgx.ParseConfig(address)
	}
	if err == nil && options.Get("hostaddr") != "" && strings.HasPrefix(config.Host, "/") {
		// With no host, pgx has chosen a local socket.
		add("host", options.Get("hostaddr"))
		config, err = pgx.ParseConfig(address)
	}
	return config, err
}

var tlsVersions = map[string]uint16{
	"": 0, "tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
}

func limitTLSVersions(config *pgx.ConnConfig, lowest, highest string) error {
	minVersion, minKnown := tlsVersions[strings.ToLower(lowest)]
	maxVersion, maxKnown := tlsVersions[strings.ToLower(highest)]
	if !minKnown || !maxKnown {
		return errors.New("must have a version such as TLSv1.2 or TLSv1.3 in ssl_min_protocol_version and ssl_max_protocol_version")
	}
	attempts := []*tls.Config{config.TLSConfig}
	for _, fallback := range config.Fallbacks {
		attempts = append(attempts, fallback.TLSConfig)
	}
	for _, attempt := range attempts {
		if attempt != nil {
			attempt.MinVersion, attempt.MaxVersion = minVersion, maxVersion
		}
	}
	return nil
}

// useHostAddresses connects to the given addresses. The hosts' names still serve to verify certificates.
func useHostAddresses(config *pgx.ConnConfig, list string) error {
	if list == "" {
		return nil
	}
	hosts := []string{config.Host}
	for _, fallback := range config.Fallbacks {
		hosts = append(hosts, fallback.Host)
	}
	hosts, addresses := slices.Compact(hosts), strings.Split(list, ",")
	if len(addresses) != len(hosts) || slices.ContainsFunc(addresses, func(address string) bool { return net.ParseIP(address) == nil }) {
		return errors.New("must have one IP address in hostaddr for each host")
	}
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) {
		return []string{addresses[max(slices.Index(hosts, host), 0)]}, nil
	}
	return nil
}
