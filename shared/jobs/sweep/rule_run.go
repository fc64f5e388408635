package sweep

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"sexton/shared/azure/state"
	"sexton/shared/azure/table"
	"sexton/shared/core/fault"
)

// saveEvery limits the work that is repeated after the process is killed.
const saveEvery = 10 * time.Second

// ruleRun is a run of a rule with its checkpoint.
type ruleRun struct {
	documents *Documents
	store     store
	// target has no tables and no cutoff until it is resolved.
	target Target
	log    *slog.Logger
	// stored is the checkpoint that was loaded, or that of a new pass.
	stored checkpoint
	// latest is that checkpoint as this run has left it.
	latest   checkpoint
	revision state.Revision
	// loadErr is why the rule cannot run: its settings, or its checkpoint.
	loadErr error
}

func loadRun(ctx context.Context, from *Documents, target Target, log *slog.Logger) *ruleRun {
	r := &ruleRun{documents: from, target: target, log: log}
	if r.store, r.loadErr = from.clients.storeOf(target.Rule); r.loadErr != nil {
		return r
	}
	r.stored, r.revision, r.loadErr = loadCheckpoint(ctx, r.store, target)
	if fault.Is(r.loadErr, fault.Unreadable) {
		// Starting a new pass is always safe, and the rule would otherwise never run again.
		r.log.WarnContext(ctx, "checkpoint unreadable, starting afresh")
		r.stored, r.revision, r.loadErr = checkpoint{}, state.AnyRevision, nil
	}
	return r
}

// isValid reports whether the stored pass is this rule's. A stored cutoff later
// than the rule's own would delete rows that are too young.
func (r *ruleRun) isValid(cutoff time.Time) bool {
	return r.stored.RuleHash == r.target.hash && !r.stored.Pass.Cutoff.After(cutoff)
}

// prepare reports whether the rule is due, and starts a new pass if none can be resumed.
func (r *ruleRun) prepare(now time.Time) (due bool) {
	cutoff := r.target.Rule.Cutoff(now)
	// A wait longer than the rule's interval comes from a wrong clock.
	if wait := r.stored.Search.NextAt.Sub(now); wait > 0 && wait <= r.target.Rule.every {
		return false
	}
	if r.keepsPass(now, cutoff) {
		return len(r.stored.Remaining) > 0
	}
	r.startPass(now, cutoff)
	return true
}

// keepsPass reports whether the stored pass stays: the next is not due, or must wait for this one's end.
func (r *ruleRun) keepsPass(now, cutoff time.Time) bool {
	rule := r.target.Rule
	// The timer can fire a moment early, which must not delay the pass until the next tick.
	leeway := min(rule.every/10, time.Minute)
	// A wait longer than the rule's interval comes from a wrong clock, and is ignored.
	wait := r.stored.Pass.NextAt.Sub(now)
	tooSoon := wait > leeway && wait-leeway <= rule.every
	unfinished := len(r.stored.Remaining) > 0
	return r.isValid(cutoff) && (tooSoon || unfinished && !r.stored.onlyFailuresLeft())
}

func (r *ruleRun) startPass(now, cutoff time.Time) {
	start := now.UTC().Truncate(time.Second)
	r.stored = checkpoint{
		RuleHash: r.target.hash, Remaining: r.target.Rule.spans(cutoff), LastRun: r.stored.LastRun, Search: r.stored.Search,
		Pass: Pass{StartedAt: start, Cutoff: cutoff, NextAt: start.Add(r.target.Rule.every)},
	}
}

// waitingSince returns when the rule last started. A time in the future counts
// as never, because it would keep the rule behind all others.
func (r *ruleRun) waitingSince(now time.Time) time.Time {
	if r.stored.LastRun.StartedAt.After(now) {
		return time.Time{}
	}
	return r.stored.LastRun.StartedAt
}

// idle returns what is wrong with a rule that is not due. Its retention is
// kept even so, since an edit can return to a form whose pass is done.
func (r *ruleRun) idle(ctx context.Context) error {
	if err := r.documents.KeepRetention(ctx, r.target); err != nil {
		return err
	}
	if problem := r.stored.problem(); problem != nil {
		return problem
	}
	return nil
}

// runFor resolves the rule, and runs it for at most that long.
func (r *ruleRun) runFor(ctx context.Context, length time.Duration) (Outcome, error) {
	ctx, stop := context.WithTimeout(ctx, length)
	defer stop()
	started, searched := time.Now(), r.stored.Search.Rows
	target, err := r.admit(ctx)
	if err == nil {
		return r.sweep(ctx, target)
	}
	outcome := r.target.newOutcome(r.target.Rule.Table, r.stored.Pass.Cutoff, started).failedWith(err)
	switch {
	case outcome.Problem != nil:
	case errors.Is(ctx.Err(), context.DeadlineExceeded) && time.Since(started) >= minTimeSlice/2 && r.stored.Search.Rows == searched:
		outcome.Error = errNoProgress
	case ctx.Err() != nil:
		outcome.Ending, outcome.Error = Stopped, nil
	}
	return outcome, r.finish(ctx, r.stored, outcome)
}

// admit makes every check that can refuse the rule.
func (r *ruleRun) admit(ctx context.Context) (Target, error) {
	target, err := r.target.Rule.Resolve(ctx, r.documents.clients)
	if err != nil {
		return target, err
	}
	if err := r.documents.KeepRetention(ctx, target); err != nil {
		return target, err
	}
	target.search = r.stored.Search
	err = target.FindExclusions(ctx)
	r.stored.Search = target.search
	return target, err
}

// sweep returns the run's error, or else why its pass leaves a part of its work.
func (r *ruleRun) sweep(ctx context.Context, target Target) (Outcome, error) {
	for _, warning := range target.Warnings() {
		r.warn(ctx, warning)
	}
	outcome, err := r.do(ctx, r.resume(target))
	if outcome.Warning != "" && outcome.Warning != target.tablesWarning() {
		r.warn(ctx, outcome.Warning)
	}
	if problem := r.latest.problem(); err == nil && problem != nil {
		return outcome, problem
	}
	return outcome, err
}

func (r *ruleRun) warn(ctx context.Context, warning string) {
	r.log.WarnContext(ctx, "rule warning", slog.String("warning", warning))
}

// resume returns the run that goes on with the stored pass, if storage's clock allows its cutoff.
func (r *ruleRun) resume(target Target) *Run {
	if !r.isValid(target.Cutoff) {
		r.startPass(time.Now(), target.Cutoff)
	}
	target.Cutoff = r.stored.Pass.Cutoff
	r.target = target
	if target.Rule.HasPattern() {
		return target.resume(r.stored.Tables, r.log)
	}
	earlier := Outcome{Counts: table.Counts{Selected: r.stored.Pass.Selected}}
	return target.resume([]position{{Table: target.Rule.Table, Remaining: r.stored.Remaining, SawTime: r.stored.SawTime, Outcome: &earlier}}, r.log)
}

// do runs, and saves checkpoints meanwhile.
func (r *ruleRun) do(ctx context.Context, run *Run) (Outcome, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// Save before running, so that a rule that crashes the process runs last next time.
	if err := r.save(ctx, r.checkpointOf(run), run.Progress()); err != nil {
		return run.Progress().failedWith(err), err
	}
	var saver errgroup.Group
	saver.Go(func() error {
		defer stop()
		return fault.Guard(func() error { return r.keepSaving(ctx, run) })
	})
	outcome := run.Do(ctx)
	stop()
	if err := saver.Wait(); err != nil {
		return outcome, err
	}
	return outcome, r.finish(ctx, r.checkpointOf(run), outcome)
}

// finish saves a run's last checkpoint. It returns the run's error, or else that of the save.
func (r *ruleRun) finish(ctx context.Context, last checkpoint, outcome Outcome) error {
	if last.FailedRuns++; outcome.Error == nil {
		last.FailedRuns = 0
	}
	err := r.save(ctx, last, outcome)
	if outcome.Error == nil {
		return err
	}
	if err != nil {
		r.logUnsaved(ctx, err)
	}
	if outcome.Problem.IsRefusal() {
		return outcome.Problem
	}
	return outcome.Error
}

// checkpointOf returns the stored pass at a run's positions.
func (r *ruleRun) checkpointOf(run *Run) checkpoint {
	next, positions := r.stored, run.snapshot()
	if r.target.Rule.HasPattern() {
		next.Tables = positions
	} else if len(positions[0].Remaining) > 0 {
		next.Remaining, next.SawTime = positions[0].Remaining, positions[0].SawTime
	}
	if !slices.ContainsFunc(positions, func(p position) bool { return p.ending() != Complete }) {
		next.Remaining = []table.Span{}
	}
	return next
}

// keepSaving saves checkpoints until ctx ends. It returns an error only if another
// run has taken over the rule.
func (r *ruleRun) keepSaving(ctx context.Context, run *Run) error {
	for ticks := time.Tick(saveEvery); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		if err := r.save(ctx, r.checkpointOf(run), run.Progress()); fault.Is(err, fault.Changed) {
			return err
		} else if err != nil {
			r.logUnsaved(ctx, err)
		}
	}
}

func (r *ruleRun) logUnsaved(ctx context.Context, err error) {
	r.log.LogAttrs(ctx, slog.LevelWarn, "checkpoint not saved", fault.Of(err).Attrs()...)
}

// save ignores the end of ctx, since an interrupted save leaves the revision unknown.
func (r *ruleRun) save(ctx context.Context, next checkpoint, outcome Outcome) error {
	next.Version, next.LastRun = formatVersion, outcome
	next.Pass.Runs++
	next.Pass.Selected += outcome.Selected
	next.Pass.Deleted += outcome.Deleted
	next.Pass.Failed += outcome.Failed
	r.latest = next
	revision, err := r.store.save(context.WithoutCancel(ctx), r.target.checkpointName(), next, r.revision)
	if err == nil {
		r.revision = revision
	}
	return err
}
