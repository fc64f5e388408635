package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sexton/shared/azure/archive"
	"sexton/shared/azure/state"
	"sexton/shared/core/doctor"
	"sexton/shared/core/fault"
)

const (
	settingsCheck   doctor.Check = "sweep.settings"
	rulesCheck      doctor.Check = "sweep.rules"
	checkpointCheck doctor.Check = "sweep.checkpoints"

	// checkTime limits the duration of one rule's check, and checkedTables the tables of a pattern that it reads.
	checkTime     = 15 * time.Second
	checkedTables = 5
)

// Checks is what `sexton doctor` examines of the job.
type Checks struct {
	// File is the path of sexton.yaml.
	File    string
	Rules   []Rule
	Clients *Clients
	// SettingsErr is what is wrong with the rules, the budget or the table account.
	SettingsErr error
}

// Run checks the settings, and each rule against its table. It only reads.
func (c Checks) Run(ctx context.Context) []doctor.Finding {
	findings := settingsCheck.Settings(c.SettingsErr)
	switch {
	case c.SettingsErr != nil:
		return findings
	case len(c.Rules) == 0:
		return append(findings, rulesCheck.Pass(c.File+" has no sweep rules, so the sweeper does nothing"))
	}
	// Rules also run by hand, so they are checked even if there is no store for checkpoints.
	if err := CheckPlaces(c.Clients.settings, c.Rules); err != nil {
		findings = append(findings, checkpointCheck.Settings(err)...)
	} else {
		findings = append(findings, c.checkCheckpoints(ctx))
	}
	documents := NewDocuments(c.Clients, c.Rules)
	perRule, err := mapParallel(ctx, c.Rules, func(ctx context.Context, rule Rule) ([]doctor.Finding, error) {
		return rule.diagnose(ctx, documents), nil
	})
	if err != nil {
		return append(findings, rulesCheck.Unknown(fmt.Sprintf("the rules could not be checked (%v)", err)))
	}
	return append(findings, slices.Concat(perRule...)...)
}

// checkCheckpoints returns the first rule's failure, or else a pass.
func (c Checks) checkCheckpoints(ctx context.Context) doctor.Finding {
	passed := checkpointCheck.Pass("the checkpoints can be read; only a run shows that they can be written")
	findings, err := mapParallel(ctx, c.Rules, func(ctx context.Context, rule Rule) (doctor.Finding, error) {
		target, err := rule.openTables(c.Clients)
		if err != nil {
			return passed, nil //nolint:nilerr // the rule's own check names it
		}
		store, err := c.Clients.storeOf(rule)
		if err == nil {
			err = store.checkPrivate(ctx)
		}
		if err == nil {
			_, _, err = loadCheckpoint(ctx, store, target)
		}
		switch {
		case err == nil, fault.Is(err, fault.Unreadable): // the next run replaces a damaged one
			return passed, nil
		case fault.Is(err, state.NewerFormat):
			return checkpointCheck.Fail("a later release of Sexton wrote the checkpoint of "+rule.Name,
				"deploy that release, or delete the blob "+state.Container+"/"+rulesFolder+target.checkpointName()+extension), nil
		default:
			return rule.Explain(checkpointCheck, err), nil
		}
	})
	if err != nil {
		return checkpointCheck.Unknown(fmt.Sprintf("the checkpoints could not be checked (%v)", err))
	}
	if i := slices.IndexFunc(findings, func(f doctor.Finding) bool { return f != passed }); i >= 0 {
		return findings[i]
	}
	return passed
}

func (rule Rule) diagnose(ctx context.Context, documents *Documents) []doctor.Finding {
	check := doctor.Check("sweep.rule." + rule.Name)
	findings := rule.checkTarget(ctx, check, documents)
	if rule.DryRun {
		findings = append(findings, check.Warn("it is a dry run, and deletes nothing", "remove dry_run once its counts in `sexton status` look right"))
	}
	return findings
}

func (rule Rule) checkTarget(ctx context.Context, check doctor.Check, documents *Documents) []doctor.Finding {
	if err := documents.clients.CheckSettings(rule); err != nil {
		return check.Settings(err)
	}
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	target, err := rule.Resolve(ctx, documents.clients)
	if err != nil {
		return []doctor.Finding{rule.Explain(check, err)}
	}
	var findings []doctor.Finding
	// If the documents cannot be read, the check of the checkpoints says so.
	if cut, is := errors.AsType[*Problem](documents.Recall(ctx, &target)); is {
		if !rule.DryRun {
			return []doctor.Finding{rule.Explain(check, cut)}
		}
		findings = append(findings, check.Warn("without dry_run, "+cut.Detail, cut.Fix))
	}
	if status, _ := documents.status(ctx, target); status.Problem != nil && !status.Problem.IsRefusal() {
		return []doctor.Finding{rule.Explain(check, status.Problem)}
	}
	searching, stop := withCheckTime(ctx)
	defer stop()
	if err := target.FindExclusions(searching); err != nil && searching.Err() != nil {
		findings = append(findings, check.Unknown("the search for the properties that the filter excludes by ran out of time; a run deletes nothing until it has seen each"))
	} else if err != nil {
		return []doctor.Finding{rule.Explain(check, err)}
	}
	for _, warning := range target.Warnings() {
		detail, fix, _ := strings.Cut(warning, "; ")
		findings = append(findings, check.Warn(detail, fix))
	}
	if rule.archive != "" {
		findings = append(findings, target.checkArchive(ctx, check))
	}
	if len(target.Tables) == 0 {
		return findings
	}
	return append([]doctor.Finding{target.checkTables(ctx, check)}, findings...)
}

func (t Target) checkArchive(ctx context.Context, check doctor.Check) doctor.Finding {
	// A prefix that no blob has, since only the answer counts.
	_, err := t.copies.List(ctx, "-", archive.Window{})
	switch {
	case err == nil:
		return check.Pass("the archive " + t.Archive + " can be listed; only a run shows that it can be written")
	case fault.Of(err).Code == "ContainerNotFound":
		return check.Warn("the archive "+t.Archive+" does not exist", "the first run makes it, if it may create containers; if not, it deletes nothing")
	default:
		return t.Rule.Explain(check, err)
	}
}

// checkTables returns the finding of the first table that the rule does not fit, or else of one that it does.
func (t Target) checkTables(ctx context.Context, check doctor.Check) (finding doctor.Finding) {
	// The last names, since the first of a dated pattern are the likeliest to be empty.
	for _, name := range t.Tables[max(len(t.Tables)-checkedTables, 0):] {
		next, empty := t.checkTable(ctx, check, name)
		if !empty && next.Verdict != doctor.Passed {
			return next
		}
		if finding.Verdict != doctor.Passed {
			finding = next
		}
	}
	return finding
}

// checkTable reads rows, since a misspelt property gives no error.
func (t Target) checkTable(ctx context.Context, check doctor.Check, name string) (finding doctor.Finding, empty bool) {
	rule := t.Rule
	rows, err := rule.sample(ctx, t.client.Table(name))
	problem := rule.mismatch(name, rows)
	switch {
	case err != nil && ctx.Err() == nil:
		return rule.Explain(check, err), false
	case problem != nil && err == nil && len(rows) < sampledRows: // those were all of its rows
		return rule.Explain(check, problem), false
	case problem != nil:
		return check.Warn(problem.Detail, problem.Fix), false
	case len(rows) > 0:
		detail := fmt.Sprintf("selects %s; %d of the first %d rows have a time", rule.Describe(t.Cutoff), rule.countDated(rows), len(rows))
		if rule.HasPattern() {
			detail += fmt.Sprintf(" in %s; tables that match: %d", name, len(t.Tables))
		}
		return check.Pass(detail), false
	case err != nil:
		return check.Unknown(fmt.Sprintf("no row of %s that the rule covers was found before the search ended (%v)", name, fault.Of(err))), true
	default:
		return check.Warn("the rule covers no row of "+name+", of any age",
			"unless the table is empty, check partition_prefix and filter; a misspelt property matches nothing"), true
	}
}
