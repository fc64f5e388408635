// Package aggregator is the queue function that reports results to the scheduler.
package aggregator

import (
	"context"
	"log/slog"
	"time"

	"sexton/functions/internal/lanes"
	"sexton/shared/azure/host"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/queue"
)

const (
	// Name is the function's folder.
	Name = "aggregator"
	// Binding is its trigger's name in function.json.
	Binding = "messages"
	// Deadline is the longest that an invocation takes.
	Deadline = purge.ReportDeadline
)

// Function returns the aggregator.
func Function(job *purge.Job) host.Function {
	function := lanes.Queue[scheduler.Result]{Name: Name, Binding: Binding, AtOnce: scheduler.MaxWindow, Read: queue.ResultsByHub, Work: report}
	if !job.HasSeveralHubs() {
		return function.ForOneHub(job.Hubs[0])
	}
	// To fail the batch for one scheduler would use up every hub's deliveries.
	function.Work, function.NeverFails = reportUntilTaken, true
	return function.ForHubs(job.Hubs)
}

func report(ctx context.Context, log *slog.Logger, h *purge.Hub, results []scheduler.Result) (host.Summary, error) {
	run, err := h.Report(ctx, log, Name, results)
	h.Status.Failed(Name, err)
	summary := host.Summary{
		slog.Int("reported", run.Reported),
		slog.Int("duplicates", run.Duplicates),
		slog.Int("refused", run.Refused),
		slog.Int("calls", run.Calls),
	}
	// A redelivered batch would be declined too. The tombstones stay in the ledger.
	if scheduler.Declined(err) {
		return append(summary, slog.String("advice", scheduler.Advice(err))), nil
	}
	return summary, err
}

// reportUntilTaken is for results that no redelivery brings again. It tries until the fetcher would publish their tombstones anew.
func reportUntilTaken(ctx context.Context, log *slog.Logger, h *purge.Hub, results []scheduler.Result) (host.Summary, error) {
	// A failed try has lasted its whole deadline.
	for retries := h.Config.Tuning.Value.RedeliverAfter / Deadline; ; retries-- {
		began := time.Now()
		summary, err := report(ctx, log, h, results)
		if err == nil || retries == 0 {
			return summary, err
		}
		host.LogSummary(ctx, log, began, summary, err)
	}
}
