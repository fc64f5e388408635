package sqlconn

import (
	"context"
	"database/sql/driver"
	"errors"
)

// mysqlSettings override all that a server's defaults or its init_connect could
// change about which rows a statement sees, and about what a delete does. The
// comment is read by MariaDB alone, which cuts a recursion short without an error.
var mysqlSettings = []string{
	`SET time_zone = '+00:00', autocommit = 1, completion_type = 0, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION',
		foreign_key_checks = 1, sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0, sql_auto_is_null = 0, innodb_lock_wait_timeout = 1
		/*M!100304 , system_versioning_asof = DEFAULT, max_recursive_iterations = 4294967295 */`,
	// Under READ UNCOMMITTED, a guard would believe a delete that is later rolled back.
	"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
}

// mysqlSession gives each new connection those settings.
type mysqlSession struct {
	driver.Connector
}

func (s mysqlSession) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := s.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	for _, statement := range mysqlSettings {
		if _, err := conn.(driver.ExecerContext).ExecContext(ctx, statement, nil); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
	}
	return conn, nil
}
