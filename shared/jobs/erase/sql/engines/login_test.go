package engines_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/engines"
	"sexton/shared/testbed/entra"
	"sexton/shared/testbed/tds"
)

// connect returns the failure to run a query at a URL.
func connect(t *testing.T, address string) *fault.Error {
	t.Helper()
	source, err := engines.ParseURL(address)
	require.NoError(t, err, address)
	db := source.Open()
	defer db.Close()
	_, err = db.Int(t.Context(), "SELECT 1")
	require.Error(t, err)
	return fault.Of(err)
}

func startEntra(t *testing.T) *entra.Server {
	issuer, err := entra.Start(t.TempDir(), time.Hour)
	require.NoError(t, err)
	t.Cleanup(issuer.Close)
	for name, value := range issuer.Settings() {
		if name != "SSL_CERT_FILE" { // each URL says for itself what it trusts
			t.Setenv(name, value)
		}
	}
	return issuer
}

func startSQLServer(t *testing.T, options tds.Options) *tds.Server {
	server, err := tds.Start(options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Close() })
	return server
}

// withNegativeSerial edits a certificate, since Go refuses to make such a one.
func withNegativeSerial(config *tls.Config) *tls.Config {
	certificate := config.Certificates[0]
	raw := bytes.Clone(certificate.Leaf.Raw)
	// After the version come the tag and the length of the serial number.
	version := []byte{0xA0, 3, 2, 1, 2}
	serial := raw[bytes.Index(raw, version)+len(version)+2:]
	serial[0] = 0x80
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{raw}, PrivateKey: certificate.PrivateKey}}}
}

func TestSQLServersCertificateIsTrustedOrBlamed(t *testing.T) {
	const reachedLogin = "18456"
	issuer := startEntra(t)
	outdated := issuer.TLS.Clone()
	outdated.MinVersion, outdated.MaxVersion = tls.VersionTLS10, tls.VersionTLS10
	for _, c := range []struct {
		tls           *tls.Config
		options, code string
	}{
		{issuer.TLS, "", engine.UntrustedCertificate},
		{issuer.TLS, "&certificate=" + issuer.CertFile, reachedLogin},
		{issuer.TLS, "&certificate=" + issuer.CertFile + "&hostNameInCertificate=other.invalid", engine.UntrustedCertificate},
		{issuer.TLS, "&serverCertificate=" + issuer.CertFile, reachedLogin},
		{withNegativeSerial(issuer.TLS), "", engine.UntrustedCertificate},
		{withNegativeSerial(issuer.TLS), "&serverCertificate=" + issuer.CertFile, engine.UntrustedCertificate},
		{withNegativeSerial(issuer.TLS), "&TrustServerCertificate=true", reachedLogin},
		{outdated, "&TrustServerCertificate=true", engine.TLSHandshake},
		{nil, "", engine.ServerHasNoTLS},
	} {
		server := startSQLServer(t, tds.Options{TLS: c.tls})
		assert.Equal(t, c.code, connect(t, "sqlserver://sa:pw@"+server.Addr().String()+"?database=app"+c.options).Code, c.options)
	}
}

func TestSQLServerGetsATokenForItsOwnCloudAndNoOtherService(t *testing.T) {
	issuer := startEntra(t)
	for audience, resource := range map[string]string{
		"https://database.windows.net/":               "https://database.windows.net",
		"https://database.usgovcloudapi.net/":         "https://database.usgovcloudapi.net",
		"https://database.chinacloudapi.cn":           "https://database.chinacloudapi.cn",
		"https://storage.azure.com/":                  "",
		"https://database.windows.net@vault.invalid/": "",
		"https://sql.invalid/ https://vault.invalid/": "",
	} {
		server := startSQLServer(t, tds.Options{TLS: issuer.TLS, Audience: audience})
		failure := connect(t, "sqlserver://"+server.Addr().String()+"?database=app&serverCertificate="+issuer.CertFile)
		_, token := server.Seen()
		if resource == "" {
			assert.Equal(t, engine.ForeignAudience, failure.Code, audience)
			assert.Empty(t, token, audience)
		} else {
			grant, _ := issuer.Grant(token)
			assert.Equal(t, resource, grant.Resource)
		}
	}
}

func TestSQLServersLoginIsJudgedByItsFirstError(t *testing.T) {
	issuer := startEntra(t)
	server := startSQLServer(t, tds.Options{TLS: issuer.TLS, Errors: []uint32{40613, 40197, 49918, 4060}})
	assert.Equal(t, engine.NoDatabase, connect(t, "sqlserver://sa:pw@"+server.Addr().String()+"?database=app&certificate="+issuer.CertFile).Cause)
	logins, _ := server.Seen()
	assert.Equal(t, 4, logins)
}

// startPostgresTLS serves PostgreSQL's protocol as far as a refused password.
func startPostgresTLS(t *testing.T, config *tls.Config) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			// The client reports any failure.
			_, _ = io.CopyN(io.Discard, conn, 8)
			_, _ = conn.Write([]byte("S"))
			secure := tls.Server(conn, config)
			backend := pgproto3.NewBackend(secure, secure)
			if _, err := backend.ReceiveStartupMessage(); err == nil {
				backend.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: "28P01"})
				_ = backend.Flush()
			}
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestPostgresHonoursEachTLSOption(t *testing.T) {
	const reachedLogin = "28P01"
	issuer := startEntra(t)
	config := issuer.TLS.Clone()
	config.MaxVersion = tls.VersionTLS12
	address := startPostgresTLS(t, config)
	for options, code := range map[string]string{
		"sslmode=require":                                    reachedLogin,
		"sslmode=verify-ca":                                  engine.UntrustedCertificate,
		"sslmode=require&sslaccept=strict":                   engine.UntrustedCertificate,
		"sslaccept=strict&sslcert=" + issuer.CertFile:        reachedLogin,
		"sslaccept=accept_invalid_certs&sslcert=missing.pem": reachedLogin,
		"sslmode=require&ssl_min_protocol_version=TLSv1.2":   reachedLogin,
		"sslmode=require&ssl_min_protocol_version=TLSv1.3":   engine.TLSHandshake,
		"sslmode=verify-full&sslrootcert=" + issuer.CertFile: reachedLogin,
		"sslmode=verify-full&sslrootcert=" + issuer.CertFile + "&host=other.invalid&hostaddr=127.0.0.1": engine.UntrustedCertificate,
	} {
		assert.Equal(t, code, connect(t, "postgres://u:pw@"+address+"/app?"+options).Code, options)
	}
}

func TestAnOptionThatCannotBeHonouredIsNamed(t *testing.T) {
	for address, want := range map[string]string{
		"postgres://127.0.0.1/app?gssencmode=require":              "gssencmode=disable or prefer",
		"postgres://127.0.0.1/app?sslcrl=revoked.pem":              "option sslcrl",
		"postgres://127.0.0.1/app?sslidentity=client.p12":          "option sslidentity",
		"postgres://127.0.0.1/app?replication=database":            "replication=0",
		"postgres://127.0.0.1/app?sslaccept=maybe":                 "sslaccept=strict",
		"postgres://127.0.0.1/app?hostaddr=127.0.0.1,127.0.0.2":    "hostaddr",
		"postgres://127.0.0.1/app?ssl_max_protocol_version=SSLv3":  "such as TLSv1.2",
		"mysql://127.0.0.1/app?sslidentity=client.p12":             `"sslidentity"`,
		"mysql://127.0.0.1/app?ssl-cert=client.pem":                "option ssl-cert",
		"mysql://127.0.0.1/app?ssl-ca=missing.pem":                 "readable file",
		"mysql://127.0.0.1/app?tls=false&sslaccept=strict":         "disagree",
		"sqlserver://127.0.0.1:1433;database=app;password=hunter2": "after semicolons",
	} {
		_, err := engines.ParseURL(address)
		assert.ErrorContains(t, err, want, address)
	}
}

func TestPostgresTakesLibpqsHosts(t *testing.T) {
	for _, address := range []string{
		"postgres://u:p,w@127.0.0.1:5432,127.0.0.2:5433/app?target_session_attrs=read-write",
		"postgres://[::1]:5432,[::1]:5433/app",
		"postgres://%2Fvar%2Frun%2Fpostgresql/app",
		"postgres:///app?host=/var/run/postgresql",
	} {
		source, err := engines.ParseURL(address)
		require.NoError(t, err, address)
		assert.Equal(t, "postgres app", source.String())
	}
}
