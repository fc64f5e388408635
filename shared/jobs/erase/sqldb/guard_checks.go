package sqldb

import (
	"context"
	"reflect"
	"slices"

	"sexton/shared/jobs/erase"
)

// Cover makes the guard look as widely as the type's targets delete, and keeps them from its own rows.
// Call it before the guard's first use.
func (g *Guard) Cover(targets []*Rows) {
	g.lenient = slices.DeleteFunc(slices.Clone(targets), func(r *Rows) bool { return !r.group.specs[r.index].byCollation })
	for _, r := range targets {
		if r.group.db == g.db && !slices.Contains(r.group.guards, g) {
			r.group.guards = append(r.group.guards, g)
		}
	}
}

// guardFilters returns, by a node's index, a filter that spares the row of a tenant that is live again.
// A restore can commit while a statement waits for that row. If the row went, every guard would pass from then on.
func (p *plan) guardFilters(ctx context.Context, guards []*Guard, tenant erase.Tenant) (map[int]filter, error) {
	filters := map[int]filter{}
	for _, g := range guards {
		guarded, own, _, err := g.tenantRows(ctx, tenant)
		if err != nil {
			return nil, blame(g.name, err)
		}
		holds := both(own, having(g.db.dialect, guarded.conditions))
		for _, n := range p.nodes {
			switch {
			case n.table.id == guarded.table.id:
				filters[n.index] = both(filters[n.index], func(row string) condition { return holds(row).within("CASE WHEN ", " THEN 1 ELSE 0 END = 0") })
			case n.table.sharesRowsWith(guarded.table) && len(n.table.key) > 0:
				filters[n.index] = both(filters[n.index], func(string) condition { return not(existing(guarded.table, "guard", holds("guard"))) })
			}
		}
	}
	return filters, nil
}

// tenantRows finds the tenant's rows in the guard's table, whether or not they meet its where.
// Fits is false if the column cannot hold the id.
func (g *Guard) tenantRows(ctx context.Context, tenant erase.Tenant) (n *node, rows filter, fits bool, err error) {
	n, found, err := g.lookUp(ctx, tenant)
	if err != nil {
		return nil, nil, false, err
	}
	rows, err = g.widen(ctx, n, tenant, spelt(g.db.dialect, n.column, found.loose, true))
	return n, rows, found.fits, err
}

// widen adds to a filter the rows whose id a target with match: collation takes for the tenant's.
func (g *Guard) widen(ctx context.Context, n *node, tenant erase.Tenant, own filter) (filter, error) {
	ways := []filter{own}
	for _, r := range g.lenient {
		target, err := r.group.describe(ctx, r.index)
		if err != nil {
			return nil, blame(r.String(), err)
		}
		comparisons, err := g.comparisonsLike(n, r.group.db, target)
		if err != nil {
			return nil, err
		}
		found, err := r.group.db.lookUp(ctx, target.column, tenant, map[string]bool{})
		if err != nil {
			return nil, err
		}
		for _, c := range comparisons {
			for _, spelling := range found.exact {
				ways = append(ways, func(row string) condition {
					return where(fill(c.child, n.column.of(row))+" "+c.operator+" ?", spelling)
				})
			}
		}
	}
	return func(row string) condition {
		conditions := make([]condition, len(ways))
		for i, way := range ways {
			conditions[i] = way(row)
		}
		return anyOf(conditions...)
	}, nil
}

// comparisonsLike returns what makes the guard's column compare ids as the target's does.
func (g *Guard) comparisonsLike(n *node, db *DB, target *node) ([]comparison, error) {
	guarded, lenient := n.column, target.column
	sameEngine := reflect.TypeOf(db.dialect) == reflect.TypeOf(g.db.dialect)
	_, isSQLite := g.db.dialect.(sqLite)
	switch {
	case !guarded.holdsText() || !lenient.holdsText():
		return nil, nil
	case sameEngine && isSQLite:
		// Its catalog tells no column's collation, so this covers both that ignore anything.
		return []comparison{{child: "RTRIM(%s) COLLATE NOCASE", operator: "="}}, nil
	case db == g.db:
		return g.db.dialect.comparisons(guarded, lenient), nil
	case sameEngine && guarded.collation == lenient.collation && guarded.operator == lenient.operator:
		return nil, nil
	default:
		return nil, databaseFault(UnsafeGuard, "Collation")
	}
}

// checkIsSound makes those checks of [Guard.Exists] that need no tenant.
func (g *Guard) checkIsSound(ctx context.Context, n *node) error {
	for _, r := range g.lenient {
		// A target's own faults are reported with that target.
		if target, err := r.group.describe(ctx, r.index); err == nil {
			if _, err := g.comparisonsLike(n, r.group.db, target); err != nil {
				return err
			}
		}
	}
	if err := g.checkShowsRows(ctx, n); err != nil || len(n.conditions) == 0 {
		return err
	}
	if hasRows, err := g.has(ctx, n); !hasRows || err != nil {
		return err
	}
	return g.checkWhere(ctx, n)
}

// checkShowsRows refuses a view that cannot be inspected and shows nothing, as one that goes by the session would.
func (g *Guard) checkShowsRows(ctx context.Context, n *node) error {
	if !n.table.opaque {
		return nil
	}
	if hasRows, err := g.has(ctx, n); hasRows || err != nil {
		return err
	}
	return databaseFault(UnsafeGuard, "OpaqueView")
}

// checkWhere refuses a where that no row of a table with rows meets, since it may be mistyped. The
// exception is a table of one tenant that fails only a null or a truth value, which have no other spelling.
func (g *Guard) checkWhere(ctx context.Context, n *node) error {
	d := g.db.dialect
	if met, err := g.has(ctx, n, having(d, n.conditions)); met || err != nil {
		return err
	}
	doubtful := slices.DeleteFunc(slices.Clone(n.conditions), func(v constant) bool {
		return v.Null && v.column.nullable || v.Bool && v.column.kind != textKind
	})
	met, err := g.has(ctx, n, having(d, doubtful))
	if err != nil {
		return err
	}
	if met {
		tenants, err := session{db: g.db}.number(ctx, where("SELECT COUNT(DISTINCT "+n.column.of("r")+") FROM "+n.table.quoted+" r"))
		if tenants <= 1 || err != nil {
			return err
		}
	}
	return databaseFault(UnsafeGuard, "WhereMatchesNothing")
}
