package sweepcmd

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"sexton/handler/internal/cli"
	"sexton/shared/core/result"
	"sexton/shared/jobs/sweep"
	"sexton/shared/jobs/sweep/checkpoint"
	"sexton/shared/jobs/sweep/rule"
)

// runReport is what `sexton sweep` prints.
type runReport struct {
	sweep.Outcome
	// Tables is set for a rule with a pattern.
	Tables []sweep.Outcome  `json:"tables,omitempty"`
	Sample []sweep.Selected `json:"sample,omitempty"`
	// Undo is the command that puts the archived rows back.
	Undo string     `json:"undo,omitempty"`
	Run  result.Run `json:"run"`

	rule rule.Rule
	// startErr is what kept the rule from starting. It can say more than its fault.
	startErr error
	// refused says that it was a refusal, and no failure.
	refused    bool
	onTerminal bool
}

// allReport is what `sexton sweep --all` prints.
type allReport struct {
	Rules []runReport `json:"rules"`
	Run   result.Run  `json:"run"`
}

func (a allReport) WriteText(w io.Writer) {
	for i, report := range a.Rules {
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "Rule %s: %s\n", report.Rule, placeText(report.Outcome))
		report.WriteText(w)
	}
}

// err gives the command the exit code of its worst rule.
func (a allReport) err() error {
	var problems []string
	exit := cli.Incomplete
	if slices.ContainsFunc(a.Rules, func(r runReport) bool { return r.refused }) {
		exit = cli.Refuse
	}
	for _, report := range a.Rules {
		if err := report.err(); err != nil {
			problems = append(problems, "rule "+report.Rule+": "+err.Error())
		}
		if report.Error != nil && !report.refused {
			exit = cli.Fail
		}
	}
	if problems == nil {
		return nil
	}
	return exit(strings.Join(problems, "\n"))
}

func placeText(o sweep.Outcome) string {
	if o.Account == "" {
		return o.Table
	}
	return o.Table + " in " + o.Account
}

// tableText is one line about one of a pattern's tables.
func tableText(o sweep.Outcome) string {
	switch {
	case o.Dropped > 0 && o.DryRun:
		return "would drop it, with " + humanize.Comma(o.Selected) + " rows"
	case o.Dropped > 0:
		return "dropped, with " + humanize.Comma(o.Deleted) + " rows"
	default:
		return endingText(o) + ": " + countsText(o)
	}
}

func countsText(o sweep.Outcome) string {
	return fmt.Sprintf("scanned %s, kept %s (%s undated), %s, failed %s",
		humanize.Comma(o.Scanned), humanize.Comma(o.Kept), humanize.Comma(o.Undated), deletedText(o), humanize.Comma(o.Failed))
}

func deletedText(o sweep.Outcome) string {
	if o.DryRun {
		return "would delete " + humanize.Comma(o.Selected)
	}
	return "deleted " + humanize.Comma(o.Deleted)
}

func progressText(o sweep.Outcome, elapsed time.Duration) string {
	return fmt.Sprintf("scanned %s  kept %s  %s  failed %s  %s rows/s", humanize.Comma(o.Scanned), humanize.Comma(o.Kept),
		deletedText(o), humanize.Comma(o.Failed), humanize.Comma(int64(float64(o.Scanned+o.Deleted)/elapsed.Seconds())))
}

func (r runReport) WriteText(w io.Writer) {
	if len(r.Sample) > 0 {
		if r.Tables != nil {
			fmt.Fprint(w, "TABLE\t")
		}
		fmt.Fprintln(w, "PARTITION KEY\tROW KEY\tTIME")
		for _, row := range r.Sample {
			if r.Tables != nil {
				fmt.Fprint(w, row.Table, "\t")
			}
			fmt.Fprintf(w, "%q\t%q\t%s\n", row.Partition, row.Row, row.Time.Format(time.RFC3339))
		}
		if more := r.Selected - int64(len(r.Sample)); more > 0 {
			fmt.Fprintf(w, "and %s more; --list prints them all\n", humanize.Comma(more))
		}
		fmt.Fprintln(w)
	}
	for _, outcome := range r.Tables {
		fmt.Fprintf(w, "%s\t%s\n", outcome.Table, tableText(outcome))
	}
	if r.Tables != nil {
		fmt.Fprintln(w)
	}
	count := func(label string, n int64) { fmt.Fprintf(w, "%s\t%s\n", label, humanize.Comma(n)) }
	ifAny := func(label string, n int64, note string) {
		if n > 0 {
			fmt.Fprintf(w, "%s\t%s (%s)\n", label, humanize.Comma(n), note)
		}
	}
	count("Scanned", r.Scanned)
	count("Kept", r.Kept)
	ifAny("Undated", r.Undated, "among the kept: the time is absent, does not parse or is before 2000")
	if r.DryRun {
		count("Would delete", r.Selected)
		ifAny("Would drop", int64(r.Dropped), "whole tables, whose rows are counted above")
	} else {
		if r.Archived > 0 {
			count("Archived", r.Archived)
		}
		count("Deleted", r.Deleted)
		ifAny("Dropped", int64(r.Dropped), "whole tables, whose rows are counted above")
		ifAny("Changed", r.Changed, "rewritten after they were read, and left")
		ifAny("Gone", r.Gone, "already absent")
		count("Failed", r.Failed)
	}
	fmt.Fprintf(w, "Ended\t%s, after %s\n", endingText(r.Outcome), time.Duration(r.DurationMS)*time.Millisecond)
	if undo := r.Undo; undo != "" {
		if r.onTerminal { // where a long line is wrapped, and could not be pasted
			undo = strings.ReplaceAll(undo, " --", " \\\n --")
		}
		fmt.Fprintf(w, "\nTo undo it:\n%s\n", undo)
	}
}

// err gives the command its exit code.
func (r runReport) err() error {
	switch {
	case r.refused:
		return cli.Refuse(sweep.Sentence(r.rule, r.startErr))
	case r.Error != nil:
		return cli.FailBecause(r.Error, sweep.Sentence(r.rule, cmp.Or(r.startErr, error(r.Error))))
	case r.Problem != nil:
		return cli.Incomplete(r.Problem.Error())
	case r.Failed > 0:
		return cli.Incomplete(fmt.Sprintf("the service refused to delete %s of the rows; the first cause: %v", humanize.Comma(r.Failed), r.RowError))
	case r.Ending == checkpoint.MaxDeletes && !r.DryRun:
		return cli.Incomplete("stopped at the most deletes allowed; more old rows may be left")
	default:
		return nil
	}
}

func endingText(o sweep.Outcome) string {
	text := map[checkpoint.Ending]string{
		checkpoint.Running:    "running, or killed",
		checkpoint.Complete:   "complete",
		checkpoint.MaxDeletes: "at the most deletes allowed",
		checkpoint.Stopped:    "stopped early",
		checkpoint.Failed:     fmt.Sprint("failed with ", o.Error),
	}[o.Ending]
	if checkpoint.IsRefusal(o.Problem) {
		text = "refused"
	} else if o.Ending == checkpoint.Complete && (o.Problem != nil || o.Failed > 0) {
		text = "incomplete"
	}
	if o.DryRun {
		text += " (dry run)"
	}
	return text
}
