// Package sqldb owns the application's database: the task table in it, and the
// SQL targets and guards. The SQL that is particular to PostgreSQL, MySQL,
// SQLite or SQL Server is in files named for each. Its errors are faults.
//
// A write is one statement that commits by itself, so a worker that freezes leaves
// no transaction open for others to wait on. The exceptions are short: a batch of
// rows that refer to each other, on MySQL a batch whose trigger writes to a related table,
// and on PostgreSQL a read, for the settings that it needs.
package sqldb

import (
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sqlconn"
)

// The causes that only a database gives.
const (
	NoDatabase        fault.Cause = sqlconn.NoDatabase   // the URL names one that cannot be opened
	NotInitialized    fault.Cause = "not_initialized"    // there is no task table
	UnsupportedColumn fault.Cause = "unsupported_column" // ids cannot be compared exactly with its type
	RowSecurity       fault.Cause = sqlconn.RowSecurity  // a policy may hide the tenant's rows
	OtherNotation     fault.Cause = "other_notation"     // rows hold the tenant's GUID, but written differently
	// These refuse a type before anything is deleted. The fault's code says more.
	UnsupportedRelation fault.Cause = "unsupported_relation" // a view or the like that cannot serve as it is asked to
	AmbiguousTable      fault.Cause = "ambiguous_table"      // the search path would choose among tables of one name
	UnsafeSession       fault.Cause = "unsafe_session"       // the server has turned off foreign keys for this user
	UnsafeCascade       fault.Cause = "unsafe_cascade"       // a foreign key would change rows that must stay
	UnsafeGuard         fault.Cause = "unsafe_guard"         // a guard could miss a tenant that exists
	BadParent           fault.Cause = "bad_parent"           // a column cannot refer to its parent's
	BadValue            fault.Cause = "bad_value"            // a value of where or set does not suit its column
)

// The codes of a [fault.NotFound] for a name that is not in the catalog.
const (
	NoTable  = "NoSuchTable"
	NoColumn = "NoSuchColumn"
)

// DB is a database, and the SQL that its engine speaks.
type DB struct {
	conn    *sqlconn.DB
	dialect dialect
}

// Close closes the connections.
func (db *DB) Close() { db.conn.Close() }

// databaseFault returns a failure that this package found, and no driver reported.
func databaseFault(cause fault.Cause, code string) error {
	return &fault.Error{Service: sqlconn.Service, Cause: cause, Code: code}
}

// namedFault is a [databaseFault] that names the column or constraint at fault.
func namedFault(cause fault.Cause, code, name string) error {
	return &fault.Error{Service: sqlconn.Service, Cause: cause, Code: code, Constraint: name}
}
