package sweep

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"sexton/shared/azure/state"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/core/parallel"
	"sexton/shared/jobs/sweep/checkpoint"
	"sexton/shared/jobs/sweep/rule"
)

const (
	// The timer fires every five minutes, and host.json lets an invocation run for ten.
	defaultBudget = 4 * time.Minute
	maxBudget     = 9 * time.Minute
	// windDown is the end of the budget, reserved for the last deletes and the last save.
	windDown = table.Grace + 5*time.Second
	// minTimeSlice is the least time that is worth giving a rule, if the budget allows it.
	minTimeSlice = 10 * time.Second
)

// Schedule runs the rules of sexton.yaml. Each invocation works for at most
// the budget, and the next continues from the checkpoints.
type Schedule struct {
	// Replicated says that other processes run the same rules, so that losing a rule to one is no error.
	Replicated bool
	Metrics    Metrics

	job    *Job
	budget time.Duration
}

// Schedule sends no request. Its error names each setting that keeps all rules from running.
func (j *Job) Schedule() (*Schedule, error) {
	budget, err := j.readBudget()
	if len(j.Rules) > 0 {
		_, storeErr := j.openStores()
		err = config.Join(err, j.checkTableAccount(), storeErr)
	}
	if err != nil {
		return nil, err
	}
	return &Schedule{job: j, budget: budget}, nil
}

func (c Config) readBudget() (time.Duration, error) {
	r := c.Settings.Reader()
	budget := r.Duration(BudgetSetting, defaultBudget, maxBudget)
	return budget, r.Err()
}

// checkTableAccount returns what is wrong with TABLE_STORAGE_*, if every rule needs it.
func (j *Job) checkTableAccount() (err error) {
	if len(j.Rules) > 0 && !slices.ContainsFunc(j.Rules, func(r rule.Rule) bool { return r.Account != "" }) {
		_, err = j.tables.get("")
	}
	return err
}

// Totals is what one invocation did over all rules.
type Totals struct {
	table.Counts
	// Rules counts all rules, Due those that had work, Unfinished those that
	// still have work, and Broken those that met an error or have a [fault.Problem], due or not.
	Rules, Due, Unfinished, Broken int
}

// Run runs each rule that is due for an equal share of the remaining time,
// starting with the one that has waited longest. An error in one rule does not
// stop the others. The first error is returned.
func (s *Schedule) Run(ctx context.Context, log *slog.Logger) (totals Totals, firstErr error) {
	now := time.Now()
	deadline := now.Add(s.budget - min(windDown, s.budget/4))
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	noteError := func(r rule.Rule, err error) {
		finding := Explain("", r, err)
		logOf(log, r).LogAttrs(ctx, slog.LevelError, "rule failed", append(fault.Of(err).Attrs(), slog.String("problem", finding.Detail), slog.String("fix", finding.Mend))...)
		s.Metrics.failures.Add(1, r.Name)
		totals.Broken++
		firstErr = cmp.Or(firstErr, err)
	}

	stored := s.job.newDocuments()
	all, errs := parallel.Map(s.job.Rules, state.ReadsAtOnce, func(r rule.Rule) (*scheduled, error) { return s.load(ctx, stored, r, logOf(log, r)) })
	var due []*scheduled
	for i, r := range all {
		if errs[i] != nil {
			noteError(s.job.Rules[i], errs[i])
		} else if r.saved.StartIfDue(now) {
			due = append(due, r)
		} else if err := r.idle(ctx); err != nil {
			noteError(r.Rule, err)
		}
	}
	slices.SortStableFunc(due, func(a, b *scheduled) int { return a.waitingSince(now).Compare(b.waitingSince(now)) })

	totals.Rules, totals.Due, totals.Unfinished = len(all), len(due), len(due)
	for i, r := range due {
		left := time.Until(deadline)
		// With too little time left, skip the remaining rules, so that they go first next time.
		if ctx.Err() != nil || i > 0 && left < min(minTimeSlice, s.budget/2) {
			break
		}
		outcome, err := r.runFor(ctx, max(left/time.Duration(len(due)-i), minTimeSlice))
		if s.Replicated && fault.Is(err, fault.Changed) && fault.Of(err).Service == checkpoint.Service {
			r.log.InfoContext(ctx, "rule left to another replica")
			outcome.Ending, err = checkpoint.Stopped, nil
		}
		if totals.Add(outcome.Counts); outcome.Ending == checkpoint.Complete {
			totals.Unfinished--
		}
		s.Metrics.countRun(outcome)
		r.log.LogAttrs(ctx, slog.LevelInfo, "rule ran", append(CountAttrs(outcome.Counts),
			slog.String("ending", string(outcome.Ending)), slog.Time("cutoff", outcome.Cutoff), slog.Bool("dry_run", outcome.DryRun),
			slog.Int64("archived", outcome.Archived), slog.Int("dropped", outcome.Dropped))...)
		if err != nil {
			noteError(r.Rule, err)
		}
	}
	s.Metrics.show(totals)
	return totals, firstErr
}

func logOf(log *slog.Logger, r rule.Rule) *slog.Logger {
	log = log.With(slog.String("rule", r.Name), slog.String("table", r.Table))
	if r.Account != "" {
		log = log.With(slog.String("account", r.Account))
	}
	return log
}

// scheduled is a rule with its checkpoint, during one invocation.
type scheduled struct {
	Target
	documents *documents
	saved     *checkpoint.Tracker
	log       *slog.Logger
}

func (s *Schedule) load(ctx context.Context, stored *byName[*documents], r rule.Rule, log *slog.Logger) (*scheduled, error) {
	target, err := s.job.Target(r)
	if err != nil {
		return nil, err
	}
	documents, err := stored.get(r.Account)
	if err != nil {
		return nil, err
	}
	notice, err := documents.prepare(ctx)
	if notice != "" {
		log.InfoContext(ctx, "container made", slog.String("notice", notice))
	}
	if err != nil {
		return nil, err
	}
	saved, err := checkpoint.Track(ctx, documents.Store, r, target.hash(), log)
	return &scheduled{Target: target, documents: documents, saved: saved, log: log}, err
}

// waitingSince returns when the rule last started. A time in the future counts
// as never, because it would keep the rule behind all others.
func (s *scheduled) waitingSince(now time.Time) time.Time {
	if s.saved.LastRun.StartedAt.After(now) {
		return time.Time{}
	}
	return s.saved.LastRun.StartedAt
}

// idle returns what is wrong with a rule that is not due. Its retention is
// kept even so, since an edit can return to a form whose pass is done.
func (s *scheduled) idle(ctx context.Context) error {
	err := s.documents.keepRetention(ctx, s.Target)
	if problem := s.saved.Problem(); err == nil && problem != nil {
		return problem
	}
	return err
}

// runFor runs the rule for at most that long. It returns the run's error, or else why its pass leaves a part of its work.
func (s *scheduled) runFor(ctx context.Context, length time.Duration) (Outcome, error) {
	ctx, stop := context.WithTimeout(ctx, length)
	defer stop()
	started := time.Now()
	if err := s.admit(ctx); err != nil {
		return s.notStarted(ctx, started, err)
	}
	for _, warning := range s.warnings() {
		s.log.WarnContext(ctx, "rule warning", slog.String("warning", warning.Error()))
	}
	s.saved.Search = s.search
	run := newRun(s.Target, s.saved, s.log)
	outcome, err := run.Do(ctx)
	if run.total.Warning != "" {
		s.log.WarnContext(ctx, "rule warning", slog.String("warning", run.total.Warning))
	}
	if problem := s.saved.Latest.Problem(); err == nil && problem != nil {
		return outcome, problem
	}
	return outcome, err
}

// admit makes every check that can refuse the rule.
func (s *scheduled) admit(ctx context.Context) error {
	s.search = s.saved.Search
	if err := s.resolve(ctx); err != nil {
		return err
	}
	if err := s.documents.keepRetention(ctx, s.Target); err != nil {
		return err
	}
	return s.findExclusions(ctx)
}

// notStarted saves why the rule was not admitted, and how far the search for its exclusions has come.
func (s *scheduled) notStarted(ctx context.Context, started time.Time, err error) (Outcome, error) {
	outcome := s.newOutcome(s.Rule.Table, started).FailedWith(err)
	outcome.Cutoff = s.saved.Pass.Cutoff
	switch {
	case outcome.Problem != nil:
	case errors.Is(ctx.Err(), context.DeadlineExceeded) && time.Since(started) >= minTimeSlice/2 && s.search.Rows == s.saved.Search.Rows:
		outcome.Error = errNoProgress
	case ctx.Err() != nil:
		outcome.Ending, outcome.Error = checkpoint.Stopped, nil
	}
	s.saved.Search = s.search
	return outcome, s.saved.Finish(ctx, s.saved.Checkpoint, outcome)
}

// CountAttrs gives the counts as fields of a log line.
func CountAttrs(c table.Counts) []slog.Attr {
	return []slog.Attr{
		slog.Int64("scanned", c.Scanned), slog.Int64("kept", c.Kept), slog.Int64("undated", c.Undated),
		slog.Int64("selected", c.Selected), slog.Int64("deleted", c.Deleted), slog.Int64("changed", c.Changed),
		slog.Int64("gone", c.Gone), slog.Int64("failed", c.Failed),
	}
}
