package sqlconn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"sexton/shared/core/fault"
)

// plainName evens out the spellings of MySQL's clients, such as ssl-mode and SSL_MODE.
func plainName(text string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(text))
}

// mysqlTLSModes gives the driver's value for each value of tls, ssl-mode and Prisma's sslaccept.
var mysqlTLSModes = map[string]string{
	"true": "true", "verifyca": "true", "verifyidentity": "true", "verifyfull": "true", "strict": "true",
	"skipverify": "skip-verify", "require": "skip-verify", "required": "skip-verify", "acceptinvalidcerts": "skip-verify",
	"preferred": "preferred", "prefer": "preferred",
	"false": "false", "disable": "false", "disabled": "false",
}

// applyMySQLOptions reads the options itself. The driver would send those that
// it does not know to the server, as a SET statement.
func applyMySQLOptions(config *mysql.Config, address *url.URL) error {
	options, mode, authority := address.Query(), "", ""
	for _, key := range slices.Sorted(maps.Keys(options)) {
		value := options.Get(key)
		switch plainName(key) {
		case "tls", "sslmode", "sslaccept":
			given, known := mysqlTLSModes[plainName(value)]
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
				return unsupportedOption("ssl-cert")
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
			if !slices.Contains(prismaTuning, key) {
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
