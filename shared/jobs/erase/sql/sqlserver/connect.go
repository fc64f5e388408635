package sqlserver

import (
	"context"
	"database/sql/driver"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	mssql "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"

	"sexton/shared/azure/identity"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sql/engine"
)

// sqlAudience matches Azure SQL's audience in any cloud, such as https://database.usgovcloudapi.net/.
var sqlAudience = regexp.MustCompile(`^https://(database|sql)(\.[a-z0-9-]+)+/?$`)

func parse(afterScheme string) (engine.Source, error) {
	if strings.Contains(strings.ToLower(afterScheme), ";database") {
		return engine.Source{}, errors.New("has its options after semicolons, as JDBC and Prisma write them; write sqlserver://USER:PASSWORD@HOST?database=NAME")
	}
	address, err := engine.ParseAddress("sqlserver:" + afterScheme)
	if err != nil {
		return engine.Source{}, err
	}
	config, err := parseConfig(address)
	if err != nil {
		return engine.Source{}, err
	}
	connector := mssql.NewConnectorConfig(config)
	if config.User == "" {
		connector, err = mssql.NewActiveDirectoryTokenConnector(config, mssql.FedAuthADALWorkflowPassword, sqlTokens(identity.Default("")))
		if err != nil {
			return engine.Source{}, errors.New("cannot be used with Entra identity; give a user and a password")
		}
	}
	// Override a server's defaults: callers rely on row counts, and on each statement committing by itself.
	connector.SessionInitSQL = "SET NOCOUNT OFF; SET IMPLICIT_TRANSACTIONS OFF; SET TRANSACTION ISOLATION LEVEL READ COMMITTED"
	return engine.Source{Database: config.Database, Dialect: dialect{}, Connector: func(bool) driver.Connector { return connector }}, nil
}

// sqlTokens gives a token for the audience that the server names as the login
// starts. The server gets none that would open another service, and does not choose the issuer.
func sqlTokens(credential azcore.TokenCredential) func(ctx context.Context, audience, issuer string) (string, error) {
	return func(ctx context.Context, audience, _ string) (string, error) {
		if !sqlAudience.MatchString(audience) {
			return "", &fault.Error{Cause: fault.BadReply, Code: engine.ForeignAudience}
		}
		token, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{strings.TrimSuffix(audience, "/") + "/.default"}})
		return token.Token, err
	}
}

func parseConfig(address *url.URL) (msdsn.Config, error) {
	// By default the driver encrypts only the login, and trusts any certificate.
	options := url.Values{"encrypt": {"true"}, "app name": {"sexton"}}
	for key, values := range address.Query() {
		options[strings.ToLower(key)] = values
	}
	address.RawQuery = options.Encode()
	config, err := msdsn.Parse(address.String())
	switch {
	case err != nil:
		return config, errors.New("has a port or an option that SQL Server's driver refuses")
	case address.Hostname() == "" || config.Database == "":
		return config, errors.New("must name a host and a database, as in sqlserver://HOST?database=NAME")
	case options.Has("fedauth"):
		return config, errors.New("has the option fedauth; leave out it and the user to sign in with the app's Entra identity")
	case config.User == "" && !verifiesServer(config):
		return config, errors.New("has no user, so it signs in with Entra identity, whose token goes only to a verified server; remove encrypt and TrustServerCertificate")
	}
	return config, nil
}

// verifiesServer also counts the option serverCertificate, which pins the one certificate that is accepted.
func verifiesServer(config msdsn.Config) bool {
	return config.Encryption != msdsn.EncryptionOff && config.TLSConfig != nil &&
		(!config.TLSConfig.InsecureSkipVerify || config.TLSConfig.VerifyPeerCertificate != nil)
}

func (dialect) Placeholder(position int) string { return "@p" + strconv.Itoa(position) }

// Classify goes by the first known error of a reply. The last only says that the
// login failed, or that the statement was ended.
func (dialect) Classify(err error) (fault.Cause, string) {
	failure, ok := errors.AsType[mssql.Error](err)
	if !ok {
		return "", ""
	}
	for _, each := range append(slices.Clone(failure.All), failure) {
		if cause := causeOf(each.Number); cause != "" {
			return cause, strconv.Itoa(int(each.Number))
		}
	}
	return fault.ServerError, strconv.Itoa(int(failure.Number))
}

func causeOf(number int32) fault.Cause {
	switch number {
	case 229, 230, 262, 18456, 40615:
		return fault.Denied
	case 207, 208:
		return fault.NotFound
	case 4060, 4063:
		return engine.NoDatabase
	case 601, 1204, 1205, 1222, 3960, 41301, 41302, 41305, 41325, 41839, // another transaction was in the way
		8645, 8651, 10928, 10929, 10936, 40501, 49918, 49919, 49920, // the server is full
		615, 926, 4221, 40613, 42108, 42109: // the database is moving or waking
		return fault.Throttled
	case 233, 997, 6005, 10053, 10054, 10060, 40143, 40197, 40540: // the server ended the connection
		return fault.Network
	case 547:
		return fault.Conflict
	default:
		return ""
	}
}

// constraintName is used only on a message that holds no value of a row.
var constraintName = regexp.MustCompile(`constraint "([^"]{1,128})"`)

func (dialect) ConstraintOf(err error) string {
	if failure, ok := errors.AsType[mssql.Error](err); ok && failure.Number == 547 {
		if match := constraintName.FindStringSubmatch(failure.Message); match != nil {
			return match[1]
		}
	}
	return ""
}
