package sweepcmd

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"sexton/shared/jobs/sweep"
)

// statusReport is the job's part of `sexton status`.
type statusReport struct {
	*sweep.Status
}

func (s statusReport) WriteText(w io.Writer) {
	for _, rule := range s.Rules {
		fmt.Fprintf(w, "rule %s\t%s\n", rule.Name, passText(rule))
		if rule.Problem != nil {
			fmt.Fprintf(w, "  problem\t%s\n  fix\t%s\n", rule.Problem.Detail, rule.Problem.Fix)
		}
		if rule.LastRun != nil {
			fmt.Fprintf(w, "  last run\t%s\n", runText(*rule.LastRun))
		}
		if rule.LastRun != nil && rule.LastRun.Warning != "" && rule.LastRun.Problem == nil {
			fmt.Fprintf(w, "  warning\t%s\n", rule.LastRun.Warning)
		}
		if rule.Tables != nil {
			for _, outcome := range *rule.Tables {
				fmt.Fprintf(w, "  %s\t%s\n", outcome.Table, tableText(outcome))
			}
		}
	}
	for _, run := range s.Manual {
		fmt.Fprintf(w, "by hand\t%s\n", runText(run))
	}
}

func passText(rule sweep.RuleStatus) string {
	switch pass := rule.Pass; rule.State {
	case sweep.NotRun:
		return "not run yet"
	case sweep.Unreadable:
		return "its checkpoint cannot be read"
	case sweep.Refused:
		return "refused, and deletes nothing"
	case sweep.Incomplete:
		return fmt.Sprintf("pass incomplete: %s; the next is due at %s", totalsText(rule), pass.NextAt.Format(time.RFC3339))
	case sweep.InProgress:
		return fmt.Sprintf("pass under way since %s: %s", pass.StartedAt.Format(time.RFC3339), totalsText(rule))
	default:
		return fmt.Sprintf("pass done: %s; the next is due at %s", totalsText(rule), pass.NextAt.Format(time.RFC3339))
	}
}

// totalsText counts the whole pass. Its last run can be a small part of it.
func totalsText(rule sweep.RuleStatus) string {
	if rule.LastRun.DryRun {
		return "would delete " + humanize.Comma(rule.Pass.Selected)
	}
	return fmt.Sprintf("deleted %s, failed %s", humanize.Comma(rule.Pass.Deleted), humanize.Comma(rule.Pass.Failed))
}

func runText(o sweep.Outcome) string {
	text := fmt.Sprintf("%s at %s, %s: %s", placeText(o), o.StartedAt.Format(time.RFC3339), endingText(o), countsText(o))
	if o.Dropped > 0 && !o.DryRun {
		text += fmt.Sprintf(", tables dropped %d", o.Dropped)
	}
	// Apps that share host storage can have tables of one name.
	if o.Endpoint != "" {
		text += "; in " + o.Endpoint
	}
	return text
}
