package sweep

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"sexton/shared/azure/table"
	"sexton/shared/core/fault"
)

const (
	sampleSize = 10
	// maxLoggedFailures keeps a table full of bad rows from flooding the log.
	maxLoggedFailures = 20
)

// Selected is a row that the rule selects for deletion.
type Selected struct {
	// Table is set if the rule has a pattern.
	Table string `json:"table,omitempty"`
	table.Key
	Time time.Time `json:"time"`
}

// position is how far a pass has come in one table.
type position struct {
	Table string `json:"table"`
	// Remaining is empty before the table's first run, and once it is done.
	Remaining []table.Span `json:"remaining,omitempty"`
	// ByRow says that this pass does not try to drop the table again.
	ByRow bool `json:"by_row,omitempty"`
	// FailedRuns counts the table's latest runs that all ended with an error.
	FailedRuns int `json:"failed_runs,omitempty"`
	// SawTime says that the pass has met a row with a usable time.
	SawTime bool `json:"saw_time,omitempty"`
	// Outcome adds up the table's runs in this pass. It is nil before the first.
	Outcome *Outcome `json:"outcome,omitempty"`
}

func (p position) ending() Ending {
	if p.Outcome == nil {
		return ""
	}
	return p.Outcome.Ending
}

// Run is one bounded run of a rule. It takes the rule's tables one after another.
type Run struct {
	// OnSelect, if set before [Run.Do], is called for every selected row, one at a time.
	OnSelect func(Selected)

	target  Target
	started time.Time
	log     *slog.Logger
	// check, if set, can keep the run from starting.
	check    func(context.Context) error
	sample   []Selected
	failures int

	mu        sync.Mutex
	positions []position
	// ended has an outcome for each table that this run has left, and current is the one that it is at.
	ended   []Outcome
	current *tableRun
	// total adds up ended.
	total Outcome
}

// NewRun prepares a run over all of the rule's rows. It sends no request. A rule
// with a pattern, an account or an archive needs [Rule.Resolve], and its run fails here.
func (rule Rule) NewRun(tables *table.Client, cutoff time.Time, log *slog.Logger) *Run {
	target, err := rule.open(only(tables))
	target.Rule, target.Tables, target.Cutoff = rule, []string{rule.Table}, cutoff
	run := target.NewRun(log)
	run.check = func(ctx context.Context) error {
		if err != nil {
			return err
		}
		return target.FindExclusions(ctx)
	}
	return run
}

// NewRun prepares a run over all of the target's rows. It sends no request.
func (t Target) NewRun(log *slog.Logger) *Run { return t.resume(nil, log) }

// resume prepares a run that goes on from earlier positions. Only the target says which tables it takes.
func (t Target) resume(earlier []position, log *slog.Logger) *Run {
	known := map[string]position{}
	for _, p := range earlier {
		known[p.Table] = p
	}
	run := &Run{target: t, started: time.Now(), log: log}
	for _, name := range t.Tables {
		p := known[name]
		p.Table = name
		run.positions = append(run.positions, p)
		delete(known, name)
	}
	// A table that this pass has dropped stays in its status.
	for _, p := range earlier {
		if _, gone := known[p.Table]; gone && p.ending() == Complete {
			run.positions = append(run.positions, p)
		}
	}
	return run
}

// Do runs until the rule is done or ctx ends. An error ends the work on its table only. It is called once.
func (r *Run) Do(ctx context.Context) Outcome {
	if r.check != nil {
		if err := r.check(ctx); err != nil {
			return r.Progress().failedWith(err)
		}
	}
	var waiting, failed []int
	for i, p := range r.positions {
		switch p.ending() {
		case Complete:
		case Failed:
			failed = append(failed, i)
		default:
			waiting = append(waiting, i)
		}
	}
	ending := Complete
	// Tables that failed before go last, so that one which hangs holds up no other.
	slices.SortStableFunc(failed, func(a, b int) int { return r.positions[a].Outcome.StartedAt.Compare(r.positions[b].Outcome.StartedAt) })
	for turn, i := range append(waiting, failed...) {
		if turn > 0 && ctx.Err() != nil {
			ending = Stopped
			break
		}
		limit, selected := r.target.Rule.maxDeletes, r.Progress().Selected
		if limit > 0 && selected >= limit {
			ending = MaxDeletes
			break
		}
		last := r.sweepTable(ctx, i, max(limit-selected, 0), turn == 0)
		if last.Ending == Stopped || last.Ending == MaxDeletes {
			ending = last.Ending
			break
		}
	}
	outcome := r.Progress()
	if outcome.Ending = ending; outcome.Error != nil {
		outcome.Ending = Failed
	}
	outcome.Warning = cmp.Or(outcome.Warning, r.target.tablesWarning())
	return outcome
}

func (r *Run) sweepTable(ctx context.Context, index int, quota int64, first bool) Outcome {
	current := &tableRun{run: r, index: index, from: r.positions[index], quota: quota, first: first, started: time.Now()}
	r.mu.Lock()
	r.current = current
	r.mu.Unlock()
	outcome := current.do(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.total.add(outcome)
	r.positions[index], r.ended, r.current = current.position(outcome), append(r.ended, outcome), nil
	return outcome
}

// Progress returns the outcome so far, over all tables. It may be called at any time.
func (r *Run) Progress() Outcome {
	total := r.target.newOutcome(r.target.Rule.Table, r.target.Cutoff, r.started)
	r.mu.Lock()
	defer r.mu.Unlock()
	total.add(r.total)
	if r.current != nil {
		total.add(r.current.progress())
	}
	return total
}

// Tables returns the outcome so far of each table that the run has come to.
func (r *Run) Tables() []Outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == nil {
		return slices.Clone(r.ended)
	}
	return append(slices.Clone(r.ended), r.current.progress())
}

// snapshot returns the positions for a checkpoint. It may be called at any time.
func (r *Run) snapshot() []position {
	r.mu.Lock()
	defer r.mu.Unlock()
	positions := slices.Clone(r.positions)
	if r.current != nil {
		positions[r.current.index] = r.current.position(r.current.progress())
	}
	return positions
}

// Sample returns, after a dry run, the selected rows with the lowest keys.
func (r *Run) Sample() []Selected { return r.sample }

func (r *Run) noteSelected(name string, row table.Row) {
	rule := r.target.Rule
	if r.OnSelect == nil && !rule.DryRun {
		return
	}
	selected := Selected{Key: row.Key, Time: rule.timeOf(row)}
	if rule.HasPattern() {
		selected.Table = name
	}
	if r.OnSelect != nil {
		r.OnSelect(selected)
	}
	if !rule.DryRun {
		return
	}
	place, _ := slices.BinarySearchFunc(r.sample, selected, func(a, b Selected) int {
		return cmp.Or(cmp.Compare(a.Table, b.Table), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Row, b.Row))
	})
	r.sample = slices.Insert(r.sample, place, selected)
	r.sample = r.sample[:min(len(r.sample), sampleSize)]
}

func (r *Run) logFailure(key table.Key, failure *fault.Error) {
	if r.failures++; r.failures <= maxLoggedFailures {
		// Keys cannot contain a slash, so the pair is unambiguous.
		item := slog.String("item", fault.Hash(key.Partition+"/"+key.Row))
		r.log.LogAttrs(context.Background(), slog.LevelWarn, "row not deleted", append(failure.Attrs(), item)...)
	}
}
