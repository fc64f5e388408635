package sqldb

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"sexton/shared/jobs/erase/internal/graph"
)

// Options are what one type's targets in a database share.
type Options struct {
	// Database is added to their names. It is empty for the queue's database.
	Database string
	// Setting gets the tenant's id, for row security to read.
	Setting string
	// Pace may be nil.
	Pace *Pace
}

func nameIn(database string, spec Spec) string {
	if database == "" {
		return spec.String()
	}
	return spec.String() + " in " + database
}

// Targets returns a target for each spec, which [CheckParents] must have passed. They read
// the catalog at their first use and keep the answer, so make new ones for each run.
func (db *DB) Targets(specs []Spec, options Options) []*Rows {
	g := &group{db: db, specs: specs, Options: options, described: make([]*node, len(specs))}
	targets := make([]*Rows, len(specs))
	for i := range specs {
		targets[i] = &Rows{group: g, index: i}
	}
	return targets
}

// group is one type's targets in one database.
type group struct {
	db    *DB
	specs []Spec
	Options
	// guards are the type's guards in the same database.
	guards []*Guard

	mu        sync.Mutex
	described []*node
	plan      *plan
}

// plan is a group with all of its references resolved. It does not change.
type plan struct {
	nodes []*node
	keys  []foreignKey
	// keysTo holds those keys by the table that they refer to.
	keysTo map[tableName][]foreignKey
}

// describe reads one target's table, unless that was done before.
func (g *group) describe(ctx context.Context, index int) (*node, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.describeLocked(ctx, index)
}

func (g *group) describeLocked(ctx context.Context, index int) (*node, error) {
	if g.described[index] == nil {
		n, err := g.db.describeNode(ctx, g.specs[index], g.Setting)
		if err != nil {
			return nil, err
		}
		n.index, n.name = index, nameIn(g.Database, n.Spec)
		g.described[index] = n
	}
	return g.described[index], nil
}

// load returns the plan. Its error names the target at fault, if there is one.
func (g *group) load(ctx context.Context) (*plan, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.plan != nil {
		return g.plan, nil
	}
	p := &plan{keysTo: map[tableName][]foreignKey{}}
	for i, spec := range g.specs {
		described, err := g.describeLocked(ctx, i)
		if err != nil {
			return nil, blame(nameIn(g.Database, spec), err)
		}
		n := *described
		p.nodes = append(p.nodes, &n)
	}
	var err error
	if p.keys, err = g.db.dialect.foreignKeys(ctx, g.db, p.schemas()); err != nil {
		return nil, err
	}
	for _, key := range p.keys {
		p.keysTo[key.to] = append(p.keysTo[key.to], key)
	}
	if err := p.linkParents(g.db.dialect, g.specs); err != nil {
		return nil, err
	}
	if err := p.checkRowSecurity(g.Setting); err != nil {
		return nil, err
	}
	if err := p.protectWhatStays(ctx, g.db); err != nil {
		return nil, err
	}
	if err := p.order(g.db.dialect); err != nil {
		return nil, err
	}
	g.plan = p
	return p, nil
}

func (p *plan) schemas() (schemas []string) {
	for _, n := range p.nodes {
		schemas = append(schemas, n.table.id.schema)
	}
	slices.Sort(schemas)
	return slices.Compact(schemas)
}

func (p *plan) linkParents(d dialect, specs []Spec) error {
	positions, err := findParents(specs)
	if err != nil {
		return err
	}
	for i, n := range p.nodes {
		var parents []*node
		for _, position := range positions[i] {
			parent := p.nodes[position]
			parents, parent.children = append(parents, parent), append(parent.children, n)
		}
		if len(parents) > 0 {
			if err := n.linkTo(d, parents); err != nil {
				return blame(n.name, err)
			}
		}
	}
	return nil
}

// order finds what keeps each node's rows from going, and ranks the nodes so that this comes first.
func (p *plan) order(d dialect) error {
	before := make([][]int, len(p.nodes))
	for i, n := range p.nodes {
		p.holdForChildren(n)
		p.holdForViews(n)
		indirect, err := p.holdForForeignKeys(d, n)
		if err != nil {
			return blame(n.name, err)
		}
		for _, first := range slices.Concat(n.children, n.awaited, indirect) {
			before[i] = append(before[i], first.index)
		}
		for _, ref := range n.referrers {
			before[i] = append(before[i], ref.from.index)
		}
	}
	rank := 0
	for _, component := range graph.Components(before) {
		var members []*node
		for _, i := range component {
			members = append(members, p.nodes[i])
			p.nodes[i].rank = rank
			rank++
		}
		if len(members) > 1 || slices.Contains(before[component[0]], component[0]) {
			for _, n := range members {
				n.cycle = members
			}
		}
	}
	return nil
}

// holdForChildren keeps a row while other rows can be found only through it.
func (p *plan) holdForChildren(n *node) {
	for _, other := range p.nodes {
		if other.hasParent() && n.hides(other.parents[0]) && (n.deletes() || slices.Contains(other.parents, n)) {
			n.referrers = append(n.referrers, reference{
				from: other, selected: slices.Contains(other.parents, n) || other == n,
				pairs: other.toParent().pairs,
			})
		}
		if !n.deletes() && other != n && n.hides(other) && (other.deletes() || !other.hides(n)) {
			n.awaited = append(n.awaited, other)
		}
	}
}

// holdForViews keeps a node's rows until each view that reads them is done, since the view may
// find the tenant's rows through them. Of two views, the one that reads only some of the other's tables waits.
func (p *plan) holdForViews(n *node) {
	if n.keeps() {
		return
	}
	changed := slices.Clone(n.table.bases)
	if n.deletes() {
		for _, key := range p.reach(n.table.bases, nil) {
			if key.onDelete != restricts {
				changed = append(changed, key.from)
			}
		}
	}
	for _, other := range p.nodes {
		if other.keeps() || other.table.kind != view || other.table.id == n.table.id {
			continue
		}
		reads := func(name tableName) bool { return slices.Contains(other.table.bases, name) }
		readsMore := len(n.table.bases) < len(other.table.bases) && !slices.ContainsFunc(n.table.bases, func(name tableName) bool { return !reads(name) })
		if slices.ContainsFunc(changed, reads) && (n.table.kind != view || readsMore) {
			n.awaited = append(n.awaited, other)
		}
	}
}

// reference is a way in which another node's rows refer to a node's.
type reference struct {
	from  *node
	pairs []pair
	// key is the declared foreign key, or nil for the config's parent.
	key *foreignKey
	// selected is set if a row that refers to a selected one is selected too, as far as its where allows.
	selected bool
}

type pair struct {
	child, parent column
	comparisons   []comparison
}

func referenceOf(d dialect, from, to *table, key foreignKey) (reference, error) {
	children, childErr := from.columnsNamed(key.fromColumns)
	parents, parentErr := to.columnsNamed(key.toColumns)
	if cmp.Or(childErr, parentErr) != nil {
		return reference{}, namedFault(UnsupportedRelation, "BrokenForeignKey", key.name)
	}
	ref := reference{key: &key}
	for i, parent := range parents {
		comparisons := []comparison{plainComparison}
		if parent.kind == textKind && children[i].kind == textKind {
			if indexed, unique := to.uniqueAlone(parent); unique {
				parent = indexed
			}
			comparisons = d.comparisons(children[i], parent)
		}
		ref.pairs = append(ref.pairs, pair{children[i], parent, comparisons})
	}
	return ref, nil
}

// joins is the condition that one row refers to another.
func (r reference) joins(child, parent string) condition {
	var all []condition
	for _, p := range r.pairs {
		var ways []condition
		for _, c := range p.comparisons {
			ways = append(ways, where(fill(c.child, p.child.of(child))+" "+c.operator+" "+fill(c.parent, p.parent.of(parent))))
		}
		all = append(all, anyOf(ways...))
	}
	return allOf(all...)
}
