package setup

import (
	"context"
	"slices"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/sqldb"
)

// Desk lets an operator add, list, retry and cancel tasks. It needs no storage account.
type Desk struct {
	*sqldb.Queue
	session *Session
}

// Desk returns the session's queue, or the problems of the database's setting
// and of sexton.yaml. The desk is closed with the session.
func (s *Session) Desk() (*Desk, error) {
	if err := s.config.queueErr(); err != nil {
		return nil, err
	}
	return &Desk{Queue: s.Queue, session: s}, nil
}

// Enqueue adds a task, unless a worker would refuse its id as an [erase.BadTenant].
func (d *Desk) Enqueue(ctx context.Context, taskType, tenant string, delay time.Duration) (erase.Task, error) {
	erasure := d.session.config.erasures.Value[taskType].bind(d.session.clients)
	// Any other failure comes from a target or a guard. The task is added all the same.
	if _, err := erasure.Vet(ctx, tenant); fault.Is(err, erase.BadTenant) {
		return erase.Task{}, err
	}
	return d.Add(ctx, taskType, tenant, delay)
}

// Config returns the settings that the desk was opened with.
func (d *Desk) Config() *Config { return &d.session.config }

// OtherUnfinished lists the unfinished ones among the newest tasks for a task's tenant, without that task.
func (d *Desk) OtherUnfinished(ctx context.Context, task erase.Task) ([]erase.Task, error) {
	const newest = 100
	tenant, err := erase.ParseTenant(task.Tenant)
	if fault.Is(err, erase.BadTenant) {
		return nil, nil // no task erases under such an id
	}
	tasks, err := d.List(ctx, sqldb.Filter{Tenant: tenant, Limit: newest})
	return slices.DeleteFunc(tasks, func(other erase.Task) bool { return other.ID == task.ID || other.State.Finished() }), err
}
