package erase

import (
	"context"
	"time"

	"sexton/shared/core/fault"
)

var errLeaseLost = &fault.Error{Cause: LeaseLost}

// keepLease renews a lease until stop is called. If renewals fail, the returned
// context ends before the database can give the task to another worker.
//
// Only the database's clock decides when a lease ends. The local clock measures
// from the moment a claim or a renewal was sent, so it errs on the early side.
func keepLease(ctx context.Context, claimedAt time.Time, lease time.Duration, renew func(context.Context) error) (leased context.Context, stop func()) {
	leased, end := context.WithCancelCause(ctx)
	safeFor, interval := lease*4/5, lease/5
	expiry := time.AfterFunc(time.Until(claimedAt.Add(safeFor)), func() { end(errLeaseLost) })
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		end(fault.Guard(func() error {
			ticker := time.NewTicker(interval)
			defer ticker.Stop()
			for {
				select {
				case <-leased.Done():
					return nil
				case <-ticker.C:
				}
				sent := time.Now()
				// A failure other than a lost lease is retried at the next tick.
				if err := renew(leased); err == nil {
					expiry.Reset(time.Until(sent.Add(safeFor)))
				} else if fault.Is(err, LeaseLost) {
					return err
				}
			}
		}))
	}()
	return leased, func() {
		end(nil)
		<-stopped
		expiry.Stop()
	}
}
