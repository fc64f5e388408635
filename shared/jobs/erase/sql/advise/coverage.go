// Package advise compares a type of erasure with the catalog for the doctor, and drafts one for `erase suggest`.
package advise

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"sexton/shared/jobs/erase/sql/plan"
	"sexton/shared/jobs/erase/sql/rows"
	"sexton/shared/jobs/erase/sql/schema"
	"sexton/shared/jobs/erase/task"
)

// Gap is a table that seems to hold a tenant's rows, and that its type does not deal with.
type Gap struct {
	Table, Column string
	// RefersTo is the table that the column refers to, or empty if only its name gives it away.
	RefersTo string
	// Cascades is set if the rows go anyway, with those that they refer to.
	Cascades bool
	// Stays is set if the type keeps or anonymises the table, whose rows then block a delete.
	Stays bool
	// OverGuard is set if the table is a view that deletes from a guard's table, and cannot see that guard.
	OverGuard bool
}

// Gaps compares a type's own targets with the catalog of each database that it has targets in. A table
// counts as dealt with if another type lists it, and guards the same tables: one tenant
// can have several types, such as one for its number and one for its name.
func Gaps(ctx context.Context, own, others []task.Target) (gaps []Gap, err error) {
	for _, g := range groupsOf(own) {
		p, err := g.Load(ctx)
		if err != nil {
			return gaps, err
		}
		guards := describedGuards(ctx, g)
		listed := listedTables(p)
		for _, sibling := range groupsOf(others) {
			if sibling.DB != g.DB || !slices.Equal(tablesOf(guards), tablesOf(describedGuards(ctx, sibling))) {
				continue
			}
			// A type that cannot be loaded deals with nothing.
			if siblingPlan, err := sibling.Load(ctx); err == nil {
				maps.Copy(listed, listedTables(siblingPlan))
			}
		}
		columns, err := g.DB.Dialect.AllColumns(ctx, g.DB, p.Schemas())
		if err != nil {
			return gaps, err
		}
		for _, gap := range slices.Concat(unlisted(p, listed, guards, columns), blocking(p), overGuards(p, guards)) {
			if g.Database != "" {
				gap.Table += " in " + g.Database
			}
			gaps = append(gaps, gap)
		}
	}
	return gaps, nil
}

func groupsOf(targets []task.Target) (groups []*rows.Group) {
	for _, target := range targets {
		if inSQL, ok := target.(*rows.Target); ok && !slices.Contains(groups, inSQL.Group()) {
			groups = append(groups, inSQL.Group())
		}
	}
	return groups
}

// describedGuards leaves out the guards that fail.
func describedGuards(ctx context.Context, g *rows.Group) (nodes []*plan.Node) {
	for _, guard := range g.Guards {
		if n, err := guard.Describe(ctx); err == nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func tablesOf(nodes []*plan.Node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Table.ID.String())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ownTables returns the tables whose rows are the node's: of a view that joins several, none.
func ownTables(n *plan.Node) []schema.TableName {
	if n.Table.Kind == schema.View && len(n.Table.Bases) != 1 || len(n.Table.Bases) == 0 {
		return []schema.TableName{n.Table.ID}
	}
	return append([]schema.TableName{n.Table.ID}, n.Table.Bases...)
}

func listedTables(p *plan.Plan) map[schema.TableName]bool {
	listed := map[schema.TableName]bool{}
	for _, n := range p.Nodes {
		for _, name := range ownTables(n) {
			listed[name] = true
		}
	}
	return listed
}

// unlisted finds the tables that refer to a target or a guard, or have a column named like one with tenant ids.
func unlisted(p *plan.Plan, listed map[schema.TableName]bool, guards []*plan.Node, columns []schema.Place) []Gap {
	gaps := map[schema.TableName]Gap{}
	idNames := map[string]bool{}
	for _, n := range slices.Concat(p.Nodes, guards) {
		keys := p.Reach(ownTables(n), func(name schema.TableName) bool { return listed[name] || !n.Deletes() })
		for _, key := range keys {
			if _, known := gaps[key.From]; !known || key.OnDelete == schema.Cascades && n.Deletes() {
				gaps[key.From] = Gap{Column: strings.Join(key.FromColumns, ", "), RefersTo: key.To.String(), Cascades: key.OnDelete == schema.Cascades && n.Deletes()}
			}
		}
		if !n.HasParent() && n.Place.Column != "" {
			for _, name := range schema.NamesForIDs(n.Table, n.Column) {
				idNames[name] = true
			}
		}
	}
	for _, c := range columns {
		if _, known := gaps[c.Table]; !known && idNames[schema.PlainName(c.Column)] && c.Table.Table != schema.TaskTable {
			gaps[c.Table] = Gap{Column: c.Column}
		}
	}
	var sorted []Gap
	for name, gap := range gaps {
		if !listed[name] && !slices.ContainsFunc(guards, func(guard *plan.Node) bool { return slices.Contains(ownTables(guard), name) }) {
			gap.Table = name.String()
			sorted = append(sorted, gap)
		}
	}
	slices.SortFunc(sorted, func(a, b Gap) int { return cmp.Compare(a.Table, b.Table) })
	return sorted
}

// blocking finds the foreign keys by which rows that stay would keep a target's rows from going.
func blocking(p *plan.Plan) (gaps []Gap) {
	for _, key := range p.Keys {
		deleted := slices.ContainsFunc(p.Nodes, func(n *plan.Node) bool { return n.Deletes() && slices.Contains(ownTables(n), key.To) })
		referring := slices.DeleteFunc(slices.Clone(p.Nodes), func(n *plan.Node) bool { return !slices.Contains(ownTables(n), key.From) })
		letsGo := slices.ContainsFunc(referring, func(n *plan.Node) bool {
			return n.Deletes() || slices.ContainsFunc(n.NewValues, func(v schema.Constant) bool { return schema.HasName(key.FromColumns, v.Column.Name) })
		})
		if deleted && key.OnDelete == schema.Restricts && len(referring) > 0 && !letsGo {
			gaps = append(gaps, Gap{Table: key.From.String(), Column: strings.Join(key.FromColumns, ", "), RefersTo: key.To.String(), Stays: true})
		}
	}
	return gaps
}

// overGuards finds the views whose statements cannot tell that a tenant was restored while they waited.
func overGuards(p *plan.Plan, guards []*plan.Node) (gaps []Gap) {
	for _, n := range p.Nodes {
		isOver := func(guard *plan.Node) bool {
			return guard.Table.ID != n.Table.ID && guard.Table.SharesRowsWith(n.Table)
		}
		// A view that joins the guard's table only to find its own rows is the usual case, and no risk.
		if !n.Keeps() && n.Table.Kind == schema.View && len(n.Table.Bases) == 1 && slices.ContainsFunc(guards, isOver) {
			gaps = append(gaps, Gap{Table: n.Table.ID.String(), OverGuard: true})
		}
	}
	return gaps
}
