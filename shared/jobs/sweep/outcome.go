package sweep

import (
	"cmp"
	"errors"
	"time"

	"sexton/shared/azure/archive"
	"sexton/shared/azure/table"
	"sexton/shared/core/fault"
)

// Ending is how a run ended.
type Ending string

// The endings. A stored run is Running until it ends, and stays so if it is killed.
const (
	Running    Ending = "running"
	Complete   Ending = "complete"
	MaxDeletes Ending = "max_deletes"
	Stopped    Ending = "stopped" // by the end of its budget, or by Ctrl-C
	Failed     Ending = "error"
)

// Outcome is what one run did, to one table or to all of a pattern's. It names no row.
type Outcome struct {
	Rule string `json:"rule,omitempty"`
	// Account is empty for the account without a name.
	Account string `json:"account,omitempty"`
	// Endpoint names the table account. Earlier releases stored none.
	Endpoint   string    `json:"endpoint,omitempty"`
	Table      string    `json:"table"`
	Cutoff     time.Time `json:"cutoff"`
	DryRun     bool      `json:"dry_run"`
	StartedAt  time.Time `json:"started_at"`
	DurationMS int64     `json:"duration_ms"`
	Ending     Ending    `json:"ending"`
	table.Counts
	// Archived counts the rows whose copy was confirmed.
	Archived int64 `json:"archived,omitempty"`
	// Dropped counts the tables that were deleted whole, or would be. Their rows are among the counts.
	Dropped int `json:"dropped,omitempty"`
	// Warning names the tables that were left out, or repeats a problem that is no refusal.
	Warning string `json:"warning,omitempty"`
	// Problem is why the rule was refused, or could not do a part of its work.
	Problem *Problem `json:"problem,omitempty"`
	// Error is what ended the run, and RowError why its first failed row failed.
	Error    *fault.Error `json:"error,omitempty"`
	RowError *fault.Error `json:"row_error,omitempty"`

	// copies spans the times in the names of the run's archived blobs.
	copies archive.Window
}

func (t Target) newOutcome(name string, cutoff, started time.Time) Outcome {
	return Outcome{
		Rule: t.Rule.Name, Account: t.Rule.account, Endpoint: t.Endpoint, Table: name, Cutoff: cutoff, DryRun: t.Rule.DryRun,
		StartedAt: started.UTC().Truncate(time.Millisecond), DurationMS: time.Since(started).Milliseconds(), Ending: Running,
	}
}

// NotStarted returns the outcome of a rule that err kept from running.
func (rule Rule) NotStarted(err error) Outcome {
	now := time.Now()
	return Target{Rule: rule}.newOutcome(rule.Table, rule.Cutoff(now).UTC(), now).failedWith(err)
}

func (o Outcome) failedWith(err error) Outcome {
	o.Ending, o.Error = Failed, fault.Of(err)
	if problem, is := errors.AsType[*Problem](err); is {
		o.Problem = problem
	}
	return o
}

// leftWith notes why a run that goes on leaves a part of its work. The problem may be nil.
func (o Outcome) leftWith(problem *Problem) Outcome {
	if problem != nil {
		o.Problem, o.Warning = problem, problem.Error()
	}
	return o
}

// add counts another outcome in. Of warnings and errors it keeps the first.
func (o *Outcome) add(other Outcome) {
	addCounts(&o.Counts, other.Counts)
	o.Archived += other.Archived
	o.Dropped += other.Dropped
	o.Problem, o.copies = cmp.Or(o.Problem, other.Problem), o.copies.Union(other.copies)
	o.Warning, o.Error, o.RowError = cmp.Or(o.Warning, other.Warning), cmp.Or(o.Error, other.Error), cmp.Or(o.RowError, other.RowError)
}

func addCounts(total *table.Counts, more table.Counts) {
	total.Scanned += more.Scanned
	total.Kept += more.Kept
	total.Undated += more.Undated
	total.Selected += more.Selected
	total.Deleted += more.Deleted
	total.Changed += more.Changed
	total.Gone += more.Gone
	total.Failed += more.Failed
}
