package serve

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"sexton/handler/internal/job"
	"sexton/shared/azure/host"
	"sexton/shared/core/fault"
	"sexton/shared/core/metrics"
	"sexton/shared/core/pace"
)

const (
	// runTimeout is the functionTimeout of host.json. Every job's budget is shorter.
	runTimeout = 10 * time.Minute
	// stuckAfter is when a run has ignored that timeout, so that only a restart ends it.
	stuckAfter = runTimeout + 2*time.Minute
	// longestSleep keeps a schedule to the wall clock when that is set, or the machine was suspended.
	longestSleep = time.Minute
)

// timer does for one function what the Functions host's timer trigger does.
type timer struct {
	job.Timer
	log     *slog.Logger
	metrics metrics.Timer
	// runningSince is nil between runs.
	runningSince atomic.Pointer[time.Time]
}

func newTimer(t job.Timer, log *slog.Logger, registry *metrics.Registry) *timer {
	log = log.With(slog.String("function", t.Function.Name))
	if t.Hub != "" {
		log = log.With(slog.String("hub", t.Hub))
	}
	return &timer{Timer: t, log: log, metrics: registry.Timer(t.Function.Name, t.Hub)}
}

// loop runs the function on its schedule, in UTC, until ctx ends. After a run
// that outlasts its next time, one more starts at once.
func (t *timer) loop(ctx context.Context) {
	due := time.Now().UTC()
	if !t.AtStart && t.Err == nil {
		due = t.Next(due)
	}
	if due.IsZero() {
		t.log.Warn("the schedule has no next time")
	} else {
		t.log.Info("scheduled", slog.Time("first_run", due.Truncate(time.Second)))
	}
	for t.await(ctx, due) {
		started := time.Now()
		t.run(ctx, started)
		due = t.Next(started.UTC())
	}
	if t.Finish != nil {
		t.Finish(ctx)
	}
}

// await reports whether the time came before ctx ended. The zero time never comes.
func (t *timer) await(ctx context.Context, due time.Time) bool {
	t.metrics.Due(due)
	if due.IsZero() {
		<-ctx.Done()
	}
	for ctx.Err() == nil && time.Now().Before(due) {
		_ = pace.Sleep(ctx, min(time.Until(due), longestSleep)) // the loop looks at ctx
	}
	return ctx.Err() == nil
}

func (t *timer) run(ctx context.Context, started time.Time) {
	t.runningSince.Store(&started)
	defer t.runningSince.Store(nil)
	limited, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	log := t.log.With(slog.String("invocation", uuid.NewString()))
	var summary host.Summary
	err := fault.Guard(func() (err error) {
		summary, err = t.Function.Run(limited, &host.Request{Log: log})
		return err
	})
	if ctx.Err() != nil {
		summary = append(summary, slog.Bool("interrupted", true))
		if fault.Is(err, fault.Canceled) {
			err = nil
		}
	}
	t.metrics.Ended(started, err)
	host.LogSummary(ctx, log, started, summary, err)
}

// runningFor returns the age of the run under way.
func (t *timer) runningFor() (elapsed time.Duration, running bool) {
	if since := t.runningSince.Load(); since != nil {
		return time.Since(*since), true
	}
	return 0, false
}
