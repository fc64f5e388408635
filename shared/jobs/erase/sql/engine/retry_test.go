package engine_test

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
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/engines"
)

func TestATransientFailureIsRetriedForAMinute(t *testing.T) {
	pg := func(code, message string) error { return &pgconn.PgError{Code: code, Message: message} }
	refused := engine.WhileConnecting(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED})
	for name, c := range map[string]struct {
		scheme           string
		err              error
		reached, retried bool
		cause            fault.Cause
	}{
		"a deadlock":                     {scheme: "postgres", err: pg("40P01", ""), retried: true, cause: fault.Throttled},
		"a deadlock of an insert":        {scheme: "mysql", err: engine.Unrepeatable(&mysql.MySQLError{Number: 1213}), retried: true, cause: fault.Throttled},
		"a server that is starting":      {scheme: "postgres", err: engine.WhileConnecting(pg("57P03", "")), retried: true, cause: fault.Throttled},
		"a full pooler":                  {scheme: "postgres", err: pg("08P01", "query_wait_timeout"), retried: true, cause: fault.Throttled},
		"a cluster that is not ready":    {scheme: "mysql", err: &mysql.MySQLError{Number: 1047}, retried: true, cause: fault.Throttled},
		"a paused database":              {scheme: "sqlserver", err: engine.WhileConnecting(mssql.Error{Number: 40613}), retried: true, cause: fault.Throttled},
		"a failover during the login":    {scheme: "sqlserver", err: engine.WhileConnecting(mssql.Error{Number: 40197}), retried: true, cause: fault.Network},
		"a shutdown":                     {scheme: "postgres", err: pg("57P01", ""), retried: true, cause: fault.Network},
		"a lost connection":              {scheme: "mysql", err: mysql.ErrInvalidConn, retried: true, cause: fault.Network},
		"a server that has gone":         {scheme: "postgres", err: refused, reached: true, retried: true, cause: fault.Network},
		"an insert that was never sent":  {scheme: "postgres", err: engine.Unrepeatable(refused), reached: true, retried: true, cause: fault.Network},
		"a database that has gone":       {scheme: "sqlserver", err: engine.WhileConnecting(mssql.Error{Number: 4060}), reached: true, retried: true, cause: engine.NoDatabase},
		"a server that was never there":  {scheme: "postgres", err: refused, cause: fault.Network},
		"a mistyped database":            {scheme: "sqlserver", err: engine.WhileConnecting(mssql.Error{Number: 4060}), cause: engine.NoDatabase},
		"a changed password":             {scheme: "postgres", err: engine.WhileConnecting(pg("28P01", "")), reached: true, cause: fault.Denied},
		"an insert without an answer":    {scheme: "postgres", err: engine.Unrepeatable(io.ErrUnexpectedEOF), reached: true, cause: fault.Network},
		"the server's statement timeout": {scheme: "postgres", err: pg("57014", ""), cause: fault.Timeout},
		"an internal error":              {scheme: "postgres", err: pg("XX000", ""), cause: fault.ServerError},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, tries := time.Now(), 0
			err := sourceOf(t, c.scheme).Retry(t.Context(), c.reached, func(context.Context) (int, error) {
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
		err := sourceOf(t, "postgres").Retry(ctx, false, func(context.Context) (int, error) { return 0, &pgconn.PgError{Code: "40001"} })
		assert.Equal(t, fault.Canceled, fault.Of(err).Cause)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func sourceOf(t *testing.T, scheme string) engine.Source {
	source, err := engines.ParseURL(scheme + map[bool]string{false: "://u:p@127.0.0.1/app", true: "://u:p@127.0.0.1?database=app"}[scheme == "sqlserver"])
	require.NoError(t, err)
	return source
}
