package status

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"sexton/shared/azure/state"
	"sexton/shared/core/fault"
	"sexton/shared/core/pace"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/purge/dispositions"
)

// The host gives no warning before it kills the process, so changes are written
// soon. After a failure they wait longer.
const (
	writeInterval = 2 * time.Second
	retryInterval = 30 * time.Second
)

// Recorder collects changes and writes them in the background, so that the
// purge never waits for it and never fails by it.
type Recorder struct {
	// store is nil when there is nowhere to write.
	store    *state.Store
	hub      hub.Ref
	settings Settings
	opened   time.Time
	log      *slog.Logger

	mu      sync.Mutex
	pending Purge
	writing bool
	// flushing lets Flush wait for a write that is under way.
	flushing chan struct{}

	open   context.Context
	close  context.CancelFunc
	writer sync.WaitGroup
}

// NewRecorder returns the Recorder of one hub. With a nil store it records nothing.
func NewRecorder(store *state.Store, hub hub.Ref, settings Settings, log *slog.Logger) *Recorder {
	r := &Recorder{store: store, hub: hub, settings: settings, opened: now(), log: log, flushing: make(chan struct{}, 1)}
	r.open, r.close = context.WithCancel(context.Background())
	return r
}

// Close ends the background writes. Changes that were not flushed are lost.
func (r *Recorder) Close() {
	r.mu.Lock()
	r.close()
	r.mu.Unlock()
	r.writer.Wait()
}

// Ended records the end of a run. One that has a cause, and no error, is stalled.
func (r *Recorder) Ended(run Run, err error) {
	run.Ended, run.State = now(), StateAfter(err)
	if err != nil {
		run.Cause = fault.Of(err).Cause
	} else if run.Cause != "" {
		run.State = Stalled
	}
	change := Purge{LastRun: run}
	if run.State == Failing {
		change.LastError = failureOf(run.Function, err)
	}
	r.record(change)
}

// Switched records that the hub's purge was turned on or off.
func (r *Recorder) Switched(enabled bool) {
	r.record(Purge{OptIn: OptIn{At: now(), Enabled: enabled}})
}

// Count records a batch's outcomes. An outage holds its tombstones back for backoff.
func (r *Recorder) Count(function string, batch dispositions.Batch, backoff time.Duration) {
	change := changeOf(batch.Tally())
	if at := now(); function == Drain {
		// A drain's successes are dated at its start, since they cure nothing that the same drain sent back.
		change.Drains = progressOf(batch, r.settings, r.opened, at)
	} else {
		change.Progress = progressOf(batch, r.settings, at, at)
	}
	for _, outcome := range batch.Outcomes {
		if outcome.Reach == payload.AccountFailed {
			change.LastError = failureOf(function, outcome.Failure())
			break
		}
	}
	if backoff > 0 && batch.Outage() != nil {
		change.BackoffUntil = now().Add(backoff)
	}
	r.record(change)
}

// Freed records the deletes in a tally of blobs whose tombstones were counted before.
func (r *Recorder) Freed(tally dispositions.Tally) {
	if deleted := tally.Causes[payload.Deleted]; deleted > 0 {
		r.record(changeOf(dispositions.Tally{Causes: map[payload.Cause]int64{payload.Deleted: deleted}, BytesDeleted: tally.BytesDeleted}))
	}
}

func changeOf(tally dispositions.Tally) Purge {
	change := Purge{Totals: tally}
	if tally.BytesDeleted > 0 {
		change.BytesByMonth = map[string]int64{now().Format("2006-01"): tally.BytesDeleted}
	}
	return change
}

// Failed records an error. It ignores nil.
func (r *Recorder) Failed(function string, err error) {
	if err != nil {
		r.record(Purge{LastError: failureOf(function, err)})
	}
}

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

func failureOf(function string, err error) Failure {
	return Failure{At: now(), Function: function, Error: *fault.Of(err)}
}

func (r *Recorder) record(change Purge) {
	if r.store == nil {
		return
	}
	change.Hub = r.hub
	if change.OptIn.At.IsZero() {
		change.Since = now()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending.Merge(change)
	if !r.writing && r.open.Err() == nil {
		r.writing = true
		r.writer.Go(r.writeWhilePending)
	}
}

func (r *Recorder) writeWhilePending() {
	for more := true; more; {
		pause := writeInterval
		if err := fault.Guard(func() error { return r.Flush(r.open) }); err != nil && r.open.Err() == nil {
			r.log.LogAttrs(r.open, slog.LevelWarn, "status not written", fault.Of(err).Attrs()...)
			pause = retryInterval
		}
		if pace.Sleep(r.open, pause) != nil {
			return
		}
		r.mu.Lock()
		more = r.pending.Version != 0
		r.writing = more
		r.mu.Unlock()
	}
}

// Finish is [Recorder.Flush] at the end of a command. It waits briefly, even after Ctrl-C.
func (r *Recorder) Finish(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	return r.Flush(ctx)
}

// Flush writes the pending changes now. After a failure they stay pending.
func (r *Recorder) Flush(ctx context.Context) error {
	select {
	case r.flushing <- struct{}{}:
		defer func() { <-r.flushing }()
	case <-ctx.Done():
		return fault.Of(ctx.Err())
	}
	r.mu.Lock()
	change := r.pending
	r.pending = Purge{}
	r.mu.Unlock()
	if change.Version == 0 {
		return nil
	}
	err := state.Update(ctx, r.store, nameOf(r.hub.ID), func(document *Purge) {
		document.dropFuture(now())
		document.Merge(change)
		if change.LastRun.Function != "" {
			document.Drains.ForgetCured(r.settings)
		}
		// A drain's settings say nothing of the app's.
		if change.LastRun.Function != "" && change.LastRun.Function != Drain {
			document.Progress.ForgetCured(r.settings)
		}
	})
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.pending.Merge(change)
	}
	return err
}
