package sqlconn

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"sexton/shared/core/fault"
)

type mySQL struct{}

func mysqlSource(address *url.URL) (Source, error) {
	config := mysql.NewConfig()
	config.User = address.User.Username()
	config.Passwd, _ = address.User.Password()
	config.Net, config.Addr = "tcp", net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "3306"))
	config.DBName = strings.Trim(address.Path, "/")
	if address.Hostname() == "" || config.DBName == "" {
		return Source{}, errors.New("must name a host and a database, as in mysql://USER:PASSWORD@HOST/DATABASE")
	}
	config.Timeout = connectTimeout
	if err := applyMySQLOptions(config, address); err != nil {
		return Source{}, err
	}
	// Count the rows that an UPDATE matched, as the other engines do, and not only those that it changed.
	config.ClientFoundRows = true
	// The driver would write raw errors to standard error.
	config.Logger = &mysql.NopLogger{}
	err := config.Apply(mysql.Charset("utf8mb4", ""))
	connector, connectorErr := mysql.NewConnector(config)
	if errors.Join(err, connectorErr) != nil {
		return Source{}, errors.New("is refused by MySQL's driver; check its host and options")
	}
	return Source{engine: MySQL, database: config.DBName, driver: mySQL{}, connector: func(bool) driver.Connector { return mysqlSession{connector} }}, nil
}

func (mySQL) placeholder(int) string { return "?" }

func (mySQL) classify(err error) (fault.Cause, string) {
	if errors.Is(err, mysql.ErrInvalidConn) {
		return fault.Network, ""
	}
	failure, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return "", ""
	}
	code := strconv.Itoa(int(failure.Number))
	switch failure.Number {
	case 1044, 1045, 1130, 1142, 1143, 1698, 3159:
		return fault.Denied, code
	case 1054, 1146:
		return fault.NotFound, code
	case 1049:
		return NoDatabase, code
	case 1020, 1205, 1213, 1412, 1614, 1615, 3101, // another transaction was in the way
		1040, 1047, 1135, 1203, 1226, 1637: // the server is full, or its cluster is not ready
		return fault.Throttled, code
	case 1053, 1158, 1159, 1160, 1161, 1927, 4031: // the server ended the connection
		return fault.Network, code
	case 1217, 1451:
		return fault.Conflict, code
	default:
		return fault.ServerError, code
	}
}
