package sqldb

import (
	"context"
	"errors"
	"slices"
	"sync"

	"sexton/shared/jobs/erase"
)

// Guard looks for a tenant that still exists. It is an [erase.Guard].
type Guard struct {
	database string
	db       *DB
	spec     Spec
	name     string
	// all are the type's guards in this database.
	all []*Guard
	// lenient are the type's targets that match by collation.
	lenient []*Rows

	mu        sync.Mutex
	described *node
}

// Guards returns a guard for each spec of one type. The database's name is added to theirs.
// They read the catalog at their first use and keep the answer, so make new ones for each run.
func (db *DB) Guards(specs []Spec, database string) []*Guard {
	guards := make([]*Guard, len(specs))
	for i, spec := range specs {
		guards[i] = &Guard{database: database, db: db, spec: spec, name: nameIn(database, spec), all: guards}
	}
	return guards
}

func (g *Guard) String() string { return g.name }

// Database returns the name that the config gives the guard's database, or "" for the queue's.
func (g *Guard) Database() string { return g.database }

func (g *Guard) describe(ctx context.Context) (_ *node, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.described == nil {
		// A guard only reads, and no setting may decide what it sees.
		spec := g.spec
		spec.policy.Action = erase.Keep
		described, err := g.db.describeNode(ctx, spec, "")
		if err != nil {
			return nil, err
		}
		g.described = described
	}
	return g.described, nil
}

func (g *Guard) lookUp(ctx context.Context, tenant erase.Tenant) (*node, lookup, error) {
	n, err := g.describe(ctx)
	if err != nil {
		return nil, lookup{}, err
	}
	found, err := g.db.lookUp(ctx, n.column, tenant, map[string]bool{})
	if n.column.kind == looseIntegerKind {
		isNumber, isGUID := slices.ContainsFunc(found.exact, isWholeNumber), len(tenant.Notations()) > 0
		found.fits = found.fits && (isNumber || !n.column.declaredAs(sqliteNumbers...)) && (isGUID || !n.column.declaredAs(sqliteGUIDs...))
	}
	return n, found, err
}

// Exists reports whether a row holds any spelling or notation of the id. It refuses an
// id that no guard of the table can hold, since the table then says nothing about it.
func (g *Guard) Exists(ctx context.Context, tenant erase.Tenant) (bool, error) {
	n, own, fits, err := g.tenantRows(ctx, tenant)
	if err != nil {
		return false, err
	}
	if exists, err := g.has(ctx, n, own, having(g.db.dialect, n.conditions)); exists || err != nil {
		return exists, err
	}
	if !fits {
		if err := g.checkTableCanHold(ctx, n.table, tenant); err != nil {
			return false, err
		}
	}
	if err := g.checkShowsRows(ctx, n); err != nil || len(n.conditions) == 0 {
		return false, err
	}
	// The where decides only for a tenant that has a row.
	if listed, err := g.has(ctx, n, own); !listed || err != nil {
		return false, err
	}
	return false, g.checkWhere(ctx, n)
}

func (g *Guard) has(ctx context.Context, n *node, filters ...filter) (bool, error) {
	// A value such as a date needs the transaction, which fixes how it is read.
	needsFormats := slices.ContainsFunc(n.conditions, func(v constant) bool { return !v.Null && v.column.kind == unsupportedKind })
	if p, ok := g.db.dialect.(postgres); ok && n.table.kind == plainTable && !needsFormats {
		return p.existsUnhidden(ctx, g.db, n.table, both(filters...))
	}
	return session{db: g.db}.exists(ctx, n.table.quoted, both(filters...))
}

func (g *Guard) checkTableCanHold(ctx context.Context, t *table, tenant erase.Tenant) error {
	for _, other := range g.all {
		if n, found, err := other.lookUp(ctx, tenant); err != nil || n.table.id == t.id && found.fits {
			return err
		}
	}
	return erase.RefuseTenant(erase.UnguardedID)
}

// ErrOpaqueView is a warning: the guard works, but is a view whose definition cannot be checked.
var ErrOpaqueView = errors.New("the view's definition cannot be read")

// Verify sends the guard's query, and fails if it could miss a tenant, or if its table
// can hold no id of the kind that the type declares.
func (g *Guard) Verify(ctx context.Context, ids erase.IDKind) error {
	n, err := g.describe(ctx)
	if err != nil {
		return err
	}
	if _, err := g.has(ctx, n, spelt(g.db.dialect, n.column, n.column.sample(ids).loose, true), having(g.db.dialect, n.conditions)); err != nil {
		return err
	}
	if err := g.checkIsSound(ctx, n); err != nil {
		return err
	}
	if ids != "" {
		tenant, err := erase.ParseTenant(column{}.sample(ids).exact[0])
		if err != nil {
			return err
		}
		if err := g.checkTableCanHold(ctx, n.table, tenant); err != nil {
			return err
		}
	}
	if n.table.opaque {
		return ErrOpaqueView
	}
	return nil
}
