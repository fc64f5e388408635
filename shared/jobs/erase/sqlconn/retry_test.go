package sqlconn

import (
	"context"
	"io"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	mssql "github.com/microsoft/go-mssqldb"
	"github.com/stretchr/testify/assert"

	"sexton/shared/core/fault"
)

func TestATransientFailureIsRetriedForAMinute(t *testing.T) {
	pg := func(code, message string) error { return &pgconn.PgError{Code: code, Message: message} }
	refused := connectError{&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}}
	for name, c := range map[string]struct {
		driver           driverRules
		err              error
		reached, retried bool
		cause            fault.Cause
	}{
		"a deadlock":                     {driver: postgres{}, err: pg("40P01", ""), retried: true, cause: fault.Throttled},
		"a deadlock of an insert":        {driver: mySQL{}, err: unrepeatableError{&mysql.MySQLError{Number: 1213}}, retried: true, cause: fault.Throttled},
		"a server that is starting":      {driver: postgres{}, err: connectError{pg("57P03", "")}, retried: true, cause: fault.Throttled},
		"a full pooler":                  {driver: postgres{}, err: pg("08P01", "query_wait_timeout"), retried: true, cause: fault.Throttled},
		"a cluster that is not ready":    {driver: mySQL{}, err: &mysql.MySQLError{Number: 1047}, retried: true, cause: fault.Throttled},
		"a paused database":              {driver: sqlServer{}, err: connectError{mssql.Error{Number: 40613}}, retried: true, cause: fault.Throttled},
		"a failover during the login":    {driver: sqlServer{}, err: connectError{mssql.Error{Number: 40197}}, retried: true, cause: fault.Network},
		"a shutdown":                     {driver: postgres{}, err: pg("57P01", ""), retried: true, cause: fault.Network},
		"a lost connection":              {driver: mySQL{}, err: mysql.ErrInvalidConn, retried: true, cause: fault.Network},
		"a server that has gone":         {driver: postgres{}, err: refused, reached: true, retried: true, cause: fault.Network},
		"an insert that was never sent":  {driver: postgres{}, err: unrepeatableError{refused}, reached: true, retried: true, cause: fault.Network},
		"a database that has gone":       {driver: sqlServer{}, err: connectError{mssql.Error{Number: 4060}}, reached: true, retried: true, cause: NoDatabase},
		"a server that was never there":  {driver: postgres{}, err: refused, cause: fault.Network},
		"a mistyped database":            {driver: sqlServer{}, err: connectError{mssql.Error{Number: 4060}}, cause: NoDatabase},
		"a changed password":             {driver: postgres{}, err: connectError{pg("28P01", "")}, reached: true, cause: fault.Denied},
		"an insert without an answer":    {driver: postgres{}, err: unrepeatableError{io.ErrUnexpectedEOF}, reached: true, cause: fault.Network},
		"the server's statement timeout": {driver: postgres{}, err: pg("57014", ""), cause: fault.Timeout},
		"an internal error":              {driver: postgres{}, err: pg("XX000", ""), cause: fault.ServerError},
	} {
		synctest.Test(t, func(t *testing.T) {
			db, start, tries := &DB{driver: c.driver, connector: new(connector)}, time.Now(), 0
			db.connector.reached.Store(c.reached)
			_, err := withRetries(t.Context(), db, func(context.Context) (int, error) {
				tries++
				return 0, c.err
			})
			assert.Equal(t, c.cause, fault.Of(err).Cause, name)
			if c.retried {
				assert.Equal(t, time.Minute, time.Since(start), name)
				assert.InDelta(t, 25, tries, 15, name)
			} else {
				assert.Equal(t, 1, tries, name)
			}
		})
	}
}

func TestRetriesEndWithTheirContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		start := time.Now()
		_, err := withRetries(ctx, &DB{driver: postgres{}}, func(context.Context) (int, error) { return 0, &pgconn.PgError{Code: "40001"} })
		assert.Equal(t, fault.Canceled, fault.Of(err).Cause)
		assert.Equal(t, time.Second, time.Since(start))
	})
}
