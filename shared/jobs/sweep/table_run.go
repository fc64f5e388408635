package sweep

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sexton/shared/azure/archive"
	"sexton/shared/azure/table"
	"sexton/shared/core/fault"
)

// tableRun is a run's work on one of its tables.
type tableRun struct {
	run   *Run
	index int
	from  position
	// quota is what is left of max_deletes, or zero for no limit.
	quota int64
	// first says that the table has all of the run's time.
	first   bool
	started time.Time
	// notDropped says why a table that should be dropped was not.
	notDropped *Problem

	// deletion is the sweep by row, and scan the latest reading of a table that may be dropped.
	deletion, scan atomic.Pointer[table.Deletion]
	archived       atomic.Int64
	rowError       atomic.Pointer[fault.Error]
	// sawTime says that a row had a time that can be real.
	byRow, sawTime atomic.Bool

	mu     sync.Mutex
	copies archive.Window
}

func (t *tableRun) table() *table.Table { return t.run.target.client.Table(t.from.Table) }

// startSpans holds the rows that earlier runs have left.
func (t *tableRun) startSpans() []table.Span {
	if len(t.from.Remaining) > 0 {
		return t.from.Remaining
	}
	return t.run.target.Rule.spans(t.run.target.Cutoff)
}

func (t *tableRun) do(ctx context.Context) Outcome {
	target, allOld := t.run.target, false
	// No table is touched before it is known not to be a hub's.
	switch isHub, err := target.isHubTable(ctx, t.from.Table); {
	case err != nil:
		return t.end(ctx, err)
	case isHub && target.Rule.HasPattern():
		outcome := t.end(ctx, nil)
		outcome.Warning = leftOutWarning(t.from.Table)
		return outcome
	case isHub:
		return t.progress().failedWith(hubProblem(t.from.Table))
	}
	if target.MayDrop(t.from.Table) && !t.from.ByRow {
		found, err := t.drop(ctx)
		if err != nil {
			return t.end(ctx, err)
		}
		if allOld = found.allOld; allOld && !target.Rule.DryRun {
			outcome := t.end(ctx, nil)
			outcome.Dropped, outcome.Scanned, outcome.Selected, outcome.Deleted = 1, found.rows, found.rows, found.rows
			return outcome
		}
		t.byRow.Store(!allOld)
	}
	// A dry run reads a table that it would drop once more, to list its rows.
	outcome := t.end(ctx, t.sweepRows(ctx))
	if outcome.Ending != Complete || t.notDropped != nil {
		return outcome.leftWith(t.notDropped)
	}
	if allOld {
		outcome.Dropped = 1
	}
	return outcome.leftWith(t.findMismatch(ctx, outcome))
}

func (t *tableRun) plan() table.Plan {
	rule := t.run.target.Rule
	return table.Plan{Filter: rule.filter, TimeProperty: rule.ageProperty, MaxRate: rule.maxRate}
}

func (t *tableRun) sweepRows(ctx context.Context) error {
	rule, cutoff := t.run.target.Rule, t.run.target.Cutoff
	plan := t.plan()
	plan.Spans, plan.MaxDeletes, plan.DryRun = t.startSpans(), t.quota, rule.DryRun
	plan.RowsOf = func(partition string) []table.Range { return rule.rowsOf(partition, cutoff) }
	plan.Judge = func(row table.Row) table.Verdict {
		if !t.sawTime.Load() && isPlausible(rule.timeOf(row)) {
			t.sawTime.Store(true)
		}
		return rule.judge(row, cutoff)
	}
	plan.OnSelect = func(row table.Row) { t.run.noteSelected(t.from.Table, row) }
	plan.OnFailure = func(key table.Key, failure *fault.Error) {
		t.rowError.CompareAndSwap(nil, failure)
		t.run.logFailure(key, failure)
	}
	if rule.archive != "" && !rule.DryRun {
		plan.Archive = t.archive
	}
	deletion := t.table().NewDeletion(plan)
	t.deletion.Store(deletion)
	return deletion.Run(ctx)
}

func (t *tableRun) archive(ctx context.Context, rows []table.Row, readAt time.Time) error {
	err := t.run.target.copies.Write(ctx, t.from.Table, rows, readAt)
	if err == nil {
		t.archived.Add(int64(len(rows)))
		t.mu.Lock()
		defer t.mu.Unlock()
		t.copies = t.copies.Union(archive.Window{Since: readAt, Until: readAt})
	}
	return err
}

// findMismatch looks at the table if no run of this pass has seen a time in it.
func (t *tableRun) findMismatch(ctx context.Context, outcome Outcome) *Problem {
	rule := t.run.target.Rule
	if t.sawTime.Load() || t.from.SawTime || rule.ageProperty == timestamp || t.from.Outcome != nil && t.from.Outcome.Selected > 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	rows, _ := rule.sample(ctx, t.table()) // the sweep is done, and fewer rows say less
	if len(rows) == 0 && outcome.Undated > 0 {
		return &Problem{
			Cause: NoUsableTime, Detail: "no row of " + t.from.Table + " that was read has a usable time in its " + rule.describeAge(),
			Fix: "`sexton doctor` names a format that would fit",
		}
	}
	return rule.mismatch(t.from.Table, rows)
}

// end returns the outcome of work that has returned err.
func (t *tableRun) end(ctx context.Context, err error) Outcome {
	outcome, deletion := t.progress(), t.deletion.Load()
	switch {
	case deletion == nil && err == nil, deletion != nil && len(deletion.Remaining()) == 0:
		outcome.Ending = Complete
	case err == nil:
		outcome.Ending = MaxDeletes
	case t.run.target.Rule.HasPattern() && (fault.Is(err, table.Missing) || fault.Of(err).Code == "TableBeingDeleted"):
		// Someone else has deleted the table since it was listed.
		outcome.Ending = Complete
	case ctx.Err() == nil:
		return outcome.failedWith(err)
	case errors.Is(ctx.Err(), context.DeadlineExceeded) && t.stalled(outcome):
		return outcome.failedWith(errNoProgress)
	default:
		outcome.Ending = Stopped
	}
	return outcome
}

// errNoProgress is needed because a time slice can end before a request runs out of
// retries. A service that hangs or always throttles would else never show as an error.
var errNoProgress = &fault.Error{Service: "storage", Cause: fault.Timeout, Code: "NoProgress"}

// stalled reports whether the table had enough time and still made no progress.
func (t *tableRun) stalled(outcome Outcome) bool {
	if outcome.DurationMS < (minTimeSlice/2).Milliseconds() || outcome.Deleted+outcome.Gone > 0 {
		return false
	}
	if deletion := t.deletion.Load(); deletion != nil {
		return reflect.DeepEqual(deletion.Remaining(), t.startSpans())
	}
	return outcome.Scanned+outcome.Archived == 0
}

// progress may be called at any time.
func (t *tableRun) progress() Outcome {
	outcome := t.run.target.newOutcome(t.from.Table, t.run.target.Cutoff, t.started)
	outcome.Archived, outcome.RowError = t.archived.Load(), t.rowError.Load()
	t.mu.Lock()
	outcome.copies = t.copies
	t.mu.Unlock()
	if deletion := t.deletion.Load(); deletion != nil {
		outcome.Counts = deletion.Counts()
	} else if scan := t.scan.Load(); scan != nil {
		outcome.Scanned = scan.Counts().Scanned
	}
	return outcome
}

// position returns where the next run goes on after this outcome. It may be called at any time.
func (t *tableRun) position(outcome Outcome) position {
	next := position{Table: t.from.Table, Remaining: t.from.Remaining, ByRow: t.from.ByRow || t.byRow.Load(), Outcome: &outcome}
	next.SawTime = t.from.SawTime || t.sawTime.Load()
	if deletion := t.deletion.Load(); deletion != nil {
		next.Remaining = deletion.Remaining()
	}
	switch outcome.Ending {
	case Complete:
		next.Remaining = nil
	case Failed:
		next.FailedRuns = t.from.FailedRuns + 1
	case Running:
		next.FailedRuns = t.from.FailedRuns
	case Stopped, MaxDeletes:
	}
	if failure := outcome.Error; failure != nil && (failure.Cause == fault.BadRequest || failure.Code == table.PagingStuck) {
		// Drop the tokens: one that is refused or leads nowhere would fail every later run.
		next.Remaining = slices.Clone(next.Remaining)
		for i := range next.Remaining {
			next.Remaining[i].Token = table.Token{}
		}
	}
	if t.from.Outcome != nil {
		earlier := *t.from.Outcome
		earlier.Error = nil
		outcome.add(earlier)
	}
	return next
}
