package sweepcmd

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sexton/handler/internal/cli"
	"sexton/handler/internal/job"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/core/progress"
	"sexton/shared/core/result"
	"sexton/shared/jobs/sweep"
	"sexton/shared/jobs/sweep/setup"
)

// planned is a rule that is about to run, or why it cannot.
type planned struct {
	sweep.Target
	err error
	// documents is nil if the run keeps none.
	documents *sweep.Documents
}

func (c *command) run(ctx context.Context) error {
	session := open(c.Settings)
	defer session.Close()
	rules, err := c.readRules(session)
	if err != nil {
		return err
	}
	var plans []planned
	documents := sweep.NewDocuments(session.Clients(), session.config.Rules.Value)
	for _, rule := range rules {
		plan := c.plan(ctx, session, documents, rule)
		if ctx.Err() != nil {
			plan.err = ctx.Err()
			return c.sweepAll(ctx, rules, []planned{plan}) // only to print its totals
		}
		if err := c.refusal(plan); err != nil {
			return err
		}
		plans = append(plans, plan)
	}
	if question := questionFor(plans); question != "" && !c.yes && !c.Confirm(ctx, question) {
		return cli.Refuse("not confirmed; nothing was deleted")
	}
	return c.sweepAll(ctx, rules, plans)
}

func (c *command) sweepAll(ctx context.Context, rules []sweep.Rule, plans []planned) error {
	listing := bufio.NewWriter(c.Stdout)
	all := allReport{Run: result.Start(setup.Name, setup.TableNames(rules))}
	for _, plan := range plans {
		if all.Rules = append(all.Rules, c.sweep(ctx, plan, listing)); ctx.Err() != nil {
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

// readRules returns the rules as they are written, without the command line's limits.
func (c *command) readRules(session session) ([]sweep.Rule, error) {
	r := c.Settings.Reader()
	var rules []sweep.Rule
	name, named := c.fields[ruleFlag]
	delete(c.fields, ruleFlag)
	switch {
	case c.all:
		rules = sweep.RequireRules(r, "--all")
	case named:
		rules = append(rules, sweep.FindRule(r, name))
	default:
		if c.drop {
			c.fields[sweep.FieldDrop] = "true"
		}
		rules, c.fields = append(rules, sweep.FromFlags(r, c.fields)), nil
	}
	deletes := slices.ContainsFunc(rules, func(rule sweep.Rule) bool { return !rule.DryRun }) && !c.dryRun
	for _, rule := range rules {
		rule.WithFlags(r, c.fields)
		if rule.DryRun && c.notDry {
			r.Reject("--dry-run=false", "cannot make the rule "+rule.Name+" delete; remove its dry_run, or the flag")
		}
	}
	err := r.Err()
	if session.Clients().HasHostStorage() && (c.all || named && deletes) {
		err = config.Join(err, sweep.CheckPlaces(c.Settings, rules))
	}
	if !c.all {
		err = config.Join(err, session.Clients().CheckSettings(rules[0]))
	}
	switch {
	case err != nil:
		return nil, err
	case c.list && deletes:
		return nil, cli.Refuse("--list needs --dry-run")
	case deletes && !c.yes && !c.CanAsk():
		return nil, cli.Refuse("there is no terminal to ask; add --yes to delete, or --dry-run to see what would go")
	}
	return rules, nil
}

// plan finds a rule's tables and cutoff, and shows them.
func (c *command) plan(ctx context.Context, session session, documents *sweep.Documents, rule sweep.Rule) planned {
	stop := progress.Show(c.Stderr, func(time.Duration) string { return "checking " + rule.Table })
	target, err := rule.Resolve(ctx, session.Clients())
	target.Rule = rule.WithFlags(c.Settings.Reader(), c.fields) // readRules has checked them
	target.Rule.DryRun = rule.DryRun || c.dryRun
	plan := planned{Target: target, err: err}
	// A sweep from flags makes no container in the table's account.
	if session.Clients().HasHostStorage() || rule.Name != "" && session.Clients().CheckStore(rule) == nil {
		plan.documents = documents
	}
	var warnings []string
	if plan.err == nil && plan.documents != nil && rule.Name != "" {
		warnings = plan.recall(ctx)
	}
	if plan.err == nil {
		plan.err = plan.FindExclusions(ctx)
	}
	stop()
	if c.refusal(plan) != nil || ctx.Err() != nil {
		return plan
	}
	if c.all {
		c.Say("Rule:    " + rule.Name)
		defer c.Say("")
	}
	if plan.err != nil {
		c.Warn("it cannot run: " + explain(rule, plan.err))
		return plan
	}
	for _, warning := range append(warnings, target.Warnings()...) {
		c.Warn(warning)
	}
	c.Say("Account: " + target.Endpoint + "\nSelects: " + target.Rule.Describe(target.Cutoff))
	if target.Archive != "" {
		c.Say("Archive: " + target.Archive)
	}
	if rule.HasPattern() && len(target.Tables) > 0 {
		c.Say(tablesText(target))
	}
	return plan
}

// recall compares the rule with its stored documents. What would stop a real run is only a warning for a dry one.
func (p *planned) recall(ctx context.Context) []string {
	err := p.documents.Recall(ctx, &p.Target)
	switch {
	case err == nil:
		return nil
	case p.Rule.DryRun && isProblem(err):
		return []string{"a real run would be refused: " + err.Error()}
	case p.Rule.DryRun:
		return []string{"a real run would fail: " + explain(p.Rule, err)}
	default:
		p.err = err
		return nil
	}
}

func tablesText(target sweep.Target) string {
	lines := []string{fmt.Sprintf("Tables:  %d", len(target.Tables))}
	for _, name := range target.Tables {
		if target.MayDrop(name) {
			name += " (to drop, unless it holds a later row)"
		}
		lines = append(lines, "  "+name)
	}
	return strings.Join(lines, "\n")
}

// refusal returns what ends the command before any work. With --all, a rule fails only itself.
func (c *command) refusal(plan planned) error {
	switch {
	case c.all, plan.err == nil:
		return nil
	case fault.Is(plan.err, table.Missing):
		return cli.Refuse(fmt.Sprintf("the table %s does not exist in %s", plan.Rule.Table, plan.Endpoint))
	case isProblem(plan.err), slices.Contains([]fault.Cause{sweep.BadFilter, sweep.FutureCutoff, sweep.TooManyTables}, fault.Of(plan.err).Cause):
		return cli.Refuse(explain(plan.Rule, plan.err))
	default:
		return cli.Fail(explain(plan.Rule, plan.err))
	}
}

func isProblem(err error) bool {
	_, is := errors.AsType[*sweep.Problem](err)
	return is
}

// questionFor returns nothing if no plan deletes.
func questionFor(plans []planned) (question string) {
	for _, plan := range plans {
		switch {
		case plan.err != nil, plan.Rule.DryRun, len(plan.Tables) == 0:
		case plan.Archive == "":
			return "Delete them? This cannot be undone."
		default:
			question = "Archive and delete them?"
		}
	}
	return question
}

// listedRow is a line of --list.
type listedRow struct {
	Rule string `json:"rule,omitempty"`
	sweep.Selected
}

func (c *command) sweep(ctx context.Context, plan planned, listing *bufio.Writer) runReport {
	rule := plan.Rule
	var onSelect func(sweep.Selected)
	if c.list {
		encoder := cli.JSONLines(listing)
		onSelect = func(row sweep.Selected) {
			line := listedRow{Selected: row}
			if c.all {
				line.Rule = rule.Name
			}
			_ = encoder.Encode(line) // Flush returns the error
		}
	}
	run, err := c.prepare(ctx, plan, onSelect)
	if err != nil {
		outcome := rule.NotStarted(err)
		if ctx.Err() != nil {
			outcome.Ending, outcome.Error = sweep.Stopped, nil
		}
		refused := isProblem(err) || plan.err == nil && fault.Is(err, fault.Settings)
		return runReport{Outcome: outcome, Run: setup.RunOf(ctx, outcome), rule: rule, startErr: err, refused: refused}
	}
	stop := func() {}
	// A line that is redrawn would cut into the listing.
	if !c.list || !progress.IsTerminal(c.Stdout) {
		stop = progress.Show(c.Stderr, func(elapsed time.Duration) string { return progressText(run.Progress(), elapsed) })
	}
	report := runReport{Outcome: run.Do(ctx), rule: rule, onTerminal: progress.IsTerminal(c.Stdout)}
	stop()
	report.Run, report.Undo = setup.RunOf(ctx, report.Outcome), sweep.RestoreCommand(rule.Undo(report.Outcome))
	if report.Undo != "" {
		report.Undo += c.SettingsFlag()
	}
	if rule.HasPattern() {
		report.Tables = run.Tables()
	}
	if !c.list {
		report.Sample = run.Sample()
	}
	c.conclude(ctx, plan, report.Outcome, run.Tables())
	return report
}

// runner is a run with or without checkpoints.
type runner interface {
	Do(context.Context) sweep.Outcome
	Progress() sweep.Outcome
	Tables() []sweep.Outcome
	Sample() []sweep.Selected
}

// prepare returns a run, which saves checkpoints for --all. Only a dry run has an onSelect.
func (c *command) prepare(ctx context.Context, plan planned, onSelect func(sweep.Selected)) (runner, error) {
	if plan.err != nil {
		return nil, plan.err
	}
	// A dry run must not count as the rule's pass, nor as its retention.
	if plan.documents != nil && plan.Rule.Name != "" && !plan.Rule.DryRun {
		notice, err := plan.documents.Prepare(ctx, plan.Target)
		if notice != "" {
			c.Say(notice)
		}
		if err == nil {
			err = plan.documents.KeepRetention(ctx, plan.Target)
		}
		if err != nil {
			return nil, err
		}
		if c.all {
			return plan.Resume(ctx, plan.documents, c.Log())
		}
	}
	run := plan.NewRun(c.Log())
	run.OnSelect = onSelect
	return run, nil
}

// conclude warns of each table whose problem the command's error will not name, and records the run.
func (c *command) conclude(ctx context.Context, plan planned, total sweep.Outcome, tables []sweep.Outcome) {
	for _, outcome := range tables {
		if outcome.Warning != "" && (outcome.Problem == nil || outcome.Problem != total.Problem || total.Error != nil) {
			c.Warn(outcome.Warning)
		}
	}
	// With --all the checkpoints are the record. It is best effort: a sweep from flags needs only the table's account.
	if plan.documents != nil && !plan.Rule.DryRun && !c.all {
		if err := plan.documents.Record(ctx, plan.Target, tables); err != nil {
			c.Warn("this run will not show in `sexton status`: " + err.Error())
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
		for _, rule := range all.Rules {
			if failure == nil && rule.Error != nil {
				failure = rule.Error
			}
			left = left || rule.Run.Ending != result.Complete
		}
		all.Run = all.Run.End(ctx, failure, left)
		report = all
	}
	if c.list {
		return cmp.Or(c.PrintTo(c.Stderr, report), report.err())
	}
	return cmp.Or(c.Print(report), report.err())
}
