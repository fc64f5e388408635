// Package tables owns the erasure targets in Table Storage: partitions of a
// shared table, and a table of the tenant's own.
package tables

import (
	"context"
	"errors"
	"slices"
	"strings"

	"sexton/shared/azure/table"
	"sexton/shared/jobs/erase"
)

// Place is a shared table, and the template of a tenant's partition key or of
// the prefix of its keys.
type Place struct {
	name     string
	key      erase.Template
	isPrefix bool
	ids      erase.IDKind
	// neighbours are the table's other places. The pointer keeps a [Partition] comparable.
	neighbours *[]Place
}

// ParsePlace validates a target with a partition key, as sexton.yaml gives it.
func ParsePlace(name, partitionKey string) (Place, error) {
	key, err := erase.ParseTemplate(partitionKey)
	return Place{name: strings.TrimSpace(name), key: key}.validated("partition_key", err)
}

// ParsePrefix validates a target with a partition prefix, in a type with ids of that kind.
func ParsePrefix(name, prefix string, ids erase.IDKind) (Place, error) {
	key, err := erase.ParseKeyPrefix(prefix, ids)
	return Place{name: strings.TrimSpace(name), key: key, isPrefix: true, ids: ids}.validated("partition_prefix", err)
}

func (p Place) validated(setting string, templateErr error) (Place, error) {
	switch {
	case !table.ValidName(p.name):
		return Place{}, errors.New("name " + table.NameRule)
	case templateErr != nil:
		return Place{}, errors.New(setting + " " + templateErr.Error())
	case !table.ValidKey(p.key.String()):
		return Place{}, errors.New(setting + ` is too long or holds one of / \ # ?, which no key can`)
	}
	return p, nil
}

// Beside returns the place, made to refuse the ids that would reach into the
// others. They are places of the same account.
func (p Place) Beside(others []Place) Place {
	p.neighbours = new(slices.DeleteFunc(slices.Clone(others), func(other Place) bool { return !strings.EqualFold(other.name, p.name) }))
	return p
}

func (p Place) accept(tenant erase.Tenant) error {
	if err := p.ids.Accept(tenant); err != nil || !p.isPrefix || p.neighbours == nil {
		return err
	}
	for _, prefix := range p.key.Fill(tenant) {
		// The id 2026, under {tenant}_, would take all of 2026_{tenant}.
		if slices.ContainsFunc(*p.neighbours, func(other Place) bool { return strings.HasPrefix(other.key.Start(), prefix) }) {
			return erase.RefuseTenant(erase.SharedName)
		}
	}
	return nil
}

// In returns the target at this place in an account.
func (p Place) In(client *table.Client) *Partition { return &Partition{client: client, place: p} }

// Partition is the rows of a tenant's partition or, for a place from
// [ParsePrefix], of all its partitions. It is an [erase.Target].
type Partition struct {
	client *table.Client
	place  Place
}

func (p *Partition) String() string {
	name := "table " + p.place.name + "/" + p.place.key.String()
	if p.place.isPrefix {
		name += "*" // no template ends in one
	}
	return name
}

// Accept accepts every id for a key, which is matched exactly. For a prefix it
// refuses an id that could select another tenant's rows.
func (p *Partition) Accept(_ context.Context, tenant erase.Tenant) error {
	return p.place.accept(tenant)
}

// Count counts the tenant's rows.
func (p *Partition) Count(ctx context.Context, tenant erase.Tenant) (erase.Tally, error) {
	if err := p.Accept(ctx, tenant); err != nil {
		return erase.Tally{}, err
	}
	return p.selection(tenant).count(ctx)
}

// Erase deletes the tenant's rows.
func (p *Partition) Erase(ctx context.Context, tenant erase.Tenant, report func(erase.Tally) error) error {
	if err := p.Accept(ctx, tenant); err != nil {
		return err
	}
	selected := p.selection(tenant)
	if len(selected.plan.Spans) == 0 {
		return report(erase.Tally{CannotHold: true})
	}
	_, err := selected.erase(ctx, report)
	return err
}

// selection skips invalid keys: no row can have one, and the service might refuse the query.
func (p *Partition) selection(tenant erase.Tenant) selection {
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
