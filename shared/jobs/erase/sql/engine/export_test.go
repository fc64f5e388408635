package engine

import "context"

const IdleTimeout = idleTimeout

func WhileConnecting(err error) error { return ConnectError{err} }
func Unrepeatable(err error) error    { return unrepeatableError{err} }

func (db *DB) OpenConnections() int { return db.pool.Stats().OpenConnections }

// Retry makes a call as a pool makes a statement, if it has reached the server before or not.
func (s Source) Retry(ctx context.Context, reached bool, call func(context.Context) (int, error)) error {
	db := &DB{Dialect: s.Dialect, connector: new(connector)}
	db.connector.reached.Store(reached)
	_, err := withRetries(ctx, db, call)
	return err
}
