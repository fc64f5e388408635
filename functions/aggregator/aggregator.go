// Package aggregator is the queue function that reports results to the scheduler.
package aggregator

import (
	"context"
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
	Name = "aggregator"
	// Binding is its trigger's name in function.json.
	Binding = "messages"
	// Deadline is the longest that an invocation takes.
	Deadline = purge.ReportDeadline
)

// Function is the aggregator.
type Function struct {
	Hub      bus.Hub
	Reporter purge.Reporter
	Status   *status.Recorder
	// RetryFor is how long [ForHubs] keeps trying a failing scheduler.
	RetryFor time.Duration
}

// Run reports the results of a batch of messages.
func (f Function) Run(ctx context.Context, request *host.Request) (host.Summary, error) {
	bodies, err := request.Messages(Binding)
	if err != nil {
		return nil, err
	}
	results, dropped := f.Hub.Results(bodies)
	summary, err := f.report(ctx, request.Log, results)
	summary = append(summary, slog.Int("messages", len(bodies)))
	return append(summary, bus.LogDropped(request.Log, dropped)...), err
}

func (f Function) report(ctx context.Context, log *slog.Logger, results []purge.Result) (host.Summary, error) {
	run, err := purge.Aggregate(ctx, log, f.Reporter, results)
	f.Status.Reported(Name, run)
	f.Status.Failed(Name, err)

	summary := host.Summary{
		slog.Int("reported", run.Reported),
		slog.Int("duplicates", run.Duplicates),
		slog.Int("refused", run.Refused),
		slog.Int("calls", run.Calls),
	}
	// A redelivered batch would be declined too. The tombstones stay in the ledger.
	if purge.Declined(err) {
		return append(summary, slog.String("advice", purge.Advice(err))), nil
	}
	return summary, err
}

// ForHubs returns the aggregator of several hubs, which are given by name.
func ForHubs(hubs map[string]Function) host.Function {
	byHub := lanes.New[purge.Result](purge.MaxWindow)
	for name, f := range hubs {
		byHub.Add(f.Hub, name, func(ctx context.Context, log *slog.Logger, results []purge.Result) (host.Summary, error) {
			began := time.Now()
			summary, err := f.report(ctx, log, results)
			// No redelivery brings these results again. A failed try has lasted its whole deadline.
			for retries := f.RetryFor / Deadline; err != nil && retries > 0; retries-- {
				host.LogSummary(ctx, log, began, summary, err)
				began = time.Now()
				summary, err = f.report(ctx, log, results)
			}
			return append(summary, slog.Int("messages", len(results))), err
		})
	}
	return host.Function{Name: Name, Run: func(ctx context.Context, request *host.Request) (host.Summary, error) {
		bodies, err := request.Messages(Binding)
		if err != nil {
			return nil, err
		}
		results, dropped := bus.ResultsByHub(bodies, byHub.Serves)
		// To fail the batch for one scheduler would use up every hub's deliveries.
		byHub.Run(ctx, request.Log, results)
		return append(bus.LogDropped(request.Log, dropped), slog.Int("hubs", len(results))), nil
	}}
}
