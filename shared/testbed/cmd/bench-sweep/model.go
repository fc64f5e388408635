package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"sexton/shared/azure/storage"
	"sexton/shared/testbed/tableserver"
)

const (
	modelRanges   = 10
	modelDeleters = 8
	// modelQueue is more than any scenario has transactions: the script's queue has no bound.
	modelQueue = 200_000
)

// runModel imitates the script: a reader for each leading digit, rows grouped by
// partition into transactions of 100, and eight deleters. The model is better than
// the script: its ranges leave no gap, and it retries after only 100 ms.
func runModel(ctx context.Context, server *tableserver.Server) (memory int64, err error) {
	options := aztables.ClientOptions{ClientOptions: storage.ClientOptions(modelRanges + modelDeleters)}
	options.Retry.MaxRetries = -1
	service, err := aztables.NewServiceClientFromConnectionString(server.ConnectionString(), &options)
	if err != nil {
		return 0, err
	}
	client := service.NewClient(tableName)
	queue := make(chan []aztables.TransactionAction, modelQueue)
	var readers, deleters errgroup.Group
	for digit := range modelRanges {
		readers.Go(func() error { return readRange(ctx, client, digit, queue) })
	}
	for range modelDeleters {
		deleters.Go(func() error {
			for actions := range queue {
				if _, err := retryUntilAccepted(ctx, func() (aztables.TransactionResponse, error) { return client.SubmitTransaction(ctx, actions, nil) }); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err = readers.Wait()
	close(queue)
	return 0, errors.Join(err, deleters.Wait())
}

func readRange(ctx context.Context, client *aztables.Client, digit int, queue chan<- []aztables.TransactionAction) error {
	filter := "Timestamp lt datetime'" + time.Now().Add(-retention).UTC().Format(time.RFC3339) + "'"
	if digit > 0 {
		filter += fmt.Sprintf(" and PartitionKey ge '%d'", digit)
	}
	if digit < modelRanges-1 {
		filter += fmt.Sprintf(" and PartitionKey lt '%d'", digit+1)
	}
	options := aztables.ListEntitiesOptions{Filter: &filter, Select: new("PartitionKey,RowKey")}
	for more := true; more; more = options.NextPartitionKey != nil {
		page, err := retryUntilAccepted(ctx, func() (aztables.ListEntitiesResponse, error) {
			return client.NewListEntitiesPager(&options).NextPage(ctx)
		})
		if err != nil {
			return err
		}
		options.NextPartitionKey, options.NextRowKey = page.NextPartitionKey, page.NextRowKey
		groups := map[string][]aztables.TransactionAction{}
		for _, entity := range page.Entities {
			var keys struct{ PartitionKey string }
			if err := json.Unmarshal(entity, &keys); err != nil {
				return err
			}
			groups[keys.PartitionKey] = append(groups[keys.PartitionKey], aztables.TransactionAction{ActionType: aztables.TransactionTypeDelete, Entity: entity})
		}
		for _, group := range groups {
			for actions := range slices.Chunk(group, 100) {
				queue <- actions
			}
		}
	}
	return nil
}

func retryUntilAccepted[T any](ctx context.Context, call backoff.Operation[T]) (T, error) {
	return backoff.Retry(ctx, call, backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(5*time.Minute))
}
