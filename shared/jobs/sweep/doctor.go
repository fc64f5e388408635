package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sexton/shared/azure/archive"
	"sexton/shared/azure/state"
	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/core/doctor"
	"sexton/shared/core/fault"
	"sexton/shared/core/parallel"
	"sexton/shared/jobs/sweep/checkpoint"
	"sexton/shared/jobs/sweep/rule"
)

const (
	settingsCheck   doctor.Check = "sweep.settings"
	rulesCheck      doctor.Check = "sweep.rules"
	checkpointCheck doctor.Check = "sweep.checkpoints"

	// checkedTables limits the tables of a pattern that are read.
	checkedTables = 5
)

// Check checks the settings, and each rule against its table. It only reads. configErr is the error of [ReadConfig].
func (j *Job) Check(ctx context.Context, configErr error) []doctor.Finding {
	_, budgetErr := j.readBudget()
	r, tableErr := j.Settings.Reader(), j.checkTableAccount()
	if storage.HasAccount(r, table.Settings) {
		// Sweeps by hand use the account even if no rule does.
		_, tableErr = j.tables.get("")
	}
	err := config.Join(configErr, budgetErr, tableErr)
	findings := settingsCheck.Settings(err)
	switch {
	case err != nil:
		return findings
	case len(j.Rules) == 0:
		return append(findings, rulesCheck.Pass(r.File()+" has no sweep rules, so the sweeper does nothing"))
	}
	// Rules also run by hand, so they are checked even if there is no store for checkpoints.
	findings = append(findings, j.checkCheckpoints(ctx)...)
	stored := j.newDocuments()
	perRule, errs := parallel.Map(j.Rules, state.ReadsAtOnce, func(r rule.Rule) ([]doctor.Finding, error) {
		check := doctor.Check("sweep.rule." + r.Name)
		findings := j.checkRule(ctx, check, r, stored)
		if r.DryRun {
			findings = append(findings, check.Warn("it is a dry run, and deletes nothing", "remove dry_run once its counts in `sexton status` look right"))
		}
		return findings, nil
	})
	if err := cmp.Or(errs...); err != nil {
		return append(findings, rulesCheck.Unknown(fmt.Sprintf("the rules could not be checked (%v)", err)).Because(err))
	}
	return append(findings, slices.Concat(perRule...)...)
}

// checkCheckpoints returns the first rule's failure, or else a pass.
func (j *Job) checkCheckpoints(ctx context.Context) []doctor.Finding {
	if _, err := j.openStores(); err != nil {
		return checkpointCheck.Settings(err)
	}
	blobs, errs := parallel.Map(j.Rules, state.ReadsAtOnce, func(r rule.Rule) (blob string, err error) {
		target, err := j.tableTarget(r)
		if err != nil {
			return "", nil //nolint:nilerr // the rule's own check names it
		}
		store, err := j.storeOf(r.Account)
		if err == nil {
			err = store.CheckPrivate(ctx)
		}
		if err == nil {
			_, _, err = checkpoint.Load(ctx, store, r.Name, target.hash())
		}
		return checkpoint.BlobName(r.Name, target.hash()), err
	})
	for i, err := range errs {
		switch {
		case err == nil, fault.Is(err, fault.Unreadable): // the next run replaces a damaged one
		case fault.Is(err, state.NewerFormat):
			return []doctor.Finding{checkpointCheck.Fail("a later release of Sexton wrote the checkpoint of "+j.Rules[i].Name,
				"deploy that release, or delete the blob "+state.Container+"/"+blobs[i])}
		default:
			return []doctor.Finding{Explain(checkpointCheck, j.Rules[i], err)}
		}
	}
	return []doctor.Finding{checkpointCheck.Pass("the checkpoints can be read; only a run shows that they can be written")}
}

func (j *Job) checkRule(ctx context.Context, check doctor.Check, r rule.Rule, stored *byName[*documents]) (findings []doctor.Finding) {
	target, err := j.Target(r)
	if err != nil {
		return check.Settings(err)
	}
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	if err := target.resolve(ctx); err != nil {
		return []doctor.Finding{Explain(check, r, err)}
	}
	// If the documents cannot be read, the check of the checkpoints says so.
	if documents, err := stored.get(r.Account); err == nil {
		if cut := fault.ProblemIn(documents.recall(ctx, &target)); cut != nil && r.DryRun {
			findings = append(findings, check.Warn("without dry_run, "+cut.Detail, cut.Fix))
		} else if cut != nil {
			return []doctor.Finding{Explain(check, r, cut)}
		}
		if status, _ := documents.status(ctx, target); status.Problem != nil && !checkpoint.IsRefusal(status.Problem) {
			return []doctor.Finding{Explain(check, r, status.Problem)}
		}
	}
	searching, stop := withCheckTime(ctx)
	defer stop()
	if err := target.findExclusions(searching); err != nil && searching.Err() != nil {
		findings = append(findings, check.Unknown("the search for the properties that the filter excludes by ran out of time; a run deletes nothing until it has seen each"))
	} else if err != nil {
		return []doctor.Finding{Explain(check, r, err)}
	}
	for _, warning := range target.warnings() {
		findings = append(findings, check.Warn(warning.Detail, warning.Fix))
	}
	if r.Archive != "" {
		findings = append(findings, target.checkArchive(ctx, check))
	}
	if len(target.Tables) == 0 {
		return findings
	}
	return append([]doctor.Finding{target.checkTables(ctx, check)}, findings...)
}

func (t Target) checkArchive(ctx context.Context, check doctor.Check) doctor.Finding {
	// A prefix that no blob has, since only the answer counts.
	_, err := t.Copies.List(ctx, "-", archive.Window{})
	switch {
	case err == nil:
		return check.Pass("the archive " + t.Copies.Address() + " can be listed; only a run shows that it can be written")
	case archive.IsMissing(err):
		return check.Warn("the archive "+t.Copies.Address()+" does not exist", "the first run makes it, if it may create containers; if not, it deletes nothing")
	default:
		return Explain(check, t.Rule, err)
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
	rows, err := t.sample(ctx, name)
	problem := t.Rule.Mismatch(name, rows)
	switch {
	case err != nil && ctx.Err() == nil:
		return Explain(check, t.Rule, err), false
	case problem != nil && err == nil && len(rows) < sampledRows: // those were all of its rows
		return Explain(check, t.Rule, problem), false
	case problem != nil:
		return check.Warn(problem.Detail, problem.Fix), false
	case len(rows) > 0:
		detail := fmt.Sprintf("selects %s; %d of the first %d rows have a time", t.Rule.Describe(t.Cutoff), t.Rule.CountDated(rows), len(rows))
		if t.Rule.HasPattern() {
			detail += fmt.Sprintf(" in %s; tables that match: %d", name, len(t.Tables))
		}
		return check.Pass(detail), false
	case err != nil:
		return check.Unknown(fmt.Sprintf("no row of %s that the rule covers was found before the search ended (%v)", name, fault.Of(err))).Because(err), true
	default:
		return check.Warn("the rule covers no row of "+name+", of any age",
			"unless the table is empty, check partition_prefix and filter; a misspelt property matches nothing"), true
	}
}

// Explain says what a failure of a rule's means, and how to fix it.
func Explain(check doctor.Check, r rule.Rule, err error) doctor.Finding {
	return explain(check, r, err).Because(err)
}

// Sentence is [Explain] for a command, which gives the fix at once.
func Sentence(r rule.Rule, err error) string {
	finding := explain("", r, err)
	return finding.Detail + "; " + finding.Mend
}

func explain(check doctor.Check, r rule.Rule, err error) doctor.Finding {
	if _, isSettings := errors.AsType[*config.Error](err); isSettings {
		return check.Settings(err)[0]
	}
	if problem := fault.ProblemIn(err); problem != nil {
		return check.Fail(problem.Detail, problem.Fix)
	}
	tableSettings := r.TableSettings() + "_*"
	failure := fault.Of(err)
	switch {
	case failure.Cause == table.Missing:
		return check.Fail("the table "+r.Table+" does not exist", "correct the rule's table, or the account in "+tableSettings)
	case failure.Cause == fault.Changed:
		return check.Fail("another run has taken over the rule's checkpoint", "it goes on with the pass, which `sexton status` shows")
	case failure.Service == checkpoint.Service && failure.Setting != "":
		finding := check.FailedCall(err, failure.Setting, archive.Role)
		finding.Mend += ", for the container " + state.Container + " of that account; or set " + storage.HostAccountSetting
		return finding
	case failure.Service == checkpoint.Service:
		return check.FailedCall(err, storage.HostAccountSetting, "Storage Blob Data Owner")
	case failure.Cause == BadFilter:
		return check.Fail("the service refuses the filter", "write it in OData, as in Level eq 'Debug'")
	case failure.Cause == FutureCutoff:
		return check.Fail("the cutoff lies in the future by storage's clock, so it would select every row", "correct this machine's clock, or give an earlier date")
	case failure.Cause == TooManyTables:
		return check.Fail(fmt.Sprintf("more than the limit of %d tables match", maxTables), "split the rule into several with narrower patterns")
	case failure.Code == table.OutOfOrder:
		return check.Fail("the service does not return rows in key order, so a sweep would skip some", "check that "+tableSettings+" names Table Storage, and not Cosmos DB")
	case archive.Failed(err):
		return check.FailedCall(err, archiveSettings(r), archive.Role)
	default:
		return check.FailedCall(err, tableSettings, table.Role)
	}
}
