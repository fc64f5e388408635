// Package rows holds the targets and guards in a SQL database.
//
// A write is one statement that commits by itself, so a worker that freezes leaves
// no transaction open for others to wait on. The exceptions are short: a batch of
// rows that refer to each other, on MySQL a batch whose trigger writes to a related table,
// and on PostgreSQL a read, for the settings that it needs.
package rows

import (
	"context"
	"errors"
	"slices"
	"sync"

	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/plan"
	"sexton/shared/jobs/erase/sql/schema"
	"sexton/shared/jobs/erase/sql/stmt"
	"sexton/shared/jobs/erase/task"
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

// Group is one type's targets and guards in one database.
type Group struct {
	DB    *engine.DB
	specs []plan.Spec
	Options
	Targets []*Target
	Guards  []*Guard
	// lenient are the type's targets, in any database, that match by collation.
	lenient []*Target

	mu        sync.Mutex
	described []*plan.Node
	plan      *plan.Plan
}

// NewGroup makes a type's targets, which [plan.CheckParents] must have passed, and its guards in one
// database. They read the catalog at their first use and keep the answer, so make new ones for each run.
func NewGroup(db *engine.DB, targets, guards []plan.Spec, options Options) *Group {
	g := &Group{DB: db, specs: targets, Options: options, described: make([]*plan.Node, len(targets))}
	for i := range targets {
		g.Targets = append(g.Targets, &Target{group: g, index: i})
	}
	for _, spec := range guards {
		g.Guards = append(g.Guards, &Guard{group: g, spec: spec})
	}
	return g
}

// Cover makes the guards look as widely as the targets in all of the type's groups delete. Call it before their first use.
func (g *Group) Cover(all []*Group) {
	for _, other := range all {
		for i, spec := range other.specs {
			if spec.ByCollation {
				g.lenient = append(g.lenient, other.Targets[i])
			}
		}
	}
}

// describe reads one target's table, unless that was done before.
func (g *Group) describe(ctx context.Context, index int) (*plan.Node, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.describeLocked(ctx, index)
}

func (g *Group) describeLocked(ctx context.Context, index int) (*plan.Node, error) {
	if g.described[index] == nil {
		n, err := plan.Describe(ctx, g.DB, g.specs[index], g.Setting)
		if err != nil {
			return nil, err
		}
		n.Index, n.Name = index, task.NameIn(g.Database, n.Spec)
		g.described[index] = n
	}
	return g.described[index], nil
}

// Load returns the plan. Its error names the target at fault, if there is one.
func (g *Group) Load(ctx context.Context) (_ *plan.Plan, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.plan != nil {
		return g.plan, nil
	}
	for i, spec := range g.specs {
		if _, err := g.describeLocked(ctx, i); err != nil {
			return nil, task.Blame(task.NameIn(g.Database, spec), err)
		}
	}
	g.plan, err = plan.New(ctx, g.DB, g.described, g.Setting)
	return g.plan, err
}

// Target is a tenant's rows in one table. It is an [task.Target].
type Target struct {
	group *Group
	index int
}

func (r *Target) String() string { return task.NameIn(r.group.Database, r.group.specs[r.index]) }

// Database returns the name that the config gives the target's database, or "" for the queue's.
func (r *Target) Database() string { return r.group.Database }

// Group returns the target's group.
func (r *Target) Group() *Group { return r.group }

// Policy says what becomes of the rows.
func (r *Target) Policy() task.Policy { return r.group.specs[r.index].Policy }

// Rank is the target's place in the order of work, children first. It is 0 before [Target.Accept].
func (r *Target) Rank() int {
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	if r.group.plan == nil {
		return 0
	}
	return r.group.plan.Nodes[r.index].Rank
}

// Accept refuses an id that the column would have to convert, and any id if the type cannot be run safely.
func (r *Target) Accept(ctx context.Context, tenant task.Tenant) error {
	p, err := r.group.Load(ctx)
	if err != nil || p.Nodes[r.index].HasParent() {
		return err
	}
	_, err = p.Nodes[r.index].Column.Values(tenant.Spellings())
	return err
}

// search is the look for one tenant's rows of a node.
type search struct {
	*plan.Selector
	plan *plan.Plan
	node *plan.Node
	// wide can read every table of the type. narrow has the setting only if the
	// node's own selection needs it, so that any policy that was not foreseen fails the read.
	wide, narrow engine.Session
}

// searches returns none if the node's columns cannot be compared with the id. With a
// setting for row security it returns one for each spelling, since the setting holds only one.
func (r *Target) searches(ctx context.Context, tenant task.Tenant) (all []search, fits bool, err error) {
	p, err := r.group.Load(ctx)
	if err != nil {
		return nil, false, err
	}
	n := p.Nodes[r.index]
	if n.Place.Column == "" {
		return nil, true, nil
	}
	lookups, encodable := make([]plan.Lookup, len(p.Nodes)), map[string]bool{}
	for i, other := range p.Nodes {
		if !other.HasParent() && other.Place.Column != "" {
			if lookups[i], err = plan.LookUp(ctx, r.group.DB, other.Column, tenant, encodable); err != nil {
				return nil, false, err
			}
		}
	}
	var spellings []string
	for _, root := range n.Roots() {
		spellings, fits = append(spellings, lookups[root.Index].Exact...), fits || lookups[root.Index].Fits
	}
	slices.Sort(spellings)
	if spellings = slices.Compact(spellings); len(spellings) > 0 && !n.Filtered() {
		// The last spelling of a GUID is the one in lower case.
		return []search{r.newSearch(p, lookups, spellings[len(spellings)-1])}, fits, nil
	}
	for _, spelling := range spellings {
		narrowed := slices.Clone(lookups)
		for _, root := range n.Roots() {
			narrowed[root.Index].Exact = slices.DeleteFunc(slices.Clone(lookups[root.Index].Exact), func(s string) bool { return s != spelling })
		}
		all = append(all, r.newSearch(p, narrowed, spelling))
	}
	return all, fits, nil
}

func (r *Target) newSearch(p *plan.Plan, lookups []plan.Lookup, id string) search {
	db := r.group.DB
	s := search{Selector: &plan.Selector{Dialect: db.Dialect, Lookups: lookups}, plan: p, node: p.Nodes[r.index], wide: engine.Session{DB: db}, narrow: engine.Session{DB: db}}
	if slices.ContainsFunc(p.Nodes, (*plan.Node).Filtered) {
		s.wide.Setting, s.wide.Value = r.group.Setting, id
	}
	if s.node.Filtered() {
		s.narrow = s.wide
	}
	return s
}

// Count counts the tenant's rows.
func (r *Target) Count(ctx context.Context, tenant task.Tenant) (tally task.Tally, err error) {
	searches, fits, err := r.searches(ctx, tenant)
	for _, s := range searches {
		var found int64
		if !s.node.Keeps() {
			if found, err = s.narrow.Count(ctx, s.node.Table.Quoted, s.Pending(s.node, plan.Downwards)); err != nil {
				return tally, err
			}
		}
		tally.Found += found
		if !s.node.Deletes() {
			tally.Anonymised += found
		}
		if err := s.countWhatStays(ctx, tenant, &tally); err != nil {
			return tally, err
		}
	}
	tally.CannotHold = !fits && err == nil && tally.Found == 0
	return tally, err
}

// Erase deletes or overwrites the tenant's rows, except those that another target's
// rows still depend on. If it finds none, it reports what stays.
func (r *Target) Erase(ctx context.Context, tenant task.Tenant, report func(task.Tally) error) error {
	searches, fits, err := r.searches(ctx, tenant)
	if err != nil {
		return err
	}
	stays, foundAny := task.Tally{CannotHold: !fits}, false
	for _, s := range searches {
		found, err := s.erase(ctx, r.group, tenant, report)
		if err != nil {
			return err
		}
		if foundAny = foundAny || found; foundAny {
			continue
		}
		if err := s.countWhatStays(ctx, tenant, &stays); err != nil {
			return err
		}
		if err := s.countHistory(ctx, &stays); err != nil {
			return err
		}
	}
	if foundAny || stays == (task.Tally{}) {
		return nil
	}
	return report(stays)
}

// countWhatStays counts the rows that are kept, and those whose id the collation takes for the tenant's.
func (s search) countWhatStays(ctx context.Context, tenant task.Tenant, tally *task.Tally) error {
	n := s.node
	if n.Keeps() {
		kept, err := s.narrow.Count(ctx, n.Table.Quoted, s.Selected(n, plan.Downwards))
		tally.Exempt += kept
		return err
	}
	if n.HasParent() || !n.Column.HoldsText() {
		return nil
	}
	exact := plan.Spelt(s.Dialect, n.Column, tenant.Spellings(), n.ByCollation)
	other := stmt.Both(plan.Spelt(s.Dialect, n.Column, s.Lookups[n.Index].Loose, true),
		func(row string) stmt.SQL { return stmt.Not(exact(row)) }, plan.Having(s.Dialect, n.Conditions), s.Unchanged(n))
	others, err := s.narrow.Count(ctx, n.Table.Quoted, other)
	// A policy shows a spelling only while the setting holds it.
	for _, spelling := range tenant.GUIDSpellings() {
		if n.Filtered() && others == 0 && err == nil {
			s.narrow.Value = spelling
			others, err = s.narrow.Count(ctx, n.Table.Quoted, other)
		}
	}
	if others > 0 && len(tenant.GUIDSpellings()) > 0 {
		// Django, for example, prints a GUID with dashes and stores it without. Deleting
		// such rows would be a guess, but the task must not complete while they exist.
		return schema.Fault(schema.OtherGUIDSpelling, "")
	}
	tally.OtherSpellings += others
	return err
}

// countHistory counts the old versions that the table keeps. A child's old row whose
// parent is gone may be any tenant's, so it counts for each.
func (s search) countHistory(ctx context.Context, tally *task.Tally) error {
	n := s.node
	if n.Table.History == "" || n.Keeps() {
		return nil
	}
	owned := s.Selected(n, plan.Upwards)
	if n.HasParent() {
		selected, hasParent := owned, s.WithParent(n, nil)
		owned = stmt.Both(plan.Having(s.Dialect, n.Conditions), func(row string) stmt.SQL {
			return stmt.AnyOf(selected(row), stmt.AllOf(stmt.New(n.Column.Of(row)+" IS NOT NULL"), stmt.Not(hasParent(row))))
		})
	}
	kept, err := s.narrow.Count(ctx, n.Table.History, stmt.Both(owned, s.Unchanged(n)))
	tally.SoftDeleted += kept
	return err
}

// ErrOtherTarget means that a target cannot be verified until another of its type is fixed.
var ErrOtherTarget = errors.New("another target of the type is wrong")

// Verify sends the target's query, and has the database check its statement. It changes nothing.
func (r *Target) Verify(ctx context.Context, ids task.IDKind) error {
	if _, err := r.group.describe(ctx, r.index); err != nil {
		return err
	}
	p, err := r.group.Load(ctx)
	if err != nil {
		if culprit := task.ErrorOf(err).Target; culprit != "" && culprit != r.String() {
			return ErrOtherTarget
		}
		return err
	}
	n := p.Nodes[r.index]
	if n.Place.Column == "" {
		return nil
	}
	lookups := make([]plan.Lookup, len(p.Nodes))
	for i, other := range p.Nodes {
		lookups[i] = plan.Sample(other.Column, ids)
	}
	s := r.newSearch(p, lookups, lookups[n.Roots()[0].Index].Exact[0])
	if _, err := s.narrow.Exists(ctx, n.Table.Quoted, s.Selected(n, plan.Downwards)); err != nil || n.Keeps() {
		return err
	}
	return s.Dialect.TryChange(ctx, s.wide, engine.Change{Table: n.Table, Set: n.NewValues, Where: stmt.Both(s.Pending(n, plan.Downwards), s.Free(n, n.Referrers)), Limit: 1})
}
