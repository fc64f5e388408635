// Package deleter is the queue function that deletes a batch of blobs and sends their results on.
package deleter

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"sexton/functions/internal/lanes"
	"sexton/shared/azure/bus"
	"sexton/shared/azure/host"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/status"
)

const (
	// Name is the function's folder.
	Name = "deleter"
	// Binding is its trigger's name in function.json.
	Binding = "messages"
	// Deadline is the longest that an invocation takes.
	Deadline = purge.CheckDeadline + purge.DeleteDeadline + purge.JournalDeadline + bus.SendDeadline
)

// Function is the deleter.
type Function struct {
	Hub          bus.Hub
	Deleter      purge.Deleter
	Sender       *bus.Sender
	ErrorBackoff time.Duration
	Status       *status.Recorder
}

// Run fails only if the results could not be sent. The batch then comes again,
// and finds its blobs absent.
func (f Function) Run(ctx context.Context, request *host.Request) (host.Summary, error) {
	bodies, err := request.Messages(Binding)
	if err != nil {
		return nil, err
	}
	tombstones, dropped := f.Hub.Tombstones(bodies)
	summary, err := f.delete(ctx, request.Log, tombstones)
	summary = append(summary, slog.Int("messages", len(bodies)))
	return append(summary, bus.LogDropped(request.Log, dropped)...), err
}

func (f Function) delete(ctx context.Context, log *slog.Logger, tombstones []purge.Tombstone) (host.Summary, error) {
	batch := f.Deleter.Run(ctx, log, tombstones)
	f.Status.Count(Name, batch, f.ErrorBackoff)
	now, later := batch.Results()
	err := f.Sender.SendResults(ctx, now, later)
	f.Status.Failed(Name, err)
	return append(batch.Tally().Attrs(), slog.Int("held_back", len(later))), err
}

// ForHubs returns the deleter of several hubs, which are given by name.
func ForHubs(hubs map[string]Function) host.Function {
	byHub := lanes.New[purge.Tombstone](purge.BatchSize)
	for name, f := range hubs {
		byHub.Add(f.Hub, name, func(ctx context.Context, log *slog.Logger, tombstones []purge.Tombstone) (host.Summary, error) {
			summary, err := f.delete(ctx, log, tombstones)
			return append(summary, slog.Int("messages", len(tombstones))), err
		})
	}
	return host.Function{Name: Name, Run: func(ctx context.Context, request *host.Request) (host.Summary, error) {
		bodies, err := request.Messages(Binding)
		if err != nil {
			return nil, err
		}
		tombstones, dropped := bus.TombstonesByHub(bodies, byHub.Serves)
		summary := append(bus.LogDropped(request.Log, dropped), slog.Int("hubs", len(tombstones)))
		// Only a send fails a part, and the broker is every hub's.
		return summary, errors.Join(byHub.Run(ctx, request.Log, tombstones)...)
	}}
}
