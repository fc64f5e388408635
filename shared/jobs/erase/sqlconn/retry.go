package sqlconn

import (
	"context"
	"errors"
	"strings"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
)

// StatementTimeout bounds one statement, with all of its retries. Most failovers are shorter.
const StatementTimeout = time.Minute

func withRetries[T any](ctx context.Context, db *DB, call func(context.Context) (T, error)) (T, error) {
	if db.tx != nil {
		return call(ctx) // the transaction translates the error, and is retried as a whole
	}
	ctx, cancel := context.WithTimeout(ctx, StatementTimeout)
	defer cancel()
	var none T
	// transient is the last failure, if it is to be retried.
	var transient error
	policy := retry.Policy{FirstPause: 20 * time.Millisecond, LongestPause: 4 * time.Second, Retryable: func(error) bool { return transient != nil }}
	result, err := retry.Value(ctx, policy, func() (T, error) {
		result, err := call(ctx)
		if err == nil {
			return result, nil
		}
		failure := db.translate(err)
		if ctx.Err() == nil {
			transient = nil
			if db.retryable(err, failure) {
				transient = failure
			}
		}
		return none, failure
	})
	switch {
	case err == nil || ctx.Err() == nil:
		return result, err
	case transient != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return none, transient // it says why the time ran out
	default:
		// Each driver reports a cancelled statement differently, some as a server's error.
		return none, fault.From(Service, ctx.Err())
	}
}

// retryable reports whether a failure may pass by itself, and the statement may be sent again.
func (db *DB) retryable(err error, failure *fault.Error) bool {
	if failure.Cause == fault.Throttled {
		// The database has said that the statement had no effect.
		return !db.returnsLockTimeouts || !db.IsLockTimeout(failure)
	}
	if _, connecting := errors.AsType[connectError](err); connecting {
		if cause, code := db.driver.classify(err); cause == fault.Network && code != "" {
			return true // the server has said that it is going down
		}
		// Before the first connection these mean a wrong URL, and later a restart or a failover.
		return db.connector.reached.Load() && (failure.Cause == fault.Network || failure.Cause == fault.Timeout || failure.Cause == NoDatabase)
	}
	_, unrepeatable := errors.AsType[unrepeatableError](err)
	return failure.Cause == fault.Network && !unrepeatable
}

// unrepeatableError is the failure of a write that must not be made twice. After
// a lost connection, nobody knows whether it was committed.
type unrepeatableError struct{ error }

func (e unrepeatableError) Unwrap() error { return e.error }

// markInsert makes the failure of an INSERT that commits by itself an [unrepeatableError].
func (db *DB) markInsert(statement string, err error) error {
	if err != nil && db.tx == nil && strings.HasPrefix(strings.TrimSpace(statement), "INSERT") {
		return unrepeatableError{err}
	}
	return err
}
