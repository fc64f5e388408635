package sweep

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"sexton/shared/azure/table"
	"sexton/shared/core/fault"
)

const (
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

	rules   []Rule
	budget  time.Duration
	clients *Clients
}

// NewSchedule sends no request.
func NewSchedule(rules []Rule, budget time.Duration, clients *Clients) *Schedule {
	return &Schedule{rules: rules, budget: budget, clients: clients}
}

// Totals is what one invocation did over all rules.
type Totals struct {
	table.Counts
	// Rules counts all rules, Due those that had work, Unfinished those that
	// still have work, and Broken those that met an error or have a [Problem], due or not.
	Rules, Due, Unfinished, Broken int
}

// Run runs each rule that is due for an equal share of the remaining time,
// starting with the one that has waited longest. An error in one rule does not
// stop the others. The first error is returned.
func (s *Schedule) Run(ctx context.Context, log *slog.Logger) (Totals, error) {
	now := time.Now()
	deadline := now.Add(s.budget - min(windDown, s.budget/4))
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()

	totals := Totals{Rules: len(s.rules)}
	var firstErr error
	noteError := func(r *ruleRun, err error) {
		finding := r.target.Rule.Explain("", err)
		r.log.LogAttrs(ctx, slog.LevelError, "rule failed", append(fault.Of(err).Attrs(), slog.String("problem", finding.Detail), slog.String("fix", finding.Mend))...)
		totals.Broken++
		if firstErr == nil {
			firstErr = err
		}
	}
	documents := NewDocuments(s.clients, s.rules)
	runs, err := mapParallel(ctx, s.rules, func(ctx context.Context, rule Rule) (*ruleRun, error) {
		return s.load(ctx, documents, rule, log), nil
	})
	if err != nil {
		return totals, err
	}
	var due []*ruleRun
	for _, r := range runs {
		if r.loadErr != nil {
			noteError(r, r.loadErr)
		} else if r.prepare(now) {
			due = append(due, r)
		} else if err := r.idle(ctx); err != nil {
			noteError(r, err)
		}
	}
	slices.SortStableFunc(due, func(a, b *ruleRun) int { return a.waitingSince(now).Compare(b.waitingSince(now)) })

	totals.Due, totals.Unfinished = len(due), len(due)
	for i, r := range due {
		left := time.Until(deadline)
		// With too little time left, skip the remaining rules, so that they go first next time.
		if ctx.Err() != nil || i > 0 && left < min(minTimeSlice, s.budget/2) {
			break
		}
		outcome, err := r.runFor(ctx, max(left/time.Duration(len(due)-i), minTimeSlice))
		if s.Replicated && fault.Is(err, fault.Changed) && fault.Of(err).Service == storeService {
			r.log.InfoContext(ctx, "rule left to another replica")
			outcome.Ending, err = Stopped, nil
		}
		totals.add(outcome)
		r.log.LogAttrs(ctx, slog.LevelInfo, "rule ran", append(CountAttrs(outcome.Counts),
			slog.String("ending", string(outcome.Ending)), slog.Time("cutoff", outcome.Cutoff), slog.Bool("dry_run", outcome.DryRun),
			slog.Int64("archived", outcome.Archived), slog.Int("dropped", outcome.Dropped))...)
		if err != nil {
			noteError(r, err)
		}
	}
	return totals, firstErr
}

// load gives a rule that cannot run a loadErr, so that it fails alone.
func (s *Schedule) load(ctx context.Context, documents *Documents, rule Rule, log *slog.Logger) *ruleRun {
	log = log.With(slog.String("rule", rule.Name), slog.String("table", rule.Table))
	if rule.account != "" {
		log = log.With(slog.String("account", rule.account))
	}
	target, err := rule.open(s.clients)
	if err == nil {
		var notice string
		if notice, err = documents.Prepare(ctx, target); notice != "" {
			log.InfoContext(ctx, "container made", slog.String("notice", notice))
		}
	}
	if err != nil {
		return &ruleRun{target: Target{Rule: rule}, log: log, loadErr: err}
	}
	return loadRun(ctx, documents, target, log)
}

func (t *Totals) add(outcome Outcome) {
	addCounts(&t.Counts, outcome.Counts)
	if outcome.Ending == Complete {
		t.Unfinished--
	}
}

// CountAttrs gives the counts as fields of a log line.
func CountAttrs(c table.Counts) []slog.Attr {
	return []slog.Attr{
		slog.Int64("scanned", c.Scanned), slog.Int64("kept", c.Kept), slog.Int64("undated", c.Undated),
		slog.Int64("selected", c.Selected), slog.Int64("deleted", c.Deleted), slog.Int64("changed", c.Changed),
		slog.Int64("gone", c.Gone), slog.Int64("failed", c.Failed),
	}
}
