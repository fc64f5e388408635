package setup

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"

	"sexton/shared/core/config"
	"sexton/shared/core/result"
	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/sqldb"
)

// Session is the open job. It is safe for concurrent use, and is meant to last
// as long as the process: while it is idle it holds no database connection.
type Session struct {
	// Queue is nil if the database's setting is wrong.
	Queue *sqldb.Queue
	// Plan remembers each table's columns from its first use on. The session's
	// own runs do not use it, so that they see changes of the schema.
	Plan erase.Plan

	config  Config
	clients clients
	// runErr names the wrong settings that prevent a run.
	runErr error
	// meter belongs to the run that started last.
	meter atomic.Pointer[erase.Meter]
}

// Result is what one run did.
type Result struct {
	erase.Result
	// Overdue counts the queue's overdue tasks after the run.
	Overdue int64      `json:"overdue"`
	Run     result.Run `json:"run"`
}

// Open makes the job's clients. It sends no request.
func (c *Config) Open() *Session {
	clients, err := c.openClients()
	s := &Session{config: *c, clients: clients, runErr: config.Join(c.err(), err)}
	s.meter.Store(new(erase.Meter))
	if c.database.Err == nil {
		s.Queue = clients.db.Queue(c.Types())
	}
	if s.runErr == nil {
		s.Plan = s.newPlan()
	}
	return s
}

// RunOnce works on due tasks until none is left or the budget ends. A task's
// failure is no error: it is stored with the task and makes the run incomplete.
func (s *Session) RunOnce(ctx context.Context, log *slog.Logger) (Result, error) {
	run, meter := s.startRun(), new(erase.Meter)
	s.meter.Store(meter)
	err := s.runErr
	if err == nil {
		err = s.worker(s.newPlan(), log).Run(ctx, meter)
	}
	var overdue []sqldb.TaskGroup
	if err == nil && ctx.Err() == nil {
		overdue, err = s.Queue.Overdue(ctx)
	}
	counts := meter.Read()
	return Result{Result: counts, Overdue: countTasks(overdue), Run: run.End(ctx, err, counts.OutOfTime || len(counts.Incomplete) > 0)}, err
}

// Progress returns the counts so far of the run that started last.
func (s *Session) Progress() erase.Result { return s.meter.Load().Read() }

// Preview counts what a run would delete, and changes nothing. It calls onTask,
// from any goroutine, after each task. A task that could not be counted is no
// error, but its failure is that of the returned run.
func (s *Session) Preview(ctx context.Context, onTask func()) (erase.Preview, result.Run, error) {
	run := s.startRun()
	if s.runErr != nil {
		return erase.Preview{}, run.End(ctx, s.runErr, false), s.runErr
	}
	preview, err := s.worker(s.newPlan(), slog.New(slog.DiscardHandler)).Preview(ctx, onTask)
	failure := err
	if i := slices.IndexFunc(preview.Tasks, func(task erase.TaskPreview) bool { return task.Error != nil }); err == nil && i >= 0 {
		failure = preview.Tasks[i].Error
	}
	return preview, run.End(ctx, failure, false), err
}

// PreviewTenant counts what a task would erase, and needs no task table. Its
// error names wrong settings; a failure to count is the preview's.
func (s *Session) PreviewTenant(ctx context.Context, taskType, tenant string) (erase.TaskPreview, error) {
	if s.runErr != nil {
		return erase.TaskPreview{}, s.runErr
	}
	return s.newPlan().PreviewTenant(ctx, taskType, tenant), ctx.Err()
}

// Status counts the queue's tasks. It needs no storage account.
func (s *Session) Status(ctx context.Context) (sqldb.Census, error) {
	if err := s.config.queueErr(); err != nil {
		return sqldb.Census{}, err
	}
	return s.Queue.Census(ctx)
}

// Close closes the session's connections.
func (s *Session) Close() { s.clients.close() }

func (s *Session) startRun() result.Run { return result.Start(Name, s.config.database.Value.String()) }

// newPlan returns targets and guards that have not read the catalog yet.
func (s *Session) newPlan() erase.Plan {
	plan := erase.Plan{}
	for name, e := range s.config.erasures.Value {
		plan[name] = e.bind(s.clients)
	}
	return plan
}

func (s *Session) worker(plan erase.Plan, log *slog.Logger) erase.Worker {
	return erase.Worker{Queue: s.Queue, Plan: plan, Limits: s.config.Limits, Log: log, Configs: s.config.entryTexts}
}
