package setup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"sexton/shared/core/doctor"
	"sexton/shared/jobs/erase/sqldb"
)

// Health is the queue's census, and what is wrong with its tasks. It names no tenant.
type Health struct {
	sqldb.Census
	TableFormat int `json:"table_format"`
	// Overdue counts the tasks of [sqldb.Concerns.Overdue].
	Overdue  int64            `json:"overdue"`
	Warnings []doctor.Finding `json:"warnings"`
}

// Health reads the queue for `sexton status`. It needs no storage account.
func (s *Session) Health(ctx context.Context) (health Health, err error) {
	if health.Census, err = s.Status(ctx); err != nil {
		return health, err
	}
	if health.TableFormat, err = s.Queue.Format(ctx); err != nil {
		return health, err
	}
	concerns, err := s.Queue.Concerns(ctx)
	health.Overdue, health.Warnings = countTasks(concerns.Overdue), s.warnings(concerns)
	return health, err
}

func countTasks(groups []sqldb.TaskGroup) (tasks int64) {
	for _, group := range groups {
		tasks += group.Tasks
	}
	return tasks
}

func (s *Session) warnings(concerns sqldb.Concerns) []doctor.Finding {
	warnings := []doctor.Finding{}
	warn := func(what string, group sqldb.TaskGroup, fix string) {
		warnings = append(warnings, tasksCheck.Warn(fmt.Sprintf("%s: %d (the first is task %d)", what, group.Tasks, group.FirstID), fix))
	}
	for _, group := range concerns.UnknownTypes {
		fix := "add the type under erasures: in sexton.yaml, or correct task_type in these rows"
		if similar := s.config.SimilarType(group.Value); similar != "" {
			fix = fmt.Sprintf("did you mean %q? Correct task_type in these rows and in the application", similar)
		}
		warn(fmt.Sprintf("tasks of the unknown type %.64q", group.Value), group, fix)
	}
	for _, group := range concerns.UnknownStates {
		warn(fmt.Sprintf("tasks in the unknown state %.64q, which no run takes", group.Value), group,
			"have the application insert only task_type, tenant_id and not_before; `sexton erase retry ID` makes a task pending")
	}
	for _, group := range concerns.Overdue {
		switch group.Value {
		case "held":
			warn("tasks held for over a day", group, "finish deleting the tenant, or run `sexton erase cancel ID` if it is to stay")
		case "waiting":
			warn("tasks waiting for over a day", group, "configure their types, or run `sexton erase cancel ID`")
		default:
			warn(fmt.Sprintf("%s tasks that no run has taken for over a day", strings.Replace(group.Value, "unknown", "unknown-state", 1)), group,
				"see `sexton erase show ID`; check that the eraser runs, and that no open transaction locks their rows")
		}
	}
	return warnings
}

// SimilarType returns the configured type of which name may be a misspelling, or "".
func (c *Config) SimilarType(name string) string {
	const maxTypos = 2
	types := c.Types()
	if len(types) == 0 {
		return ""
	}
	distance := func(known string) int { return levenshtein.ComputeDistance(name, known) }
	if nearest := slices.MinFunc(types, func(a, b string) int { return distance(a) - distance(b) }); distance(nearest) <= maxTypos {
		return nearest
	}
	return ""
}
