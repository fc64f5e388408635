package sqldb

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"sexton/shared/jobs/erase"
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

// Gaps compares a type with the catalog of each database that it has targets in. A table
// counts as dealt with if another type lists it, and guards the same tables: one tenant
// can have several types, such as one for its number and one for its name.
func Gaps(ctx context.Context, e erase.Erasure, others []erase.Erasure) (gaps []Gap, err error) {
	for _, g := range groupsOf(e) {
		p, err := g.load(ctx)
		if err != nil {
			return gaps, err
		}
		guards := g.guardsOf(ctx, e)
		listed := p.listed()
		for _, other := range others {
			for _, sibling := range groupsOf(other) {
				if sibling.db != g.db || !slices.Equal(tablesOf(guards), tablesOf(g.guardsOf(ctx, other))) {
					continue
				}
				// A type that cannot be loaded deals with nothing.
				if siblingPlan, err := sibling.load(ctx); err == nil {
					maps.Copy(listed, siblingPlan.listed())
				}
			}
		}
		columns, err := g.db.dialect.allColumns(ctx, g.db, p.schemas())
		if err != nil {
			return gaps, err
		}
		for _, gap := range slices.Concat(p.unlisted(listed, guards, columns), p.blocking(), p.overGuards(guards)) {
			if g.Database != "" {
				gap.Table += " in " + g.Database
			}
			gaps = append(gaps, gap)
		}
	}
	return gaps, nil
}

func groupsOf(e erase.Erasure) (groups []*group) {
	for _, target := range e.Targets {
		if rows, ok := target.(*Rows); ok && !slices.Contains(groups, rows.group) {
			groups = append(groups, rows.group)
		}
	}
	return groups
}

// guardsOf returns a type's guards in the group's database, except those that fail.
func (g *group) guardsOf(ctx context.Context, e erase.Erasure) (nodes []*node) {
	for _, guard := range e.Guards {
		if guard, ok := guard.(*Guard); ok && guard.db == g.db {
			if n, err := guard.describe(ctx); err == nil {
				nodes = append(nodes, n)
			}
		}
	}
	return nodes
}

func tablesOf(nodes []*node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.table.id.String())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// own returns the tables whose rows are the node's: of a view that joins several, none.
func (n *node) own() []tableName {
	if n.table.kind == view && len(n.table.bases) != 1 || len(n.table.bases) == 0 {
		return []tableName{n.table.id}
	}
	return append([]tableName{n.table.id}, n.table.bases...)
}

func (p *plan) listed() map[tableName]bool {
	listed := map[tableName]bool{}
	for _, n := range p.nodes {
		for _, name := range n.own() {
			listed[name] = true
		}
	}
	return listed
}

// unlisted finds the tables that refer to a target or a guard, or have a column named like one with tenant ids.
func (p *plan) unlisted(listed map[tableName]bool, guards []*node, columns []Place) []Gap {
	gaps := map[tableName]Gap{}
	idNames := map[string]bool{}
	for _, n := range slices.Concat(p.nodes, guards) {
		keys := p.reach(n.own(), func(name tableName) bool { return listed[name] || !n.deletes() })
		for _, key := range keys {
			if _, known := gaps[key.from]; !known || key.onDelete == cascades && n.deletes() {
				gaps[key.from] = Gap{Column: strings.Join(key.fromColumns, ", "), RefersTo: key.to.String(), Cascades: key.onDelete == cascades && n.deletes()}
			}
		}
		if !n.hasParent() && n.place.column != "" {
			for _, name := range namesForIDs(n.table, n.column) {
				idNames[name] = true
			}
		}
	}
	for _, c := range columns {
		if _, known := gaps[c.table]; !known && idNames[plainName(c.column)] && c.table.table != TaskTable {
			gaps[c.table] = Gap{Column: c.column}
		}
	}
	var sorted []Gap
	for name, gap := range gaps {
		if !listed[name] && !slices.ContainsFunc(guards, func(guard *node) bool { return slices.Contains(guard.own(), name) }) {
			gap.Table = name.String()
			sorted = append(sorted, gap)
		}
	}
	slices.SortFunc(sorted, func(a, b Gap) int { return cmp.Compare(a.Table, b.Table) })
	return sorted
}

// blocking finds the foreign keys by which rows that stay would keep a target's rows from going.
func (p *plan) blocking() (gaps []Gap) {
	for _, key := range p.keys {
		deleted := slices.ContainsFunc(p.nodes, func(n *node) bool { return n.deletes() && slices.Contains(n.own(), key.to) })
		referring := slices.DeleteFunc(slices.Clone(p.nodes), func(n *node) bool { return !slices.Contains(n.own(), key.from) })
		letsGo := slices.ContainsFunc(referring, func(n *node) bool {
			return n.deletes() || slices.ContainsFunc(n.newValues, func(v constant) bool { return hasName(key.fromColumns, v.column.name) })
		})
		if deleted && key.onDelete == restricts && len(referring) > 0 && !letsGo {
			gaps = append(gaps, Gap{Table: key.from.String(), Column: strings.Join(key.fromColumns, ", "), RefersTo: key.to.String(), Stays: true})
		}
	}
	return gaps
}

// overGuards finds the views whose statements cannot tell that a tenant was restored while they waited.
func (p *plan) overGuards(guards []*node) (gaps []Gap) {
	for _, n := range p.nodes {
		isOver := func(guard *node) bool { return guard.table.id != n.table.id && guard.table.sharesRowsWith(n.table) }
		// A view that joins the guard's table only to find its own rows is the usual case, and no risk.
		if !n.keeps() && n.table.kind == view && len(n.table.bases) == 1 && slices.ContainsFunc(guards, isOver) {
			gaps = append(gaps, Gap{Table: n.table.id.String(), OverGuard: true})
		}
	}
	return gaps
}

// plainName makes tenant_id and TenantId one name.
func plainName(name string) string {
	return strings.ToLower(strings.NewReplacer("_", "", "-", "", " ", "").Replace(name))
}

// namesForIDs lists the plain names that other tables are likely to give to a column with the same ids.
// For a key such as tenants.id, that is tenant_id, and not id.
func namesForIDs(t *table, c column) []string {
	name, table := plainName(c.name), plainName(t.id.table)
	if _, unique := t.uniqueAlone(c); name != "id" && (!unique || strings.HasSuffix(name, "id") && !slices.Contains([]string{"uuid", "guid"}, name)) {
		return []string{name}
	}
	names := []string{table + name}
	for plural, singular := range map[string]string{"ies": "y", "es": "", "s": ""} {
		if stem, ok := strings.CutSuffix(table, plural); ok {
			names = append(names, stem+singular+name)
		}
	}
	return names
}
