package sqlconn

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// pgx sends every option that it does not know to the server, as a setting. This
// file takes out those that libpq and Prisma define for the client.

// prismaTuning are Prisma's options for its own pool, on any engine.
var prismaTuning = []string{
	"connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size",
	"max_connection_lifetime", "max_idle_connection_lifetime",
}

// ignoredOptions change neither which database is reached nor how safely. Go
// sends keepalives anyway, and Sexton is always fit for a pooler.
var ignoredOptions = append([]string{
	"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout", "load_balance_hosts",
	"sslcompression", "sslkeylogfile", "gsslib", "gssdelegation", "pgbouncer",
}, prismaTuning...)

// limitedOptions ask for what the driver cannot do, unless they have one of these values.
var limitedOptions = map[string][]string{
	"gssencmode": {"disable", "prefer"}, "replication": {"0", "false", "off", "no"},
	"requiressl": {"0", "1"}, "sslaccept": {"strict", "accept_invalid_certs"},
	"sslcrl": nil, "sslcrldir": nil, "requirepeer": nil, "sslidentity": nil, "scram_client_key": nil, "scram_server_key": nil,
	"oauth_issuer": nil, "oauth_client_id": nil, "oauth_client_secret": nil, "oauth_scope": nil,
}

// postgresConfig reads a URL as libpq or Prisma would. The schema is Prisma's option, or "".
func postgresConfig(address string, options url.Values) (config *pgx.ConnConfig, schema string, err error) {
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
			return nil, "", unsupportedOption(name, limitedOptions[name]...)
		}
	}
	if err := limitTLSVersions(config, take("ssl_min_protocol_version"), take("ssl_max_protocol_version")); err != nil {
		return nil, "", err
	}
	if err := useHostAddresses(config, take("hostaddr")); err != nil {
		return nil, "", err
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	fallbackName := take("fallback_application_name")
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], fallbackName, "sexton")
	config.RuntimeParams["client_encoding"] = "UTF8"
	if !options.Has("default_query_exec_mode") {
		// The default mode names its prepared statements, which a pooler does not keep.
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	return config, take("schema"), nil
}

func unsupportedOption(name string, allowed ...string) error {
	if len(allowed) == 0 {
		return fmt.Errorf("has the option %s, which Sexton's driver cannot honour; remove it", name)
	}
	return fmt.Errorf("must have %s=%s, or leave it out", name, strings.Join(allowed, " or "))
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
