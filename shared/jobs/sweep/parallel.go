package sweep

import (
	"context"

	"golang.org/x/sync/errgroup"

	"sexton/shared/azure/state"
	"sexton/shared/core/fault"
)

// mapParallel calls work for each item, [state.ReadsAtOnce] at a time, and returns
// the results in the order of the items. The first error cancels the other calls.
func mapParallel[Item, Result any](ctx context.Context, items []Item, work func(context.Context, Item) (Result, error)) ([]Result, error) {
	results := make([]Result, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(state.ReadsAtOnce)
	for i, item := range items {
		group.Go(func() error {
			return fault.Guard(func() (err error) {
				results[i], err = work(ctx, item)
				return err
			})
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return results, nil
}
