package sqlconn

import (
	"time"

	"sexton/shared/core/fault"
)

// LockWait is how long a statement that changes rows should wait for one that is locked.
// It is the least that MySQL allows, and every MySQL connection has it.
const LockWait = time.Second

// WithoutLockRetries returns the same pool, for a caller that works around a locked row itself.
func (db *DB) WithoutLockRetries() *DB {
	impatient := *db
	impatient.returnsLockTimeouts = true
	return &impatient
}

// IsLockTimeout reports whether a statement gave up its wait for a lock, and so had no effect.
func (db *DB) IsLockTimeout(err error) bool {
	return fault.Is(err, fault.Throttled) && fault.Of(err).Code == db.driver.lockTimeoutCode()
}

func (postgres) lockTimeoutCode() string  { return "55P03" }
func (mySQL) lockTimeoutCode() string     { return "1205" }
func (sqlServer) lockTimeoutCode() string { return "1222" }

// lockTimeoutCode matches no error: SQLite locks the whole file, so there is no way around.
func (sqLite) lockTimeoutCode() string { return "none" }
