package sqldb

import (
	"context"
	"errors"
	"time"

	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/sqlconn"
)

// maxLockWaits is how often one pass waits at one target before the next has its turn.
// It is enough to single out two locked rows.
const maxLockWaits = 15

// errLocked means that a statement changed nothing, because another transaction has locked one of its rows.
var errLocked = errors.New("a row is locked")

// impatiently runs statements that wait only briefly for a lock, so that the other rows can go meanwhile.
func (w *work) impatiently(ctx context.Context, n *node, run func(session) error) error {
	s := w.wide
	s.db, s.impatient = &DB{conn: s.db.conn.WithoutLockRetries(), dialect: s.db.dialect}, true
	began := time.Now()
	err := run(s)
	if !s.db.conn.IsLockTimeout(err) {
		return err
	}
	// A trigger can give up on a lock at once.
	select {
	case <-time.After(sqlconn.LockWait - time.Since(began)):
	case <-ctx.Done():
	}
	if w.lockWaits++; w.lockWaits == 1 {
		w.skipsLocked = w.canSkipLocked(ctx)
	}
	if err := w.send(n, erase.Tally{Found: 1, Locked: true}); err != nil {
		return err
	}
	if w.lockWaits >= maxLockWaits {
		return errExhausted
	}
	return errLocked
}

// canSkipLocked tries the syntax, which MariaDB has only from 10.6 on.
func (w *work) canSkipLocked(ctx context.Context) bool {
	if _, isMySQL := w.dialect.(mySQL); !isMySQL {
		return true
	}
	_, err := w.wide.number(ctx, where("SELECT 1 FOR UPDATE SKIP LOCKED"))
	return err == nil
}
