package sqldb

import (
	"context"
	"errors"
	"slices"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
)

// Rows is a tenant's rows in one table. It is an [erase.Target].
type Rows struct {
	group *group
	index int
	// guard is set by [DB.Rows].
	guard *Guard
}

// Rows returns the rows at a place, as a target that knows of no other, and as an [erase.Guard].
// It reads the catalog at its first use and keeps the answer, so make a new one for each run.
func (db *DB) Rows(place Place) *Rows {
	specs := []Spec{{place: place, policy: erase.Policy{Action: erase.Delete}}}
	rows := db.Targets(specs, Options{})[0]
	rows.guard = db.Guards(specs, "")[0]
	return rows
}

// Exists is [Guard.Exists], for the result of [DB.Rows].
func (r *Rows) Exists(ctx context.Context, tenant erase.Tenant) (bool, error) {
	if r.guard == nil {
		return false, errors.New("a target of a type is no guard")
	}
	return r.guard.Exists(ctx, tenant)
}

func (r *Rows) String() string { return nameIn(r.group.Database, r.group.specs[r.index]) }

// Database returns the name that the config gives the target's database, or "" for the queue's.
func (r *Rows) Database() string { return r.group.Database }

// Policy says what becomes of the rows.
func (r *Rows) Policy() erase.Policy { return r.group.specs[r.index].policy }

// Rank is the target's place in the order of work, children first. It is 0 before [Rows.Accept].
func (r *Rows) Rank() int {
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	if r.group.plan == nil {
		return 0
	}
	return r.group.plan.nodes[r.index].rank
}

// Accept refuses an id that the column would have to convert, and any id if the type cannot be run safely.
func (r *Rows) Accept(ctx context.Context, tenant erase.Tenant) error {
	p, err := r.group.load(ctx)
	if err != nil || p.nodes[r.index].hasParent() {
		return err
	}
	_, err = p.nodes[r.index].column.values(tenant.Spellings())
	return err
}

// search is the look for one tenant's rows of a node.
type search struct {
	*selector
	plan *plan
	node *node
	// wide can read every table of the type. narrow has the setting only if the
	// node's own selection needs it, so that any policy that was not foreseen fails the read.
	wide, narrow session
}

// searches returns none if the node's columns cannot be compared with the id. With a
// setting for row security it returns one for each spelling, since the setting holds only one.
func (r *Rows) searches(ctx context.Context, tenant erase.Tenant) (all []search, fits bool, err error) {
	p, err := r.group.load(ctx)
	if err != nil {
		return nil, false, err
	}
	n := p.nodes[r.index]
	if n.place.column == "" {
		return nil, true, nil
	}
	lookups, encodable := make([]lookup, len(p.nodes)), map[string]bool{}
	for i, other := range p.nodes {
		if !other.hasParent() && other.place.column != "" {
			if lookups[i], err = r.group.db.lookUp(ctx, other.column, tenant, encodable); err != nil {
				return nil, false, err
			}
		}
	}
	var spellings []string
	for _, root := range n.roots() {
		spellings, fits = append(spellings, lookups[root.index].exact...), fits || lookups[root.index].fits
	}
	slices.Sort(spellings)
	if spellings = slices.Compact(spellings); len(spellings) > 0 && !n.filtered() {
		// The last spelling of a GUID is the one in lower case.
		return []search{r.newSearch(p, lookups, spellings[len(spellings)-1])}, fits, nil
	}
	for _, spelling := range spellings {
		narrowed := slices.Clone(lookups)
		for _, root := range n.roots() {
			narrowed[root.index].exact = slices.DeleteFunc(slices.Clone(lookups[root.index].exact), func(s string) bool { return s != spelling })
		}
		all = append(all, r.newSearch(p, narrowed, spelling))
	}
	return all, fits, nil
}

func (r *Rows) newSearch(p *plan, lookups []lookup, id string) search {
	db := r.group.db
	s := search{selector: &selector{dialect: db.dialect, lookups: lookups}, plan: p, node: p.nodes[r.index], wide: session{db: db}, narrow: session{db: db}}
	if slices.ContainsFunc(p.nodes, (*node).filtered) {
		s.wide.setting, s.wide.value = r.group.Setting, id
	}
	if s.node.filtered() {
		s.narrow = s.wide
	}
	return s
}

// Count counts the tenant's rows.
func (r *Rows) Count(ctx context.Context, tenant erase.Tenant) (tally erase.Tally, err error) {
	searches, fits, err := r.searches(ctx, tenant)
	for _, s := range searches {
		var found int64
		if !s.node.keeps() {
			if found, err = s.narrow.count(ctx, s.node.table.quoted, s.pending(s.node, downwards)); err != nil {
				return tally, err
			}
		}
		tally.Found += found
		if !s.node.deletes() {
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
func (r *Rows) Erase(ctx context.Context, tenant erase.Tenant, report func(erase.Tally) error) error {
	searches, fits, err := r.searches(ctx, tenant)
	if err != nil {
		return err
	}
	stays, foundAny := erase.Tally{CannotHold: !fits}, false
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
	if foundAny || stays == (erase.Tally{}) {
		return nil
	}
	return report(stays)
}

// countWhatStays counts the rows that are kept, and those whose id the collation takes for the tenant's.
func (s search) countWhatStays(ctx context.Context, tenant erase.Tenant, tally *erase.Tally) error {
	n := s.node
	if n.keeps() {
		kept, err := s.narrow.count(ctx, n.table.quoted, s.selected(n, downwards))
		tally.Exempt += kept
		return err
	}
	if n.hasParent() || !n.column.holdsText() {
		return nil
	}
	exact := spelt(s.dialect, n.column, tenant.Spellings(), n.byCollation)
	other := both(spelt(s.dialect, n.column, s.lookups[n.index].loose, true),
		func(row string) condition { return not(exact(row)) }, having(s.dialect, n.conditions), s.unchanged(n))
	others, err := s.narrow.count(ctx, n.table.quoted, other)
	// A policy shows a notation only while the setting holds it.
	for _, notation := range tenant.Notations() {
		if n.filtered() && others == 0 && err == nil {
			s.narrow.value = notation
			others, err = s.narrow.count(ctx, n.table.quoted, other)
		}
	}
	if others > 0 && len(tenant.Notations()) > 0 {
		// Django, for example, prints a GUID with dashes and stores it without. Deleting
		// such rows would be a guess, but the task must not complete while they exist.
		return databaseFault(OtherNotation, "")
	}
	tally.OtherSpellings += others
	return err
}

// countHistory counts the old versions that the table keeps. A child's old row whose
// parent is gone may be any tenant's, so it counts for each.
func (s search) countHistory(ctx context.Context, tally *erase.Tally) error {
	n := s.node
	if n.table.history == "" || n.keeps() {
		return nil
	}
	owned := s.selected(n, upwards)
	if n.hasParent() {
		selected, hasParent := owned, s.withParent(n, nil)
		owned = both(having(s.dialect, n.conditions), func(row string) condition {
			return anyOf(selected(row), allOf(where(n.column.of(row)+" IS NOT NULL"), not(hasParent(row))))
		})
	}
	kept, err := s.narrow.count(ctx, n.table.history, both(owned, s.unchanged(n)))
	tally.SoftDeleted += kept
	return err
}

// ErrOtherTarget means that a target cannot be verified until another of its type is fixed.
var ErrOtherTarget = errors.New("another target of the type is wrong")

// Verify sends the target's query, and has the database check its statement. It changes nothing.
func (r *Rows) Verify(ctx context.Context, ids erase.IDKind) error {
	if _, err := r.group.describe(ctx, r.index); err != nil {
		return err
	}
	p, err := r.group.load(ctx)
	if err != nil {
		if culprit := fault.Of(err).Target; culprit != "" && culprit != r.String() {
			return ErrOtherTarget
		}
		return err
	}
	n := p.nodes[r.index]
	if n.place.column == "" {
		return nil
	}
	lookups := make([]lookup, len(p.nodes))
	for i, other := range p.nodes {
		lookups[i] = other.column.sample(ids)
	}
	s := r.newSearch(p, lookups, lookups[n.roots()[0].index].exact[0])
	if _, err := s.narrow.exists(ctx, n.table.quoted, s.selected(n, downwards)); err != nil || n.keeps() {
		return err
	}
	return s.dialect.tryChange(ctx, s.wide, change{table: n.table, set: n.newValues, where: both(s.pending(n, downwards), s.free(n, n.referrers)), limit: 1})
}
