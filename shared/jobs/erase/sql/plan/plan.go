// Package plan decides which rows are a tenant's and in which order they go, and refuses
// a type that could not be run safely. It reads the catalog, and changes nothing.
package plan

import (
	"cmp"
	"context"
	"slices"

	"sexton/shared/jobs/erase/internal/graph"
	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/schema"
	"sexton/shared/jobs/erase/sql/stmt"
	"sexton/shared/jobs/erase/task"
)

// Plan is one type's targets in one database, with all of their references resolved. It does not change.
type Plan struct {
	Nodes []*Node
	Keys  []schema.ForeignKey
	// KeysTo holds those keys by the table that they refer to.
	KeysTo map[schema.TableName][]schema.ForeignKey
}

// New links copies of the nodes, puts them in order, and refuses a type that could not be run safely.
func New(ctx context.Context, db *engine.DB, described []*Node, setting string) (_ *Plan, err error) {
	p := &Plan{KeysTo: map[schema.TableName][]schema.ForeignKey{}}
	var specs []Spec
	for _, n := range described {
		p.Nodes, specs = append(p.Nodes, new(*n)), append(specs, n.Spec)
	}
	if p.Keys, err = db.Dialect.ForeignKeys(ctx, db, p.Schemas()); err != nil {
		return nil, err
	}
	for _, key := range p.Keys {
		p.KeysTo[key.To] = append(p.KeysTo[key.To], key)
	}
	if err := p.linkParents(db.Dialect, specs); err != nil {
		return nil, err
	}
	if err := p.checkRowSecurity(setting); err != nil {
		return nil, err
	}
	if err := p.protectWhatStays(ctx, db); err != nil {
		return nil, err
	}
	if err := p.order(db.Dialect); err != nil {
		return nil, err
	}
	return p, nil
}

// Schemas lists those that the targets are in.
func (p *Plan) Schemas() (schemas []string) {
	for _, n := range p.Nodes {
		schemas = append(schemas, n.Table.ID.Schema)
	}
	slices.Sort(schemas)
	return slices.Compact(schemas)
}

func (p *Plan) linkParents(d engine.Dialect, specs []Spec) error {
	positions, err := findParents(specs)
	if err != nil {
		return err
	}
	for i, n := range p.Nodes {
		var parents []*Node
		for _, position := range positions[i] {
			parent := p.Nodes[position]
			parents, parent.children = append(parents, parent), append(parent.children, n)
		}
		if len(parents) > 0 {
			if err := n.linkTo(d, parents); err != nil {
				return task.Blame(n.Name, err)
			}
		}
	}
	return nil
}

// checkRowSecurity refuses the targets whose rows the setting may not show, as far as that depends on the other targets.
func (p *Plan) checkRowSecurity(setting string) error {
	var idNames []string
	for _, n := range p.Nodes {
		if !n.HasParent() && n.Place.Column != "" {
			idNames = append(idNames, schema.NamesForIDs(n.Table, n.Column)...)
		}
	}
	for _, n := range p.Nodes {
		holdsID := func(name string) bool {
			refersToID := name == n.Column.Name && slices.ContainsFunc(n.Parents, func(parent *Node) bool {
				return !parent.HasParent() && parent.Column.Name == n.ParentKey.Name
			})
			return refersToID || slices.Contains(idNames, schema.PlainName(name))
		}
		// The setting holds one spelling, and a policy may compare more strictly than the column.
		lenient := n.Filtered() && slices.ContainsFunc(n.Roots(), func(root *Node) bool { return root.ByCollation })
		if lenient || n.HasParent() && !n.seesAllWith(setting, holdsID) {
			return task.Blame(n.Name, schema.Fault(schema.RowSecurity, ""))
		}
	}
	return nil
}

// order finds what keeps each node's rows from going, and ranks the nodes so that this comes first.
func (p *Plan) order(d engine.Dialect) error {
	before := make([][]int, len(p.Nodes))
	for i, n := range p.Nodes {
		p.holdForChildren(n)
		p.holdForViews(n)
		indirect, err := p.holdForForeignKeys(d, n)
		if err != nil {
			return task.Blame(n.Name, err)
		}
		for _, first := range slices.Concat(n.children, n.Awaited, indirect) {
			before[i] = append(before[i], first.Index)
		}
		for _, ref := range n.Referrers {
			before[i] = append(before[i], ref.From.Index)
		}
	}
	rank := 0
	for _, component := range graph.Components(before) {
		var members []*Node
		for _, i := range component {
			members = append(members, p.Nodes[i])
			p.Nodes[i].Rank = rank
			rank++
		}
		if len(members) > 1 || slices.Contains(before[component[0]], component[0]) {
			for _, n := range members {
				n.Cycle = members
			}
		}
	}
	return nil
}

// holdForChildren keeps a row while other rows can be found only through it.
func (p *Plan) holdForChildren(n *Node) {
	for _, other := range p.Nodes {
		if other.HasParent() && n.hides(other.Parents[0]) && (n.Deletes() || slices.Contains(other.Parents, n)) {
			n.Referrers = append(n.Referrers, Reference{
				From: other, selected: slices.Contains(other.Parents, n) || other == n,
				Pairs: other.ToParent().Pairs,
			})
		}
		if !n.Deletes() && other != n && n.hides(other) && (other.Deletes() || !other.hides(n)) {
			n.Awaited = append(n.Awaited, other)
		}
	}
}

// holdForViews keeps a node's rows until each view that reads them is done, since the view may
// find the tenant's rows through them. Of two views, the one that reads only some of the other's tables waits.
func (p *Plan) holdForViews(n *Node) {
	if n.Keeps() {
		return
	}
	changed := slices.Clone(n.Table.Bases)
	if n.Deletes() {
		for _, key := range p.Reach(n.Table.Bases, nil) {
			if key.OnDelete != schema.Restricts {
				changed = append(changed, key.From)
			}
		}
	}
	for _, other := range p.Nodes {
		if other.Keeps() || other.Table.Kind != schema.View || other.Table.ID == n.Table.ID {
			continue
		}
		reads := func(name schema.TableName) bool { return slices.Contains(other.Table.Bases, name) }
		readsMore := len(n.Table.Bases) < len(other.Table.Bases) && !slices.ContainsFunc(n.Table.Bases, func(name schema.TableName) bool { return !reads(name) })
		if slices.ContainsFunc(changed, reads) && (n.Table.Kind != schema.View || readsMore) {
			n.Awaited = append(n.Awaited, other)
		}
	}
}

// Reference is a way in which another node's rows refer to a node's.
type Reference struct {
	From  *Node
	Pairs []Pair
	// Key is the declared foreign key, or nil for the config's parent.
	Key *schema.ForeignKey
	// selected is set if a row that refers to a selected one is selected too, as far as its where allows.
	selected bool
}

// Pair is one column of a [Reference], and the column that it refers to.
type Pair struct {
	Child, parent schema.Column
	comparisons   []engine.Comparison
}

// ReferenceOf resolves a foreign key's columns, and how they compare.
func ReferenceOf(d engine.Dialect, from, to *schema.Table, key schema.ForeignKey) (Reference, error) {
	children, childErr := from.ColumnsNamed(key.FromColumns)
	parents, parentErr := to.ColumnsNamed(key.ToColumns)
	if cmp.Or(childErr, parentErr) != nil {
		return Reference{}, schema.NamedFault(schema.UnsupportedRelation, "BrokenForeignKey", key.Name)
	}
	ref := Reference{Key: &key}
	for i, parent := range parents {
		comparisons := []engine.Comparison{engine.PlainComparison}
		if parent.Kind == schema.TextKind && children[i].Kind == schema.TextKind {
			if indexed, unique := to.UniqueAlone(parent); unique {
				parent = indexed
			}
			comparisons = d.Comparisons(children[i], parent)
		}
		ref.Pairs = append(ref.Pairs, Pair{Child: children[i], parent: parent, comparisons: comparisons})
	}
	return ref, nil
}

// Joins is the condition that one row refers to another.
func (r Reference) Joins(child, parent string) stmt.SQL {
	var all []stmt.SQL
	for _, p := range r.Pairs {
		var ways []stmt.SQL
		for _, c := range p.comparisons {
			ways = append(ways, stmt.New(stmt.Fill(c.Child, p.Child.Of(child))+" "+c.Operator+" "+stmt.Fill(c.Parent, p.parent.Of(parent))))
		}
		all = append(all, stmt.AnyOf(ways...))
	}
	return stmt.AllOf(all...)
}

// EnforcedBy reports whether the other reference is a foreign key that blocks a delete wherever this one would.
func (r Reference) EnforcedBy(other Reference) bool {
	return other.Key != nil && other.Key.OnDelete == schema.Restricts && other.From == r.From && len(other.Pairs) == 1 &&
		other.Pairs[0].Child.Name == r.Pairs[0].Child.Name && other.Pairs[0].parent.Name == r.Pairs[0].parent.Name
}

// Reach returns the keys that a delete from the tables sets off. It follows
// each cascade into a table, unless stops says otherwise.
func (p *Plan) Reach(tables []schema.TableName, stops func(schema.TableName) bool) (keys []schema.ForeignKey) {
	tables = slices.Clone(tables)
	for i := 0; i < len(tables); i++ {
		for _, key := range p.KeysTo[tables[i]] {
			keys = append(keys, key)
			if key.OnDelete == schema.Cascades && !slices.Contains(tables, key.From) && (stops == nil || !stops(key.From)) {
				tables = append(tables, key.From)
			}
		}
	}
	return keys
}

// protectWhatStays refuses a type whose deletes could take away rows of a keep or
// set table, or change those of a keep table.
func (p *Plan) protectWhatStays(ctx context.Context, db *engine.DB) error {
	for _, staying := range p.Nodes {
		if staying.Deletes() {
			continue
		}
		for _, n := range p.Nodes {
			if err := p.checkReach(n, staying); err != nil {
				return task.Blame(staying.Name, err)
			}
		}
		for _, key := range p.KeysTo[staying.Table.ID] {
			for _, v := range staying.NewValues {
				if schema.HasName(key.ToColumns, v.Column.Name) {
					return task.Blame(staying.Name, schema.NamedFault(schema.BadValue, "ReferredTo", key.Name))
				}
			}
		}
	}
	if !db.Dialect.Traits().HidesKeys {
		return nil
	}
	return p.checkSourcesAreVisible(ctx, db)
}

// checkReach takes a view whose tables are not known for a view of any table.
func (p *Plan) checkReach(n, staying *Node) error {
	if !n.Deletes() {
		return nil
	}
	if staying.Keeps() && n.Table.SharesRowsWith(staying.Table) {
		return schema.Fault(schema.UnsafeCascade, "KeptAndDeleted")
	}
	if staying.Keeps() && (len(n.Table.Bases) == 0 || len(staying.Table.Bases) == 0) {
		return schema.Fault(schema.UnsafeCascade, "OpaqueView")
	}
	keys := p.Keys
	if len(n.Table.Bases) > 0 {
		keys = p.Reach(n.Table.Bases, nil)
	}
	for _, key := range keys {
		if staying.harmedBy(key) {
			return schema.NamedFault(schema.UnsafeCascade, "", key.Name)
		}
	}
	return nil
}

func (n *Node) harmedBy(key schema.ForeignKey) bool {
	return (len(n.Table.Bases) == 0 || slices.Contains(n.Table.Bases, key.From)) &&
		(key.OnDelete == schema.Cascades || key.OnDelete == schema.Overwrites && n.Keeps())
}

// checkSourcesAreVisible refuses a cascade from a table that the user cannot see,
// because the catalog then also hides whether a target cascades into that table.
func (p *Plan) checkSourcesAreVisible(ctx context.Context, db *engine.DB) error {
	var visible []schema.Place
	for _, staying := range p.Nodes {
		if staying.Deletes() {
			continue
		}
		keys := slices.DeleteFunc(slices.Clone(p.Keys), func(key schema.ForeignKey) bool { return !staying.harmedBy(key) })
		var seen []schema.TableName
		for i := 0; i < len(keys); i++ {
			source := keys[i].To
			if slices.Contains(seen, source) {
				continue
			}
			seen = append(seen, source)
			if visible == nil {
				var err error
				if visible, err = db.Dialect.AllColumns(ctx, db, p.Schemas()); err != nil {
					return err
				}
			}
			if !slices.ContainsFunc(visible, func(place schema.Place) bool { return place.Table == source }) {
				return task.Blame(staying.Name, schema.NamedFault(schema.UnsafeCascade, "HiddenTable", keys[i].Name))
			}
			for _, key := range p.Keys {
				if key.From == source && key.OnDelete == schema.Cascades {
					keys = append(keys, key)
				}
			}
		}
	}
	return nil
}

// holdForForeignKeys keeps a row while another target's rows refer to it. Where a view or
// a cascade through another table lies between the two, single rows cannot be matched. It
// returns those targets, to be worked first, and awaits any whose rows it could put out of sight.
func (p *Plan) holdForForeignKeys(d engine.Dialect, n *Node) (indirect []*Node, err error) {
	if !n.Deletes() {
		return nil, nil
	}
	isTarget := func(name schema.TableName) bool {
		return slices.ContainsFunc(p.Nodes, func(other *Node) bool { return other.Deletes() && other.Table.ID == name })
	}
	for _, key := range p.Reach(n.Table.Bases, isTarget) {
		for _, other := range p.Nodes {
			if other.Keeps() || !slices.Contains(other.Table.Bases, key.From) {
				continue
			}
			if key.To == n.Table.ID && key.From == other.Table.ID {
				ref, err := ReferenceOf(d, other.Table, n.Table, key)
				if err != nil {
					return nil, err
				}
				ref.From = other
				n.Referrers = append(n.Referrers, ref)
				continue
			}
			indirect = append(indirect, other)
			var endangered []*Node
			if key.OnDelete == schema.Cascades {
				endangered = other.children
			} else if key.OnDelete == schema.Overwrites && slices.ContainsFunc(other.SelectsBy(), func(c schema.Column) bool { return schema.HasName(key.FromColumns, c.Name) }) {
				endangered = []*Node{other}
			}
			for _, first := range endangered {
				if first != n {
					n.Awaited = append(n.Awaited, first)
				}
			}
		}
	}
	return indirect, nil
}
