// Package fetcher is the timer function that publishes due tombstones.
package fetcher

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"sexton/shared/azure/bus"
	"sexton/shared/azure/host"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/status"
)

// Name is the function's folder.
const Name = "fetcher"

// lateBy is how long after its budget a run is taken to be missing. It allows for a cold start.
const lateBy = 3 * time.Minute

// Function is the fetcher of one hub.
type Function struct {
	Fetcher  *purge.Fetcher
	Settings purge.Settings
	// Sender is nil where there are no queues. The Settler then takes every tombstone.
	Sender *bus.Sender
	// Settler takes the overflow, and the rare tombstone that no message can carry.
	Settler purge.Settler
	Status  *status.Recorder
	// Next, if set, returns the schedule's first time after the given one.
	Next func(time.Time) time.Time
}

// Run keeps the window full for one budget.
func (f Function) Run(ctx context.Context, request *host.Request) (host.Summary, error) {
	started := time.Now().UTC()
	ctx, cancel := context.WithTimeout(ctx, f.Settings.RunBudget)
	defer cancel()
	inPlace := f.Fetcher.InPlace(ctx, f.Settler, request.Log)
	run, err := f.fetch(ctx, inPlace)
	// A run that was stopped before any answer has learnt nothing, so the last state stands.
	if err == nil && !run.Answered() {
		return host.Summary{slog.Int("fetches", run.Fetches)}, nil
	}
	// A run that was stopped may not have waited long enough for its window to move.
	run.Stuck = run.Stuck && !errors.Is(ctx.Err(), context.Canceled)
	f.record(started, run, err)

	summary := host.Summary{
		slog.String("state", string(status.StateAfter(err))),
		slog.Int("fetches", run.Fetches),
		slog.Int("fetched", run.Fetched),
		slog.Int("published", run.Published-run.Overflowed),
		slog.Int("overflowed", run.Overflowed),
		slog.Int("unpublished", run.Unpublished),
		slog.Int("window_percent", 100*run.Fetched/max(1, run.Fetches*cmp.Or(run.Clamp, f.Settings.Window))),
		slog.Bool("drained", run.Drained),
	}
	if tally, reports := inPlace.Counts(); tally.Total() > 0 {
		summary = append(append(summary, tally.Attrs()...), slog.Int("reported", reports.Reported), slog.Int("refused", reports.Refused))
		f.Status.Reported(Name, reports)
	}
	if advice := purge.Advice(err); advice != "" {
		summary = append(summary, slog.String("advice", advice))
	}
	// A hub that declines the purge is a state to report, not a failure of this run.
	if purge.Declined(err) {
		return summary, nil
	}
	return summary, err
}

func (f Function) fetch(ctx context.Context, inPlace *purge.InPlace) (purge.FetchSummary, error) {
	if f.Sender == nil {
		return f.Fetcher.Run(ctx, inPlace.Publish)
	}
	return f.Fetcher.RunWithOverflow(ctx, func(ctx context.Context, tombstones []purge.Tombstone) error {
		fitting, unfit := bus.Partition(tombstones)
		if err := f.Sender.SendTombstones(ctx, fitting); err != nil || unfit == nil {
			return err
		}
		return inPlace.Publish(ctx, unfit)
	}, inPlace.Publish)
}

func (f Function) record(started time.Time, run purge.FetchSummary, err error) {
	ended := status.Run{Function: Name, Published: run.Published}
	if run.Full {
		ended.FullSince = started
	}
	if run.Stuck {
		ended.Cause = status.WindowFull
	}
	if f.Next != nil {
		if next := f.Next(time.Now().UTC()); !next.IsZero() {
			ended.LateAfter = next.Add(f.Settings.RunBudget + lateBy)
		}
	}
	f.Status.Ended(ended, err)
}

// Unusable returns the fetcher of a hub whose settings are wrong.
func Unusable(recorder *status.Recorder, err error) host.Function {
	return host.Function{Name: Name, Run: func(context.Context, *host.Request) (host.Summary, error) {
		recorder.Ran(Name, 0, err)
		return host.Summary{slog.String("state", string(status.Failing))}, err
	}}
}

// ForHubs runs the fetchers of several hubs, which are given by name, side by side.
// Each logs its own summary line. The invocation fails only if all of them do.
func ForHubs(hubs map[string]host.Function) host.Function {
	return host.Function{Name: Name, Run: func(ctx context.Context, request *host.Request) (host.Summary, error) {
		errs := make(chan error, len(hubs))
		for name, hub := range hubs {
			go func() {
				started, log := time.Now(), request.Log.With(slog.String("hub", name))
				var summary host.Summary
				err := fault.Guard(func() (err error) {
					summary, err = hub.Run(ctx, &host.Request{Log: log})
					return err
				})
				host.LogSummary(ctx, log, started, summary, err)
				errs <- err
			}()
		}
		var failures []error
		for range hubs {
			if err := <-errs; err != nil {
				failures = append(failures, err)
			}
		}
		summary := host.Summary{slog.Int("hubs", len(hubs))}
		if len(failures) == len(hubs) {
			return summary, errors.Join(failures...)
		}
		return summary, nil
	}}
}
