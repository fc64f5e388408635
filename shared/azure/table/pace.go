package table

import (
	"context"
	"time"

	"golang.org/x/time/rate"
)

const (
	// maxReaders is more than enough to reach the account's limit.
	maxReaders = 16
	// maxDeleters limits the delete requests in flight, and maxRowsInFlight the
	// total rows in them.
	maxDeleters     = 128
	maxRowsInFlight = 5120
	// keyBytesPerRow is how many bytes of keys count as one more row in flight. A
	// transaction holds its keys percent-encoded, and the SDK copies it several times.
	keyBytesPerRow = 128
	// throttlePenalty is the rows by which a throttled request holds back a run without a
	// rate of its own. A few such steps leave enough room for requests that overtake each other.
	throttlePenalty = 30
	// maxBytesRead limits the pages that the readers hold together.
	maxBytesRead = maxReaders * maxPageBytes
)

// pace is the concurrency and the rate limits of one deletion.
type pace struct {
	readers, pageSize int
	account           *limiter
	partitionRate     rate.Limit
	// prepaid charges a page before it is read. At the account's own limit, pages
	// that are charged afterwards come in bursts, which the service throttles.
	prepaid bool
}

func newPace(maxRate int) pace {
	if maxRate == 0 {
		return pace{readers: maxReaders, pageSize: maxPage, account: newLimiter(0), partitionRate: PartitionLimit, prepaid: true}
	}
	// Rows count against the limit only after they are read. To keep bursts small,
	// one page holds at most a quarter of a second's rows, and the pages of all
	// readers together at most one second's.
	readers := min(max(maxRate/500, 1), maxReaders)
	p := pace{readers: readers, pageSize: min(max(maxRate/max(readers, 4), 1), maxPage)}
	p.account = newLimiter(maxRate)
	p.account.charge(p.pageSize) // start without a burst, so that a short run keeps the rate too
	// Lower the per-partition rate too: live traffic needs capacity in its own
	// partition, not only in the account.
	p.partitionRate = rate.Limit(min(max(maxRate*PartitionLimit/AccountLimit, PartitionLimit/2), PartitionLimit))
	return p
}

// throttled notes that the service turned away a request for that many rows. It
// caps the rest of the run at the account's published limit: retry pauses alone
// would leave nearly every second request throttled.
func (p pace) throttled(rows int) {
	// The service did not count those rows. A run with a rate of its own does, to leave more room.
	if p.prepaid {
		p.account.charge(throttlePenalty - rows)
	}
	p.account.limitTo(AccountLimit)
}

func (p pace) beforeRead(ctx context.Context, asked int) error {
	if !p.prepaid {
		return nil
	}
	return p.account.wait(ctx, asked)
}

func (p pace) afterRead(ctx context.Context, partition *rate.Limiter, asked, cost int) error {
	if !p.prepaid {
		return p.wait(ctx, partition, cost)
	}
	p.account.charge(cost - asked)
	return waitForRate(ctx, partition, cost)
}

// wait waits until the partition's limiter, which may be nil, and the account's allow that many rows.
func (p pace) wait(ctx context.Context, partition *rate.Limiter, rows int) error {
	if err := waitForRate(ctx, partition, rows); err != nil {
		return err
	}
	return p.account.wait(ctx, rows)
}

// newPartition returns the limiter of a partition with more than one page of rows.
// A smaller one needs none: 1,000 reads and 1,000 deletes are within its limit.
func (p pace) newPartition(read, deleted int) *rate.Limiter {
	limiter := rate.NewLimiter(p.partitionRate, maxPage)
	limiter.ReserveN(time.Now(), read)
	limiter.ReserveN(time.Now(), deleted)
	return limiter
}

// waitForRate waits until the limiter, if there is one, has allowed that many rows.
// Limiter.Wait is not used because it fails early if the wait would pass ctx's deadline.
func waitForRate(ctx context.Context, limiter *rate.Limiter, rows int) error {
	if limiter == nil || rows == 0 {
		return ctx.Err()
	}
	select {
	case <-time.After(limiter.ReserveN(time.Now(), rows).Delay()):
	case <-ctx.Done():
	}
	return ctx.Err()
}
