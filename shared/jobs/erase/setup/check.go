package setup

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"sexton/shared/core/doctor"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/sqldb"
)

const (
	settingsCheck doctor.Check = "erase.settings"
	queueCheck    doctor.Check = "erase.queue"
	tasksCheck    doctor.Check = "erase.tasks"
	targetCheck   doctor.Check = "erase.target"
	guardCheck    doctor.Check = "erase.guard"
)

const checkTimeout = 20 * time.Second

// Check runs the doctor's checks. It only reads, so it cannot tell whether
// storage would allow a delete.
func (s *Session) Check(ctx context.Context) []doctor.Finding {
	if s.runErr != nil {
		return settingsCheck.Settings(s.runErr)
	}
	plan := s.newPlan()
	findings := settingsCheck.Settings(nil)
	if len(plan) == 0 {
		findings[0] = settingsCheck.Warn("no type of erasure is configured, so every task waits", "add one under erasures: in sexton.yaml")
	}
	queueFindings, reachable := s.checkQueue(ctx)
	findings = append(findings, queueFindings...)

	for _, name := range s.config.Types() {
		e := plan[name]
		findings = append(findings, s.config.erasures.Value[name].checkLayouts(ctx, name, e.Targets)...)
		for _, guard := range e.Guards {
			findings = append(findings, probe(ctx, guardCheck, name, guard, e.IDs, reachable))
		}
		for _, target := range e.Targets {
			findings = append(findings, probe(ctx, targetCheck, name, target, e.IDs, reachable))
		}
	}
	if reachable {
		findings = append(findings, s.checkCoverage(ctx, plan)...)
	}
	return findings
}

// verifier is a guard or a target in a database.
type verifier interface {
	Verify(context.Context, erase.IDKind) error
}

// probe checks one guard or target of a type.
func probe(ctx context.Context, check doctor.Check, typeName string, place fmt.Stringer, ids erase.IDKind, reachable bool) doctor.Finding {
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
	case erase.Target:
		// A random id sends the same requests as a real one, and matches nothing.
		_, err = place.Count(ctx, ids.Sample())
	}
	switch {
	case errors.Is(err, sqldb.ErrOtherTarget):
		return check.Unknown(subject + " can be checked once the type's failures are fixed")
	case errors.Is(err, sqldb.ErrOpaqueView):
		return check.Warn(subject+" is a view that Sexton cannot inspect, so a tenant that it hides from this user would be erased",
			"guard the table itself, with where; or, on MySQL, grant SHOW VIEW and SELECT on the view and all that it reads")
	case err != nil:
		return check.Fail(subject+": "+fault.Of(err).Error(), fixFor(place, err))
	default:
		return check.Pass(subject + " can be read")
	}
}

func (s *Session) checkQueue(ctx context.Context) (findings []doctor.Finding, reachable bool) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	health, err := s.Health(ctx)
	if err != nil {
		return []doctor.Finding{queueCheck.Fail(fault.Of(err).Error(), DatabaseMend(err))}, fault.Is(err, sqldb.NotInitialized)
	}
	findings = append(findings, queueCheck.Pass(sqldb.TaskTable+" can be read"))
	if health.TableFormat < sqldb.TableFormat {
		findings = append(findings, queueCheck.Warn(sqldb.TaskTable+" has format 1, which keeps no evidence by target", "run `sexton erase init`"))
	}
	for _, concern := range []struct {
		state erase.State
		fix   string
	}{
		{erase.Abandoned, "fix the cause that `sexton erase list --state abandoned` shows, then run `sexton erase retry ID`"},
		{erase.Retrying, "`sexton erase list --state retrying` shows the causes"},
		{erase.Waiting, "add the types that `sexton erase list --state waiting` shows under erasures: in sexton.yaml"},
		{erase.Retained, "soft delete or a table's history keeps their data; when that has expired, `sexton erase retry ID` confirms it"},
	} {
		if count := health.Tasks[concern.state]; count > 0 {
			findings = append(findings, tasksCheck.Warn(fmt.Sprintf("%s tasks: %d", concern.state, count), concern.fix))
		}
	}
	return append(findings, health.Warnings...), true
}

func fixFor(place fmt.Stringer, err error) string {
	if mend, inStorage := storageMend(place, err); inStorage {
		return mend
	}
	if located, ok := place.(interface{ Database() string }); ok && located.Database() != "" {
		return namedDatabaseMend(storeName(strings.ToUpper(located.Database())), err)
	}
	return DatabaseMend(err)
}

// DatabaseMend says what to do about a failure of the database.
func DatabaseMend(err error) string {
	if fix, known := entryFix(fault.Of(err)); known {
		return fix
	}
	if mend := connectionMend(fault.Of(err)); mend != "" {
		return mend
	}
	switch fault.Of(err).Cause {
	case sqldb.NotInitialized:
		return "run `sexton erase init` to create " + sqldb.TaskTable
	case sqldb.NoDatabase:
		return "check the database's name or path in " + DatabaseSetting + "; for a new SQLite file run `sexton erase init`"
	case fault.NotFound:
		return "check the table and the column in sexton.yaml, and that the user may see them"
	case fault.Denied:
		return "check the user and password in " + DatabaseSetting + ", and the grants that docs/erase.md lists"
	case fault.LocalIO:
		return "check the free space and the health of the disk that holds the SQLite file"
	case fault.ServerError, fault.Throttled, fault.Conflict:
		return "look the code up in the database's manual, and see the database's own log"
	default:
		return queueCheck.FailedCall(err, DatabaseSetting, "").Mend
	}
}
