package main

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"sexton/shared/azure/storage"
	"sexton/shared/core/config"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/dispositions"
)

// The .NET worker's schedule at its best setting.
const (
	rowsPerCycle  = 1000
	chunkSize     = 50
	chunksPerWave = 4
	deletesAtOnce = 8
)

// runModel follows that schedule with Sexton's own clients and connection
// pool. It leaves out what the worker's orchestration costs.
func runModel(ctx context.Context, settings map[string]string) error {
	// The model shares the stand-ins' process, and gets the binary's collector setting.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	r := config.FromMap(settings).Reader()
	client, clientErr := scheduler.New(scheduler.ReadSettings(r))
	blobs, blobsErr := payload.Open(payload.ReadSettings(r), storage.ClientOptions(purge.MaxBlobsAtOnce))
	if err := errors.Join(r.Err(), clientErr, blobsErr); err != nil {
		return err
	}
	for {
		due, err := client.Fetch(ctx, rowsPerCycle)
		if err != nil || len(due) == 0 {
			return err
		}
		var mu sync.Mutex
		var results []scheduler.Result
		for wave := range slices.Chunk(due, chunksPerWave*chunkSize) {
			var chunks sync.WaitGroup
			for chunk := range slices.Chunk(wave, chunkSize) {
				chunks.Go(func() {
					var deletes errgroup.Group
					deletes.SetLimit(deletesAtOnce)
					for _, tombstone := range chunk {
						deletes.Go(func() error {
							owned, outcome := blobs.Check(ctx, tombstone.Token)
							if outcome.ProvedOwned {
								outcome = blobs.Delete(ctx, owned)
							}
							result := scheduler.Result{ID: tombstone.ID, Disposition: dispositions.Of(outcome.Cause)}
							mu.Lock()
							defer mu.Unlock()
							results = append(results, result)
							return nil
						})
					}
					_ = deletes.Wait() // every failure is a disposition
				})
			}
			chunks.Wait()
		}
		if err := client.Report(ctx, scheduler.Released, results); err != nil {
			return err
		}
	}
}
