package mysql

import (
	"crypto/x509"
	"net/url"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/entra"
)

func TestMySQLTakesPrismasOptions(t *testing.T) {
	issuer, err := entra.Start(t.TempDir(), time.Hour)
	require.NoError(t, err)
	defer issuer.Close()
	address, err := url.Parse("mysql://127.0.0.1/app?connection_limit=5&pool_timeout=2&connect_timeout=3&socket=/run/m.sock&sslaccept=strict&sslcert=" + issuer.CertFile)
	require.NoError(t, err)
	config := mysql.NewConfig()
	require.NoError(t, applyOptions(config, address))
	assert.Equal(t, []any{"unix", "/run/m.sock", 3 * time.Second}, []any{config.Net, config.Addr, config.Timeout})
	assert.Empty(t, config.Params)
	assert.False(t, config.TLS.InsecureSkipVerify)
	_, err = issuer.TLS.Certificates[0].Leaf.Verify(x509.VerifyOptions{Roots: config.TLS.RootCAs, DNSName: config.TLS.ServerName})
	assert.NoError(t, err)
}
