package setup

import (
	"strings"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sqlconn"
)

// connectionMend says what to change in a database's URL, or nothing for another failure.
func connectionMend(failure *fault.Error) string {
	switch {
	case failure.Cause == sqlconn.UnknownOption:
		return "the server or its pooler refuses this option; correct it in " + DatabaseSetting + ", or remove it"
	case failure.Cause == sqlconn.NoSchema:
		return "check the option schema in " + DatabaseSetting + ", and that the user may use it; behind a pooler, also run ALTER ROLE … SET search_path to it"
	case failure.Code == sqlconn.UntrustedCertificate:
		return "the server's TLS certificate is not trusted, has expired or is for another name; in " + DatabaseSetting +
			" name the file of its authority as sslrootcert (PostgreSQL), ssl-ca (MySQL) or certificate (SQL Server), or see Connect in docs/erase.md"
	case failure.Code == sqlconn.TLSHandshake:
		return "the server and Sexton agree on no TLS version or cipher; enable TLS 1.2 on the server, and check the port and the TLS options in " + DatabaseSetting
	case failure.Code == sqlconn.ServerHasNoTLS:
		return "the server offers no TLS, which " + DatabaseSetting + " asks for; enable it on the server"
	case failure.Code == sqlconn.ForeignAudience:
		return "the server asked for an Entra token that is not for SQL, and got none; check the host in " + DatabaseSetting
	default:
		return ""
	}
}

// namedDatabaseMend is [DatabaseMend] for a database other than the queue's.
func namedDatabaseMend(name storeName, err error) string {
	if fault.Is(err, sqlconn.NoDatabase) {
		return "check the database's name or path in " + name.databaseSetting()
	}
	return strings.ReplaceAll(DatabaseMend(err), DatabaseSetting, name.databaseSetting())
}
