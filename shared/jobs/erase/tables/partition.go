// Package tables owns the erasure targets in Table Storage: partitions of a
// shared table, and a table of the tenant's own.
package tables

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"sexton/shared/azure/table"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/task"
)

// Place is a shared table, and the template of a tenant's partition key or of
// the prefix of its keys.
type Place struct {
	name       string
	key        task.Template
	isPrefix   bool
	ids        task.IDKind
	neighbours []*Place
}

// ParsePlace validates a target with a partition key, as sexton.yaml gives it.
func ParsePlace(name, partitionKey string) (*Place, error) {
	key, err := task.ParseTemplate(partitionKey)
	place := &Place{name: strings.TrimSpace(name), key: key}
	return place, place.check("partition_key", err)
}

// ParsePrefix validates a target with a partition prefix, in a type with ids of that kind.
func ParsePrefix(name, prefix string, ids task.IDKind) (*Place, error) {
	key, err := task.ParseKeyPrefix(prefix, ids)
	place := &Place{name: strings.TrimSpace(name), key: key, isPrefix: true, ids: ids}
	return place, place.check("partition_prefix", err)
}

func (p *Place) check(setting string, templateErr error) error {
	switch {
	case !table.ValidName(p.name):
		return errors.New("name " + table.NameRule)
	case templateErr != nil:
		return errors.New(setting + " " + templateErr.Error())
	case !table.ValidKey(p.key.String()):
		return errors.New(setting + ` is too long or holds one of / \ # ?, which no key can`)
	}
	return nil
}

// SetNeighbours makes the place refuse the ids that would reach into the other places of its account.
func (p *Place) SetNeighbours(inAccount []*Place) { p.neighbours = inAccount }

// Accept accepts every id for a key, which is matched exactly. For a prefix it
// refuses an id that could select another tenant's rows.
func (p *Place) Accept(tenant task.Tenant) error {
	if err := p.ids.Accept(tenant); err != nil || !p.isPrefix {
		return err
	}
	for _, prefix := range p.key.Fill(tenant) {
		// The id 2026, under {tenant}_, would take all of 2026_{tenant}.
		if slices.ContainsFunc(p.neighbours, func(other *Place) bool {
			return strings.EqualFold(other.name, p.name) && strings.HasPrefix(other.key.Start(), prefix)
		}) {
			return task.RefuseTenant(task.SharedName)
		}
	}
	return nil
}

// In returns the target at this place in an account.
func (p *Place) In(client *table.Client) *Partition { return &Partition{client: client, place: p} }

// Partition is the rows of a tenant's partition or, for a place from
// [ParsePrefix], of all its partitions. It is an [task.Target].
type Partition struct {
	client *table.Client
	place  *Place
}

func (p *Partition) String() string {
	name := "table " + p.place.name + "/" + p.place.key.String()
	if p.place.isPrefix {
		name += "*" // no template ends in one
	}
	return name
}

// Accept is [Place.Accept].
func (p *Partition) Accept(_ context.Context, tenant task.Tenant) error {
	return p.place.Accept(tenant)
}

// Count counts the tenant's rows.
func (p *Partition) Count(ctx context.Context, tenant task.Tenant) (task.Tally, error) {
	if err := p.Accept(ctx, tenant); err != nil {
		return task.Tally{}, err
	}
	return p.selection(tenant).count(ctx)
}

// Erase deletes the tenant's rows.
func (p *Partition) Erase(ctx context.Context, tenant task.Tenant, report func(task.Tally) error) error {
	if err := p.Accept(ctx, tenant); err != nil {
		return err
	}
	selected := p.selection(tenant)
	if len(selected.plan.Spans) == 0 {
		return report(task.Tally{CannotHold: true})
	}
	_, err := selected.erase(ctx, report)
	return err
}

// selection skips invalid keys: no row can have one, and the service might refuse the query.
func (p *Partition) selection(tenant task.Tenant) selection {
	keys := slices.DeleteFunc(p.place.key.Fill(tenant), func(key string) bool { return !table.ValidKey(key) })
	var plan table.Plan
	spanOf := table.Partition
	if p.place.isPrefix {
		spanOf = table.Prefix
		// The span of a prefix can hold other keys too.
		plan.Judge = func(row table.Row) table.Verdict {
			if slices.ContainsFunc(keys, func(prefix string) bool { return strings.HasPrefix(row.Partition, prefix) }) {
				return table.Delete
			}
			return table.Keep
		}
	}
	for _, key := range keys {
		plan.Spans = append(plan.Spans, spanOf(key))
	}
	return selection{table: p.client.Table(p.place.name), plan: plan}
}

// reportEvery is how often the deletes so far are reported as one batch. The
// deletion goes on while they are reported.
const reportEvery = 500 * time.Millisecond

// selection is one tenant's rows in one table.
type selection struct {
	table *table.Table
	plan  table.Plan
}

func (s selection) count(ctx context.Context) (task.Tally, error) {
	s.plan.DryRun = true
	deletion := s.table.NewDeletion(s.plan)
	err := deletion.Run(ctx)
	return task.Tally{Found: deletion.Counts().Selected}, err
}

// erase goes once over the rows, as fast as each partition's rate limit allows.
func (s selection) erase(ctx context.Context, report func(task.Tally) error) (found bool, err error) {
	var refusal error
	s.plan.OnFailure = func(_ table.Key, failure *fault.Error) { refusal = cmp.Or(refusal, error(failure)) }
	deletion := s.table.NewDeletion(s.plan)
	var reported table.Counts
	var reportErr error
	reportProgress := func() {
		now, before := deletion.Counts(), reported
		reported = now
		err := report(task.Tally{Found: now.Selected - before.Selected, Deleted: now.Deleted - before.Deleted, Refused: now.Failed - before.Failed})
		reportErr = cmp.Or(reportErr, err)
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- fault.Guard(func() error { return deletion.Run(ctx) }) }()
	ticks := time.NewTicker(reportEvery)
	defer ticks.Stop()
	for {
		select {
		case <-ticks.C:
			reportProgress()
			if reportErr != nil {
				stop() // keep looping, to report the deletes that are still under way
			}
		case err := <-ended:
			reportProgress()
			return reported.Selected > 0, cmp.Or(reportErr, err, refusal)
		}
	}
}
