package tables

import (
	"context"
	"errors"
	"slices"

	"sexton/shared/azure/table"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/task"
)

// ParseTable validates the name of a table for each tenant, in a type with ids of that kind.
func ParseTable(text string, ids task.IDKind) (task.OwnName, error) {
	name, err := task.ParseOwnName(text, ids, table.ValidName)
	if err != nil {
		return task.OwnName{}, errors.New("name " + err.Error())
	}
	if _, example := name.Example(); !table.ValidName(example) {
		return task.OwnName{}, errors.New("name " + table.NameRule + ", with the id in it")
	}
	return name, nil
}

// Table is a table of the tenant's own. It is an [task.Target], in which the
// table counts as one item beside its rows.
type Table struct {
	client *table.Client
	name   task.OwnName
}

// NewTable returns the target for a name from [ParseTable].
func NewTable(client *table.Client, name task.OwnName) *Table {
	return &Table{client: client, name: name}
}

func (t *Table) String() string { return "table " + t.name.String() }

// Accept refuses an id that is not of the declared kind.
func (t *Table) Accept(_ context.Context, tenant task.Tenant) error { return t.name.Accept(tenant) }

// Count counts the tenant's table and its rows.
func (t *Table) Count(ctx context.Context, tenant task.Tenant) (task.Tally, error) {
	return t.name.Count(tenant, isAbsent, func(name string) (task.Tally, error) { return t.content(name).count(ctx) })
}

// Erase deletes the rows, and the table in a later pass that finds it empty.
// Dropping it at once would leave no count, and give the guards no chance to stop it.
func (t *Table) Erase(ctx context.Context, tenant task.Tenant, report func(task.Tally) error) error {
	return t.name.Erase(tenant, report, func(name string) error {
		content := t.content(name)
		found, err := content.erase(ctx, report)
		if err == nil && !found {
			err = dropEmpty(ctx, content.table, report)
		}
		if isAbsent(err) {
			return nil
		}
		return err
	})
}

// dropEmpty leaves a table that has got a row meanwhile to the next pass, which asks the guards first.
func dropEmpty(ctx context.Context, t *table.Table, report func(task.Tally) error) error {
	dropped, refusal, err := t.DropIf(ctx, func() (bool, error) {
		hasRows, err := t.HasRows(ctx, table.Span{}, table.Filter{})
		return !hasRows, err
	})
	switch {
	case err != nil:
		return err
	case refusal != nil:
		return refusal
	case dropped:
		return report(task.Tally{Found: 1, Deleted: 1})
	default:
		return report(task.Tally{Found: 1})
	}
}

// MatchesAny reports whether the account has the table of any tenant.
func (t *Table) MatchesAny(ctx context.Context) (bool, error) {
	names, err := t.client.Tables(ctx)
	return slices.ContainsFunc(names, func(name string) bool {
		_, matches := t.name.Owner(name)
		return matches
	}), err
}

func (t *Table) content(name string) selection {
	return selection{table: t.client.Table(name), plan: table.Plan{Spans: []table.Span{{}}}}
}

func isAbsent(err error) bool {
	return err != nil && (fault.Is(err, table.Missing) || fault.Of(err).Code == "TableBeingDeleted")
}
