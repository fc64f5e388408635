package sweepcmd

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"sexton/handler/internal/cli"
	"sexton/handler/internal/job"
	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/core/progress"
	"sexton/shared/core/result"
	"sexton/shared/jobs/sweep"
	"sexton/shared/jobs/sweep/checkpoint"
	"sexton/shared/jobs/sweep/restore"
	"sexton/shared/jobs/sweep/rule"
)

// planned is a rule that is about to run, or why it cannot.
type planned struct {
	sweep.Target
	err error
}

func (c *command) run(ctx context.Context) error {
	sweeps, rules, err := c.open()
	if err != nil {
		return err
	}
	defer sweeps.Close()
	manual := sweeps.Manual(c.all, c.Log())
	var plans []planned
	for _, r := range rules {
		plan := c.plan(ctx, manual, r)
		if ctx.Err() != nil {
			plan.err = ctx.Err()
			return c.sweepAll(ctx, manual, rules, []planned{plan}) // only to print its totals
		}
		if plan.err != nil && !c.all { // with --all, a rule fails only itself
			return refusal(plan)
		}
		plans = append(plans, plan)
	}
	if question := questionFor(plans); question != "" && !c.yes && !c.Confirm(ctx, question) {
		return cli.Refuse("not confirmed; nothing was deleted")
	}
	return c.sweepAll(ctx, manual, rules, plans)
}

// readRules returns all rules of sexton.yaml if a flag needs them, and those to run, without the command line's limits.
func (c *command) readRules(r *config.Reader) (inFile, selected []rule.Rule) {
	name, named := c.fields[ruleFlag]
	delete(c.fields, ruleFlag)
	switch {
	case c.all:
		inFile = rule.Require(r, "--all")
		return inFile, slices.Clone(inFile)
	case named:
		inFile = rule.Require(r, "--rule")
		return inFile, []rule.Rule{rule.Find(r, inFile, name)}
	}
	if c.drop {
		c.fields[rule.FieldDrop] = "true"
	}
	selected, c.fields = []rule.Rule{rule.FromFlags(r, c.fields)}, nil
	return nil, selected
}

// open returns the job, and the rules to run under the command line's limits. It sends no request.
func (c *command) open() (*sweep.Job, []rule.Rule, error) {
	r := c.Settings.Reader()
	_, named := c.fields[ruleFlag]
	inFile, rules := c.readRules(r)
	deletes := false
	for i, written := range rules {
		rules[i] = written.WithFlags(r, c.fields)
		if written.DryRun && c.notDry {
			r.Reject("--dry-run=false", "cannot make the rule "+written.Name+" delete; remove its dry_run, or the flag")
		}
		rules[i].DryRun = written.DryRun || c.dryRun
		deletes = deletes || !rules[i].DryRun
	}
	if c.all || named && deletes {
		storage.ReadHostAccount(r) // such a run keeps documents there, if it is set
	}
	sweeps, err := sweep.Open(sweep.Config{Settings: c.Settings, Rules: inFile}), r.Err()
	if !c.all {
		_, accountsErr := sweeps.Target(rules[0])
		err = config.Join(err, accountsErr)
	}
	switch {
	case err != nil:
	case c.list && deletes:
		err = cli.Refuse("--list needs --dry-run")
	case deletes && !c.yes && !c.CanAsk():
		err = cli.Refuse("there is no terminal to ask; add --yes to delete, or --dry-run to see what would go")
	}
	return sweeps, rules, err
}

// plan finds a rule's tables and cutoff, and shows them.
func (c *command) plan(ctx context.Context, manual *sweep.Manual, r rule.Rule) planned {
	stop := progress.Show(c.Stderr, func(time.Duration) string { return "checking " + r.Table })
	target, warnings, err := manual.Plan(ctx, r)
	stop()
	plan := planned{Target: target, err: err}
	if err != nil && !c.all || ctx.Err() != nil {
		return plan
	}
	if c.all {
		c.Say("Rule:    " + r.Name)
		defer c.Say("")
	}
	if err != nil {
		c.Warn("it cannot run: " + sweep.Sentence(r, err))
		return plan
	}
	for _, warning := range warnings {
		c.Warn(warning)
	}
	c.Say("Account: " + target.Endpoint + "\nSelects: " + r.Describe(target.Cutoff))
	if r.Archive != "" {
		c.Say("Archive: " + target.Copies.Address())
	}
	if r.HasPattern() && len(target.Tables) > 0 {
		c.Say(tablesText(target))
	}
	return plan
}

func tablesText(target sweep.Target) string {
	lines := []string{fmt.Sprintf("Tables:  %d", len(target.Tables))}
	for _, name := range target.Tables {
		if target.Rule.MayDrop(name, target.Cutoff) {
			name += " (to drop, unless it holds a later row)"
		}
		lines = append(lines, "  "+name)
	}
	return strings.Join(lines, "\n")
}

// refusal gives the exit code of a rule that cannot start.
func refusal(plan planned) error {
	switch cause := fault.Of(plan.err).Cause; {
	case cause == table.Missing:
		return cli.Refuse(fmt.Sprintf("the table %s does not exist in %s", plan.Rule.Table, plan.Endpoint))
	case fault.ProblemIn(plan.err) != nil, cause == sweep.BadFilter, cause == sweep.FutureCutoff, cause == sweep.TooManyTables:
		return cli.Refuse(sweep.Sentence(plan.Rule, plan.err))
	default:
		return cli.FailBecause(plan.err, sweep.Sentence(plan.Rule, plan.err))
	}
}

// questionFor returns nothing if no plan deletes.
func questionFor(plans []planned) (question string) {
	for _, plan := range plans {
		switch {
		case plan.err != nil, plan.Rule.DryRun, len(plan.Tables) == 0:
		case plan.Rule.Archive == "":
			return "Delete them? This cannot be undone."
		default:
			question = "Archive and delete them?"
		}
	}
	return question
}

func (c *command) sweepAll(ctx context.Context, manual *sweep.Manual, rules []rule.Rule, plans []planned) error {
	listing := bufio.NewWriter(c.Stdout)
	var names []string
	for _, r := range rules {
		names = append(names, r.Table)
	}
	slices.Sort(names)
	all := allReport{Run: result.Start(sweep.Name, strings.Join(slices.Compact(names), ", "))}
	for _, plan := range plans {
		if all.Rules = append(all.Rules, c.sweep(ctx, manual, plan, listing)); ctx.Err() != nil {
			break
		}
	}
	listErr := listing.Flush()
	// The totals are printed even if the list was cut short.
	if err := c.report(ctx, all); listErr == nil {
		return err
	}
	return cli.Fail(fmt.Sprintf("the list of rows could not be written in full: %v", listErr))
}

func (c *command) sweep(ctx context.Context, manual *sweep.Manual, plan planned, listing io.Writer) runReport {
	if plan.err != nil {
		return c.notStarted(ctx, plan.Rule, plan.err, false)
	}
	run, err := manual.Start(ctx, plan.Target, c.Say)
	if err != nil {
		return c.notStarted(ctx, plan.Rule, err, fault.Is(err, fault.Settings))
	}
	if c.list {
		run.OnSelect = c.lister(plan.Rule, listing)
	}
	stop := func() {}
	// A line that is redrawn would cut into the listing.
	if !c.list || !progress.IsTerminal(c.Stdout) {
		stop = progress.Show(c.Stderr, func(elapsed time.Duration) string { return progressText(run.Progress(), elapsed) })
	}
	outcome, err := run.Do(ctx)
	stop()
	if err != nil {
		outcome = outcome.FailedWith(err)
	}
	c.warnOfTables(outcome, run.Tables())
	// It is best effort: a sweep from flags needs only the table's account.
	if err := manual.Record(ctx, run); err != nil {
		c.Warn("this run will not show in `sexton status`: " + err.Error())
		c.Debug(err)
	}
	report := runReport{Outcome: outcome, Run: sweep.RunOf(ctx, outcome), rule: plan.Rule, onTerminal: progress.IsTerminal(c.Stdout)}
	if undo := restore.Undo(plan.Rule, outcome.Copies); undo != "" {
		report.Undo = undo + c.SettingsFlag()
	}
	if plan.Rule.HasPattern() {
		report.Tables = run.Tables()
	}
	if !c.list {
		report.Sample = run.Sample()
	}
	return report
}

func (c *command) notStarted(ctx context.Context, r rule.Rule, err error, refused bool) runReport {
	outcome := sweep.NotStarted(r, err)
	if ctx.Err() != nil {
		outcome.Ending, outcome.Error = checkpoint.Stopped, nil
	}
	return runReport{Outcome: outcome, Run: sweep.RunOf(ctx, outcome), rule: r, startErr: err, refused: refused || outcome.Problem != nil}
}

// lister writes the lines of --list.
func (c *command) lister(r rule.Rule, listing io.Writer) func(sweep.Selected) {
	var line struct {
		Rule string `json:"rule,omitempty"`
		sweep.Selected
	}
	if c.all {
		line.Rule = r.Name
	}
	encoder := cli.JSONLines(listing)
	return func(row sweep.Selected) {
		line.Selected = row
		_ = encoder.Encode(line) // Flush returns the error
	}
}

// warnOfTables tells of each table whose problem the command's error will not name.
func (c *command) warnOfTables(total sweep.Outcome, tables []sweep.Outcome) {
	for _, outcome := range tables {
		if outcome.Warning != "" && (outcome.Problem == nil || outcome.Problem != total.Problem || total.Error != nil) {
			c.Warn(outcome.Warning)
		}
		if outcome.Error != nil {
			c.Debug(outcome.Error)
		}
	}
}

func (c *command) report(ctx context.Context, all allReport) error {
	var report interface {
		job.Report
		err() error
	} = all.Rules[0]
	if c.all {
		var failure error
		left := false
		for _, r := range all.Rules {
			if r.Error != nil {
				c.Debug(r.Error)
				failure = cmp.Or(failure, error(r.Error))
			}
			left = left || r.Run.Ending != result.Complete
		}
		all.Run = all.Run.End(ctx, failure, left)
		report = all
	}
	if c.list {
		return cmp.Or(c.PrintTo(c.Stderr, report), report.err())
	}
	return cmp.Or(c.Print(report), report.err())
}
