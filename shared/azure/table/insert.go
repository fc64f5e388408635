package table

import (
	"context"
	"maps"
	"sync"

	"golang.org/x/time/rate"

	"sexton/shared/core/fault"
)

// MaxInserts is how many inserts a client's connections are meant for at once.
const MaxInserts = maxDeleters

// Inserter adds rows to a table, and replaces none. It is safe for concurrent use.
type Inserter struct {
	table *Table
	pace  pacing

	mu sync.Mutex
	// partitions has a limiter for each partition that was written lately.
	partitions map[string]*rate.Limiter
}

// NewInserter returns an inserter with the account's and the partitions' limits of a deletion at that [Plan.MaxRate].
func (t *Table) NewInserter(maxRate int) *Inserter {
	return &Inserter{table: t, pace: newPacing(maxRate), partitions: map[string]*rate.Limiter{}}
}

// Insert adds the row that a [Row.Entity] holds. It returns false if a row has
// those keys, which can be this one after a reply was lost.
func (i *Inserter) Insert(ctx context.Context, partition string, entity []byte) (inserted bool, err error) {
	if err := i.pace.wait(ctx, i.limiterOf(partition), 1); err != nil {
		return false, err
	}
	err = call(ctx, func() { i.pace.throttled(0) }, func(ctx context.Context) error { return i.table.insert(ctx, entity) })
	if err != nil && fault.Of(err).Code == "EntityAlreadyExists" {
		return false, nil
	}
	return err == nil, err
}

func (i *Inserter) limiterOf(partition string) *rate.Limiter {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.partitions[partition] == nil {
		// A full limiter holds nothing back, so forgetting it changes no rate.
		if len(i.partitions) >= maxPage {
			maps.DeleteFunc(i.partitions, func(_ string, limiter *rate.Limiter) bool { return limiter.Tokens() >= maxPage })
		}
		i.partitions[partition] = i.pace.newPartition(0, 0)
	}
	return i.partitions[partition]
}
