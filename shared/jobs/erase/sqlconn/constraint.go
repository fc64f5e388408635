package sqlconn

import (
	"errors"
	"regexp"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	mssql "github.com/microsoft/go-mssqldb"

	"sexton/shared/core/fault"
)

// RowSecurity is the cause when a policy may hide rows from a statement.
const RowSecurity fault.Cause = "row_security"

// These are used only on messages that hold no value of a row.
var (
	mysqlConstraint     = regexp.MustCompile("(?i)constraint [`'\"]([^`'\"]{1,128})[`'\"]")
	sqlServerConstraint = regexp.MustCompile(`constraint "([^"]{1,128})"`)
)

// constraintOf returns the name of the violated constraint, if the driver's error has one.
func constraintOf(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.ConstraintName
	}
	var match []string
	if failure, ok := errors.AsType[*mysql.MySQLError](err); ok {
		switch failure.Number {
		case 1451, 1452, 3819, 4025:
			match = mysqlConstraint.FindStringSubmatch(failure.Message)
		}
	}
	if failure, ok := errors.AsType[mssql.Error](err); ok && failure.Number == 547 {
		match = sqlServerConstraint.FindStringSubmatch(failure.Message)
	}
	if match == nil {
		return ""
	}
	return match[1]
}
