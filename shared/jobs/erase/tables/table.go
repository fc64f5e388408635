package tables

import (
	"context"
	"errors"
	"slices"

	"sexton/shared/azure/table"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
)

// ParseTable validates the name of a table for each tenant, in a type with ids of that kind.
func ParseTable(text string, ids erase.IDKind) (erase.OwnName, error) {
	name, err := erase.ParseOwnName(text, ids)
	if err != nil {
		return erase.OwnName{}, errors.New("name " + err.Error())
	}
	if _, example := name.Example(); !table.ValidName(example) {
		return erase.OwnName{}, errors.New("name " + table.NameRule + ", with the id in it")
	}
	return name, nil
}

// Table is a table of the tenant's own. It is an [erase.Target], in which the
// table counts as one item beside its rows.
type Table struct {
	client *table.Client
	name   erase.OwnName
}

// NewTable returns the target for a name from [ParseTable].
func NewTable(client *table.Client, name erase.OwnName) *Table {
	return &Table{client: client, name: name}
}

func (t *Table) String() string { return "table " + t.name.String() }

// Accept refuses an id that is not of the declared kind.
func (t *Table) Accept(_ context.Context, tenant erase.Tenant) error { return t.name.Accept(tenant) }

// Count counts the tenant's table and its rows.
func (t *Table) Count(ctx context.Context, tenant erase.Tenant) (total erase.Tally, err error) {
	for _, name := range t.names(tenant) {
		tally, err := t.content(name).count(ctx)
		if isAbsent(err) {
			continue
		}
		if err != nil {
			return total, err
		}
		total.Found += tally.Found + 1
	}
	return total, t.Accept(ctx, tenant)
}

// Erase deletes the rows, and the table in a later pass that finds it empty.
// Dropping it at once would leave no count, and give the guards no chance to stop it.
func (t *Table) Erase(ctx context.Context, tenant erase.Tenant, report func(erase.Tally) error) error {
	if err := t.Accept(ctx, tenant); err != nil {
		return err
	}
	names := t.names(tenant)
	if len(names) == 0 {
		return report(erase.Tally{CannotHold: true})
	}
	for _, name := range names {
		content := t.content(name)
		found, err := content.erase(ctx, report)
		if err == nil && !found {
			err = dropEmpty(ctx, content.table, report)
		}
		if err != nil && !isAbsent(err) {
			return err
		}
	}
	return nil
}

// dropEmpty leaves a table that has got a row meanwhile to the next pass, which asks the guards first.
func dropEmpty(ctx context.Context, t *table.Table, report func(erase.Tally) error) error {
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
		return report(erase.Tally{Found: 1, Deleted: 1})
	default:
		return report(erase.Tally{Found: 1})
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

func (t *Table) names(tenant erase.Tenant) []string {
	return slices.DeleteFunc(t.name.Fill(tenant), func(name string) bool { return !table.ValidName(name) })
}

func (t *Table) content(name string) selection {
	return selection{table: t.client.Table(name), plan: table.Plan{Spans: []table.Span{{}}}}
}

func isAbsent(err error) bool {
	return err != nil && (fault.Is(err, table.Missing) || fault.Of(err).Code == "TableBeingDeleted")
}
