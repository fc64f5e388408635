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

// Guard looks for a tenant that still exists. It is an [task.Guard].
type Guard struct {
	group *Group
	spec  plan.Spec

	mu        sync.Mutex
	described *plan.Node
}

func (g *Guard) String() string { return task.NameIn(g.group.Database, g.spec) }

// Database returns the name that the config gives the guard's database, or "" for the queue's.
func (g *Guard) Database() string { return g.group.Database }

// Describe reads the guard's table, unless that was done before.
func (g *Guard) Describe(ctx context.Context) (_ *plan.Node, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.described == nil {
		// A guard only reads, and no setting may decide what it sees.
		spec := g.spec
		spec.Policy.Action = task.Keep
		described, err := plan.Describe(ctx, g.group.DB, spec, "")
		if err != nil {
			return nil, err
		}
		g.described = described
	}
	return g.described, nil
}

func (g *Guard) lookUp(ctx context.Context, tenant task.Tenant) (*plan.Node, plan.Lookup, error) {
	n, err := g.Describe(ctx)
	if err != nil {
		return nil, plan.Lookup{}, err
	}
	found, err := plan.LookUp(ctx, g.group.DB, n.Column, tenant, map[string]bool{})
	if n.Column.Kind == schema.LooseIntegerKind {
		isNumber, isGUID := slices.ContainsFunc(found.Exact, schema.IsWholeNumber), len(tenant.GUIDSpellings()) > 0
		found.Fits = found.Fits && (isNumber || n.Column.Intended != schema.IntegerKind) && (isGUID || n.Column.Intended != schema.GUIDKind)
	}
	return n, found, err
}

// Exists reports whether a row holds any spelling of the id. It refuses an
// id that no guard of the table can hold, since the table then says nothing about it.
func (g *Guard) Exists(ctx context.Context, tenant task.Tenant) (bool, error) {
	n, own, fits, err := g.tenantRows(ctx, tenant)
	if err != nil {
		return false, err
	}
	if exists, err := g.has(ctx, n, own, plan.Having(g.group.DB.Dialect, n.Conditions)); exists || err != nil {
		return exists, err
	}
	if !fits {
		if err := g.checkTableCanHold(ctx, n.Table, tenant); err != nil {
			return false, err
		}
	}
	if err := g.checkShowsRows(ctx, n); err != nil || len(n.Conditions) == 0 {
		return false, err
	}
	// The where decides only for a tenant that has a row.
	if listed, err := g.has(ctx, n, own); !listed || err != nil {
		return false, err
	}
	return false, g.checkWhere(ctx, n)
}

func (g *Guard) has(ctx context.Context, n *plan.Node, filters ...stmt.Filter) (bool, error) {
	// A value such as a date needs the transaction, which fixes how it is read.
	needsFormats := slices.ContainsFunc(n.Conditions, func(v schema.Constant) bool { return !v.Null && v.Column.Kind == schema.UnsupportedKind })
	if n.Table.Kind == schema.PlainTable && !needsFormats {
		return g.group.DB.Dialect.ExistsInTable(ctx, g.group.DB, n.Table, stmt.Both(filters...))
	}
	return engine.Session{DB: g.group.DB}.Exists(ctx, n.Table.Quoted, stmt.Both(filters...))
}

func (g *Guard) checkTableCanHold(ctx context.Context, t *schema.Table, tenant task.Tenant) error {
	for _, other := range g.group.Guards {
		if n, found, err := other.lookUp(ctx, tenant); err != nil || n.Table.ID == t.ID && found.Fits {
			return err
		}
	}
	return task.RefuseTenant(task.UnguardedID)
}

// ErrOpaqueView is a warning: the guard works, but is a view whose definition cannot be checked.
var ErrOpaqueView = errors.New("the view's definition cannot be read")

// Verify sends the guard's query, and fails if it could miss a tenant, or if its table
// can hold no id of the kind that the type declares.
func (g *Guard) Verify(ctx context.Context, ids task.IDKind) error {
	n, err := g.Describe(ctx)
	if err != nil {
		return err
	}
	if _, err := g.has(ctx, n, plan.Spelt(g.group.DB.Dialect, n.Column, plan.Sample(n.Column, ids).Loose, true), plan.Having(g.group.DB.Dialect, n.Conditions)); err != nil {
		return err
	}
	if err := g.checkIsSound(ctx, n); err != nil {
		return err
	}
	if ids != "" {
		tenant, err := task.ParseTenant(plan.Sample(schema.Column{}, ids).Exact[0])
		if err != nil {
			return err
		}
		if err := g.checkTableCanHold(ctx, n.Table, tenant); err != nil {
			return err
		}
	}
	if n.Table.Opaque {
		return ErrOpaqueView
	}
	return nil
}

// guardFilters returns, by a node's index, a filter that spares the row of a tenant that is live again.
// A restore can commit while a statement waits for that row. If the row went, every guard would pass from then on.
func guardFilters(ctx context.Context, p *plan.Plan, guards []*Guard, tenant task.Tenant) (map[int]stmt.Filter, error) {
	filters := map[int]stmt.Filter{}
	for _, g := range guards {
		guarded, own, _, err := g.tenantRows(ctx, tenant)
		if err != nil {
			return nil, task.Blame(g.String(), err)
		}
		holds := stmt.Both(own, plan.Having(g.group.DB.Dialect, guarded.Conditions))
		for _, n := range p.Nodes {
			switch {
			case n.Table.ID == guarded.Table.ID:
				filters[n.Index] = stmt.Both(filters[n.Index], func(row string) stmt.SQL { return holds(row).Within("CASE WHEN ", " THEN 1 ELSE 0 END = 0") })
			case n.Table.SharesRowsWith(guarded.Table) && len(n.Table.Key) > 0:
				filters[n.Index] = stmt.Both(filters[n.Index], func(string) stmt.SQL { return stmt.Not(schema.Existing(guarded.Table, "guard", holds("guard"))) })
			}
		}
	}
	return filters, nil
}

// tenantRows finds the tenant's rows in the guard's table, whether or not they meet its where.
// Fits is false if the column cannot hold the id.
func (g *Guard) tenantRows(ctx context.Context, tenant task.Tenant) (n *plan.Node, rows stmt.Filter, fits bool, err error) {
	n, found, err := g.lookUp(ctx, tenant)
	if err != nil {
		return nil, nil, false, err
	}
	rows, err = g.widen(ctx, n, tenant, plan.Spelt(g.group.DB.Dialect, n.Column, found.Loose, true))
	return n, rows, found.Fits, err
}

// widen adds to a filter the rows whose id a target with match: collation takes for the tenant's.
func (g *Guard) widen(ctx context.Context, n *plan.Node, tenant task.Tenant, own stmt.Filter) (stmt.Filter, error) {
	ways := []stmt.Filter{own}
	for _, r := range g.group.lenient {
		target, err := r.group.describe(ctx, r.index)
		if err != nil {
			return nil, task.Blame(r.String(), err)
		}
		comparisons, err := g.comparisonsLike(n, r.group.DB, target)
		if err != nil {
			return nil, err
		}
		found, err := plan.LookUp(ctx, r.group.DB, target.Column, tenant, map[string]bool{})
		if err != nil {
			return nil, err
		}
		for _, c := range comparisons {
			for _, spelling := range found.Exact {
				ways = append(ways, func(row string) stmt.SQL {
					return stmt.New(stmt.Fill(c.Child, n.Column.Of(row))+" "+c.Operator+" ?", spelling)
				})
			}
		}
	}
	return func(row string) stmt.SQL {
		conditions := make([]stmt.SQL, len(ways))
		for i, way := range ways {
			conditions[i] = way(row)
		}
		return stmt.AnyOf(conditions...)
	}, nil
}

// comparisonsLike returns what makes the guard's column compare ids as the target's does.
func (g *Guard) comparisonsLike(n *plan.Node, db *engine.DB, target *plan.Node) ([]engine.Comparison, error) {
	guarded, lenient := n.Column, target.Column
	sameEngine, anyCollation := db.Engine == g.group.DB.Engine, g.group.DB.Dialect.Traits().AnyCollation
	switch {
	case !guarded.HoldsText() || !lenient.HoldsText():
		return nil, nil
	case sameEngine && anyCollation != nil:
		return anyCollation, nil
	case db == g.group.DB:
		return g.group.DB.Dialect.Comparisons(guarded, lenient), nil
	case sameEngine && guarded.Collation == lenient.Collation && guarded.Operator == lenient.Operator:
		return nil, nil
	default:
		return nil, schema.Fault(schema.UnsafeGuard, "Collation")
	}
}

// checkIsSound makes those checks of [Guard.Exists] that need no tenant.
func (g *Guard) checkIsSound(ctx context.Context, n *plan.Node) error {
	for _, r := range g.group.lenient {
		// A target's own faults are reported with that target.
		if target, err := r.group.describe(ctx, r.index); err == nil {
			if _, err := g.comparisonsLike(n, r.group.DB, target); err != nil {
				return err
			}
		}
	}
	if err := g.checkShowsRows(ctx, n); err != nil || len(n.Conditions) == 0 {
		return err
	}
	if hasRows, err := g.has(ctx, n); !hasRows || err != nil {
		return err
	}
	return g.checkWhere(ctx, n)
}

// checkShowsRows refuses a view that cannot be inspected and shows nothing, as one that goes by the session would.
func (g *Guard) checkShowsRows(ctx context.Context, n *plan.Node) error {
	if !n.Table.Opaque {
		return nil
	}
	if hasRows, err := g.has(ctx, n); hasRows || err != nil {
		return err
	}
	return schema.Fault(schema.UnsafeGuard, "OpaqueView")
}

// checkWhere refuses a where that no row of a table with rows meets, since it may be mistyped. The
// exception is a table of one tenant that fails only a null or a truth value, which have no other spelling.
func (g *Guard) checkWhere(ctx context.Context, n *plan.Node) error {
	d := g.group.DB.Dialect
	if met, err := g.has(ctx, n, plan.Having(d, n.Conditions)); met || err != nil {
		return err
	}
	doubtful := slices.DeleteFunc(slices.Clone(n.Conditions), func(v schema.Constant) bool {
		return v.Null && v.Column.Nullable || v.Bool && v.Column.Kind != schema.TextKind
	})
	met, err := g.has(ctx, n, plan.Having(d, doubtful))
	if err != nil {
		return err
	}
	if met {
		tenants, err := engine.Session{DB: g.group.DB}.Number(ctx, stmt.New("SELECT COUNT(DISTINCT "+n.Column.Of("r")+") FROM "+n.Table.Quoted+" r"))
		if tenants <= 1 || err != nil {
			return err
		}
	}
	return schema.Fault(schema.UnsafeGuard, "WhereMatchesNothing")
}
