package erase

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"sexton/shared/core/config"
	"sexton/shared/core/doctor"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/queue"
	"sexton/shared/jobs/erase/task"
)

// TaskAdmin lets an operator add, list, retry and cancel tasks. It needs no storage account.
type TaskAdmin struct {
	*queue.Queue
	queueConfig
	databases map[storeName]*engine.DB
}

// OpenTaskAdmin reads only the databases' settings and sexton.yaml. It sends no request.
func OpenTaskAdmin(settings config.Settings) (*TaskAdmin, error) {
	r := settings.Reader()
	c, _ := readQueueConfig(r)
	if err := r.Err(); err != nil {
		return nil, err
	}
	return c.openTaskAdmin(), nil
}

func (c queueConfig) openTaskAdmin() *TaskAdmin {
	databases := map[storeName]*engine.DB{}
	for name, source := range c.sources {
		databases[name] = source.Open()
	}
	return &TaskAdmin{Queue: queue.New(databases[""], c.Types()), queueConfig: c, databases: databases}
}

// Close closes the databases.
func (a *TaskAdmin) Close() {
	for _, db := range a.databases {
		db.Close()
	}
}

// Enqueue adds a task, unless a worker would refuse its id as a [task.BadTenant].
func (a *TaskAdmin) Enqueue(ctx context.Context, taskType, tenant string, delay time.Duration) (task.Task, error) {
	// Any other failure comes from a target or a guard. The task is added all the same.
	if err := a.vet(ctx, a.erasures[taskType], tenant); fault.Is(err, task.BadTenant) {
		return task.Task{}, err
	}
	return a.Add(ctx, taskType, tenant, delay)
}

// vet asks the targets and the guards as a worker would. It needs no storage account: a place in one judges an id by its text alone.
func (a *TaskAdmin) vet(ctx context.Context, e erasure, id string) error {
	tenant, err := Erasure{IDs: e.ids}.Admit(ctx, id)
	groups, guards := e.bindSQL(a.databases, nil)
	for _, entry := range e.targets {
		switch {
		case err != nil:
		case entry.stored != nil:
			err = entry.stored.accept(tenant)
		default:
			err = groups[entry.group].Targets[entry.index].Accept(ctx, tenant)
		}
	}
	if err != nil {
		return err
	}
	return Erasure{Guards: guards}.checkGuards(ctx, tenant)
}

// OtherUnfinished lists the unfinished ones among the newest tasks for a task's tenant, without that task.
func (a *TaskAdmin) OtherUnfinished(ctx context.Context, own task.Task) ([]task.Task, error) {
	const newest = 100
	tenant, err := task.ParseTenant(own.Tenant)
	if fault.Is(err, task.BadTenant) {
		return nil, nil // no task erases under such an id
	}
	tasks, err := a.List(ctx, queue.Filter{Tenant: tenant, Limit: newest})
	return slices.DeleteFunc(tasks, func(other task.Task) bool { return other.ID == own.ID || other.State.Finished() }), err
}

// Health is the queue's census, and what is wrong with its tasks. It names no tenant.
type Health struct {
	queue.Census
	TableFormat int `json:"table_format"`
	// Overdue counts the tasks of [queue.Concerns.Overdue].
	Overdue  int64            `json:"overdue"`
	Warnings []doctor.Finding `json:"warnings"`
}

// Health reads the queue for `sexton status`.
func (a *TaskAdmin) Health(ctx context.Context) (Health, error) {
	if err := a.Check(ctx); err != nil {
		return Health{}, err
	}
	census, err := a.Census(ctx)
	if err != nil {
		return Health{}, err
	}
	concerns, err := a.Concerns(ctx)
	return Health{Census: census, TableFormat: queue.TableFormat, Overdue: countTasks(concerns.Overdue), Warnings: a.warnings(concerns)}, err
}

func countTasks(groups []queue.TaskGroup) (tasks int64) {
	for _, group := range groups {
		tasks += group.Tasks
	}
	return tasks
}

func (a *TaskAdmin) warnings(concerns queue.Concerns) []doctor.Finding {
	warnings := []doctor.Finding{}
	warn := func(what string, group queue.TaskGroup, fix string) {
		warnings = append(warnings, tasksCheck.Warn(fmt.Sprintf("%s: %d (the first is task %d)", what, group.Tasks, group.FirstID), fix))
	}
	for _, group := range concerns.UnknownTypes {
		fix := "add the type under erasures: in sexton.yaml, or correct task_type in these rows"
		if similar := SimilarType(group.Value, a.Types()); similar != "" {
			fix = fmt.Sprintf("did you mean %q? Correct task_type in these rows and in the application", similar)
		}
		warn(fmt.Sprintf("tasks of the unknown type %.64q", group.Value), group, fix)
	}
	for _, group := range concerns.UnknownStates {
		warn(fmt.Sprintf("tasks in the unknown state %.64q, which no run takes", group.Value), group,
			"have the application insert only task_type, tenant_id and not_before; `sexton erase retry ID` makes a task pending")
	}
	for _, group := range concerns.Overdue {
		switch task.State(group.Value) {
		case task.Held:
			warn("tasks held for over a day", group, "finish deleting the tenant, or run `sexton erase cancel ID` if it is to stay")
		case task.Waiting:
			warn("tasks waiting for over a day", group, "configure their types, or run `sexton erase cancel ID`")
		default:
			warn(fmt.Sprintf("%s tasks that no run has taken for over a day", strings.Replace(group.Value, "unknown", "unknown-state", 1)), group,
				"see `sexton erase show ID`; check that the eraser runs, and that no open transaction locks their rows")
		}
	}
	return warnings
}

// SimilarType returns the configured type of which name may be a misspelling, or "".
func SimilarType(name string, types []string) string {
	const maxTypos = 2
	if len(types) == 0 {
		return ""
	}
	distance := func(known string) int { return levenshtein.ComputeDistance(name, known) }
	if nearest := slices.MinFunc(types, func(a, b string) int { return distance(a) - distance(b) }); distance(nearest) <= maxTypos {
		return nearest
	}
	return ""
}
