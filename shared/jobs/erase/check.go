package erase

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sexton/shared/core/doctor"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sql/advise"
	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/queue"
	"sexton/shared/jobs/erase/sql/rows"
	"sexton/shared/jobs/erase/sql/schema"
	"sexton/shared/jobs/erase/task"
)

const (
	settingsCheck doctor.Check = "erase.settings"
	queueCheck    doctor.Check = "erase.queue"
	tasksCheck    doctor.Check = "erase.tasks"
	targetCheck   doctor.Check = "erase.target"
	guardCheck    doctor.Check = "erase.guard"
	coverageCheck doctor.Check = "erase.coverage"
)

const checkTimeout = 20 * time.Second

// SettingsFindings is what the doctor says of a job that cannot be opened.
func SettingsFindings(err error) []doctor.Finding { return settingsCheck.Settings(err) }

// Check runs the doctor's checks. It only reads, so it cannot tell whether
// storage would allow a delete.
func (j *Job) Check(ctx context.Context) []doctor.Finding {
	plan := j.NewPlan()
	findings := settingsCheck.Settings(nil)
	if len(plan) == 0 {
		findings[0] = settingsCheck.Warn("no type of erasure is configured, so every task waits", "add one under erasures: in sexton.yaml")
	}
	queueFindings, reachable := j.checkQueue(ctx)
	findings = append(findings, queueFindings...)

	for _, name := range j.Types() {
		e := plan[name]
		findings = append(findings, j.erasures[name].checkLayouts(ctx, name, e.Targets)...)
		for _, guard := range e.Guards {
			findings = append(findings, probe(ctx, guardCheck, name, guard, e.IDs, reachable))
		}
		for _, target := range e.Targets {
			findings = append(findings, probe(ctx, targetCheck, name, target, e.IDs, reachable))
		}
	}
	if reachable {
		findings = append(findings, checkCoverage(ctx, plan)...)
	}
	return findings
}

// verifier is a guard or a target in a database.
type verifier interface {
	Verify(context.Context, task.IDKind) error
	Database() string
}

// probe checks one guard or target of a type.
func probe(ctx context.Context, check doctor.Check, typeName string, place fmt.Stringer, ids task.IDKind, reachable bool) doctor.Finding {
	subject := typeName + ": " + place.String()
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var err error
	switch place := place.(type) {
	case verifier:
		if !reachable {
			return check.Unknown(subject + " needs the database")
		}
		err = place.Verify(ctx, ids)
	case task.Target:
		// A random id sends the same requests as a real one, and matches nothing.
		_, err = place.Count(ctx, ids.Sample())
	}
	switch {
	case errors.Is(err, rows.ErrOtherTarget):
		return check.Unknown(subject + " can be checked once the type's failures are fixed")
	case errors.Is(err, rows.ErrOpaqueView):
		return check.Warn(subject+" is a view that Sexton cannot inspect, so a tenant that it hides from this user would be erased",
			"guard the table itself, with where; or, on MySQL, grant SHOW VIEW and SELECT on the view and all that it reads")
	case err != nil:
		return check.Fail(subject+": "+task.ErrorOf(err).Error(), fixFor(place, err)).Because(err)
	default:
		return check.Pass(subject + " can be read")
	}
}

func (j *Job) checkQueue(ctx context.Context) (findings []doctor.Finding, reachable bool) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	health, err := j.Health(ctx)
	if err != nil {
		reachable = fault.Is(err, queue.NotInitialized) || fault.Is(err, queue.OldFormat)
		return []doctor.Finding{queueCheck.Fail(fault.Of(err).Error(), DatabaseMend(err)).Because(err)}, reachable
	}
	findings = append(findings, queueCheck.Pass(schema.TaskTable+" can be read"))
	for _, concern := range []struct {
		state task.State
		fix   string
	}{
		{task.Abandoned, "fix the cause that `sexton erase list --state abandoned` shows, then run `sexton erase retry ID`"},
		{task.Retrying, "`sexton erase list --state retrying` shows the causes"},
		{task.Waiting, "add the types that `sexton erase list --state waiting` shows under erasures: in sexton.yaml"},
		{task.Retained, "soft delete or a table's history keeps their data; when that has expired, `sexton erase retry ID` confirms it"},
	} {
		if count := health.Tasks[concern.state]; count > 0 {
			findings = append(findings, tasksCheck.Warn(fmt.Sprintf("%s tasks: %d", concern.state, count), concern.fix))
		}
	}
	return append(findings, health.Warnings...), true
}

// ownPlace is a target that is a container or a table for each tenant.
type ownPlace interface {
	MatchesAny(context.Context) (bool, error)
}

// checkLayouts names the type's storage entries that are valid, but match
// nothing. Their tasks would complete with the data left.
func (e erasure) checkLayouts(ctx context.Context, typeName string, targets []task.Target) []doctor.Finding {
	var findings []doctor.Finding
	for _, text := range e.starred {
		findings = append(findings, targetCheck.Warn(
			fmt.Sprintf("%s: the * in %s is no wildcard, so it matches only a name that holds a *", typeName, text),
			"write an entry for each text that the * stands for"))
	}
	for _, target := range targets {
		stored, _ := target.(storedTarget)
		own, isOwn := stored.Target.(ownPlace)
		if !isOwn {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		matches, err := own.MatchesAny(ctx)
		cancel()
		subject := typeName + ": " + target.String()
		if err != nil {
			findings = append(findings, targetCheck.Fail(subject+": the account cannot be listed: "+fault.Of(err).Error(), stored.mend(err)).Because(err))
		} else if !matches {
			findings = append(findings, targetCheck.Warn(subject+" matches no name in the account",
				"check its name and its account: one that is absent counts as erased"))
		}
	}
	return findings
}

// checkCoverage names the tables that each type seems to have forgotten.
func checkCoverage(ctx context.Context, plan Plan) (findings []doctor.Finding) {
	names := slices.Sorted(maps.Keys(plan))
	for _, name := range names {
		var others []task.Target
		for _, other := range names {
			if other != name {
				others = append(others, plan[other].Targets...)
			}
		}
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		gaps, err := advise.Gaps(ctx, plan[name].Targets, others)
		cancel()
		// A failure that names a target was reported with that target.
		if err != nil && task.ErrorOf(err).Target == "" {
			findings = append(findings, coverageCheck.Unknown(name+": the catalog could not be read: "+fault.Of(err).Error()).Because(err))
		}
		for _, gap := range gaps {
			findings = append(findings, gapFinding(name, gap))
		}
	}
	return findings
}

func gapFinding(typeName string, gap advise.Gap) doctor.Finding {
	const unlisted = ", and is neither a target nor kept"
	subject := typeName + ": " + gap.Table
	switch {
	case gap.OverGuard:
		return coverageCheck.Warn(subject+" is a view of a guard's table, and could delete the row of a tenant that is being restored at that moment",
			"make the table itself the target")
	case gap.Stays:
		return coverageCheck.Warn(subject+" stays, but refers to "+gap.RefersTo+" by "+gap.Column+", so those rows cannot be deleted",
			"set "+gap.Column+" to null, or anonymise "+gap.RefersTo+" instead")
	case gap.Cascades:
		return coverageCheck.Warn(subject+" loses rows by a cascade from "+gap.RefersTo+unlisted, "add an sql entry, so that its rows go in batches and are counted")
	case gap.RefersTo != "":
		return coverageCheck.Warn(subject+" refers to "+gap.RefersTo+" by "+gap.Column+unlisted, "add an sql entry for it, or a keep entry with the reason")
	default:
		return coverageCheck.Warn(subject+" has the column "+gap.Column+unlisted, "add an sql entry for it, or a keep entry with the reason")
	}
}

func fixFor(place fmt.Stringer, err error) string {
	if stored, ok := place.(storedTarget); ok {
		return stored.mend(err)
	}
	name := storeName(strings.ToUpper(place.(verifier).Database()))
	if name != "" && fault.Is(err, engine.NoDatabase) {
		return "check the database's name or path in " + name.databaseSetting() // `erase init` makes only the queue's
	}
	return advise.Mend(queueCheck, err, name.databaseSetting())
}

// DatabaseMend says what to do about a failure of the queue's database.
func DatabaseMend(err error) string { return advise.Mend(queueCheck, err, DatabaseSetting) }
