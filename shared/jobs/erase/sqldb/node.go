package sqldb

import (
	"context"
	"slices"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
)

// node is a target as the catalog describes it, and its place among the others.
type node struct {
	Spec
	name string
	// index is its position in the config.
	index int

	table                 *table
	column                column
	conditions, newValues []constant

	// parents select the rows that column refers to by parentKey. They share a table.
	parents     []*node
	parentKey   column
	comparisons []comparison
	// recursive is set if its own rows count as parents too, as in a tree.
	recursive bool
	children  []*node

	// referrers keep single rows from going. awaited keep all of them until they are done.
	referrers []reference
	awaited   []*node
	// cycle lists the nodes, this one among them, whose rows may refer to each other.
	cycle []*node
	rank  int
}

// describeNode reads the catalog for one spec, and refuses what could not be run.
func (db *DB) describeNode(ctx context.Context, spec Spec, setting string) (*node, error) {
	t, err := db.findTable(ctx, spec.place.table)
	n := &node{Spec: spec, table: t}
	if err != nil || spec.place.column == "" {
		return n, err
	}
	if spec.hasParent() {
		n.column, err = t.column(spec.place.column)
	} else {
		n.column, err = db.findIDColumn(ctx, t, spec.place.column)
	}
	if err != nil {
		return nil, err
	}
	if n.conditions, err = t.constants(db.dialect, spec.where); err != nil {
		return nil, err
	}
	if len(spec.set) > 0 {
		if n.newValues, err = t.constants(db.dialect, spec.set); err != nil {
			return nil, err
		}
	}
	_, isSQLite := db.dialect.(sqLite)
	switch {
	case t.kind == snapshot:
		return nil, databaseFault(UnsupportedRelation, "MaterializedView")
	case isSQLite && len(t.key) == 0 && !spec.keeps():
		// SQLite changes a view only through a trigger, and does not count those rows.
		return nil, databaseFault(UnsupportedRelation, "View")
	case !spec.hasParent() && !n.seesAllWith(setting, func(name string) bool { return name == n.column.name }):
		return nil, databaseFault(RowSecurity, "")
	}
	if err := n.checkNewValues(); err != nil {
		return nil, err
	}
	return n, db.checkUnusualIndexes(ctx, n)
}

// seesAllWith reports whether no row of a tenant is hidden once the setting has its id.
func (n *node) seesAllWith(setting string, holdsID func(column string) bool) bool {
	commands := map[erase.Action][]string{erase.Delete: {"r", "d"}, erase.Anonymise: {"r", "w"}, erase.Keep: {"r"}}[n.policy.Action]
	return !slices.ContainsFunc(n.table.filters, func(f rowFilter) bool { return !f.opensTo(setting, holdsID, commands...) })
}

func (n *node) checkNewValues() error {
	for _, v := range n.newValues {
		collides := func(key []column) bool {
			return hasColumn(key, v.column) && !slices.ContainsFunc(n.newValues, func(other constant) bool { return other.Null && hasColumn(key, other.column) })
		}
		switch {
		case v.column.generated:
			return namedFault(BadValue, "Generated", v.Column)
		case v.Null && !v.column.nullable:
			return namedFault(BadValue, "NotNull", v.Column)
		case slices.ContainsFunc(n.table.unique, collides):
			return namedFault(BadValue, "Unique", v.Column)
		}
	}
	return nil
}

func hasColumn(columns []column, wanted column) bool {
	return slices.ContainsFunc(columns, func(c column) bool { return c.quoted == wanted.quoted })
}

// linkTo finds the parent's key, and how the node's column compares with it.
func (n *node) linkTo(d dialect, parents []*node) error {
	parent := parents[0].table
	key := parent.primary
	if n.parentColumn != "" {
		var err error
		if key, err = parent.columnsNamed([]string{n.parentColumn}); err != nil {
			return databaseFault(BadParent, NoColumn)
		}
	}
	if len(key) != 1 {
		return databaseFault(BadParent, "NoSingleKey")
	}
	var unique bool
	// A value that two rows share could lead from this tenant's row to another's children.
	if n.parentKey, unique = parent.uniqueAlone(key[0]); !unique {
		return databaseFault(BadParent, "NotUnique")
	}
	if n.comparisons = d.comparisons(n.column, n.parentKey); len(n.comparisons) == 0 {
		return databaseFault(BadParent, "TypesDiffer")
	}
	n.parents, n.recursive = parents, n.deletes() && parent.id == n.table.id
	if _, isSQLServer := d.(sqlServer); isSQLServer && n.recursive {
		return databaseFault(BadParent, "OwnTable") // it allows no recursion within a subquery
	}
	return nil
}

// roots returns the nodes above this one, or itself, whose column holds the tenant's id.
func (n *node) roots() []*node {
	if !n.hasParent() {
		return []*node{n}
	}
	var roots []*node
	for _, parent := range n.parents {
		roots = append(roots, parent.roots()...)
	}
	return roots
}

// filtered reports whether the selection reads a table that needs the type's setting.
func (n *node) filtered() bool {
	return len(n.table.filters) > 0 || slices.ContainsFunc(n.parents, (*node).filtered)
}

// selectsBy lists the columns through which the node's rows, and their children, are found.
func (n *node) selectsBy() []column {
	columns := []column{n.column}
	for _, v := range n.conditions {
		columns = append(columns, v.column)
	}
	for _, child := range n.children {
		columns = append(columns, child.parentKey)
	}
	return columns
}

// hides reports whether the node's change takes rows out of the other's sight.
func (n *node) hides(other *node) bool {
	if n.table.id != other.table.id {
		return false
	}
	return n.deletes() || slices.ContainsFunc(n.newValues, func(v constant) bool { return hasColumn(other.selectsBy(), v.column) })
}

// blame returns err as a fault that names a target.
func blame(target string, err error) error {
	failure := *fault.Of(err)
	failure.Target = target
	return &failure
}
