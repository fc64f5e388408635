package sqldb

import (
	"context"
	"errors"
	"slices"

	"sexton/shared/jobs/erase"
)

// eraseCycle works on nodes whose rows may refer to each other: a tree, or a cycle between tables.
// It first takes the rows that nothing refers to, round by round. Once a round gives less than
// a batch, the rest are long chains or true cycles of rows, and go as a [tangle].
func (w *work) eraseCycle(ctx context.Context, members []*node) error {
	// hardError is a failure of one member as a whole. The others go on without it.
	var hardError error
	members = slices.DeleteFunc(slices.Clone(members), (*node).keeps)
	for {
		changedBefore, failed := w.changed, []*node{}
		found := false
		for _, n := range members {
			pending, err := w.wide.exists(ctx, n.table.quoted, w.pending(n, downwards))
			if pending {
				found, err = true, w.sweep(ctx, n)
			}
			if w.stopped != nil || ctx.Err() != nil {
				return err
			}
			if err != nil {
				failed = append(failed, n)
				hardError = blame(n.name, err)
			}
		}
		members = slices.DeleteFunc(members, func(n *node) bool { return slices.Contains(failed, n) })
		if !found || len(w.refused) >= maxRefused {
			return hardError
		}
		if w.changed-changedBefore < int64(w.pace.batchSize()) {
			if err := w.untangle(ctx, members); err != nil && !errors.Is(err, errExhausted) {
				return err
			}
		}
		if w.changed == changedBefore {
			return hardError
		}
	}
}

// clearReferences overwrites with null what the rows of a node refer to within the cycle. It
// is the last resort for more rows than fit a batch, because it is not undone if they then stay.
func (w *work) clearReferences(ctx context.Context, n *node, members []*node) error {
	clearing := *n
	clearing.policy, clearing.referrers = erase.Policy{}, nil // it counts as neither deleted nor anonymised
	clearing.newValues = slices.DeleteFunc(w.clearable(n, members), func(v constant) bool {
		return slices.ContainsFunc(w.plan.nodes, func(other *node) bool {
			return other.table.id == n.table.id && hasColumn(other.selectsBy(), v.column)
		})
	})
	if len(clearing.newValues) == 0 {
		return nil
	}
	return w.sweep(ctx, &clearing)
}

// clearable lists the columns by which a node's rows refer to those of the members, and that
// can be null. It leaves out any that a foreign key refers to in turn, which could cascade.
func (w *work) clearable(n *node, members []*node) (nulls []constant) {
	var columns []column
	for _, member := range members {
		for _, ref := range member.referrers {
			for _, p := range ref.pairs {
				c := p.child
				referredTo := slices.ContainsFunc(w.plan.keysTo[n.table.id], func(key foreignKey) bool { return hasName(key.toColumns, c.name) })
				if ref.from == n && ref.key != nil && c.nullable && !c.generated && !referredTo && !hasColumn(columns, c) {
					columns, nulls = append(columns, c), append(nulls, constant{Value: Value{Null: true}, column: c})
				}
			}
		}
	}
	return nulls
}

// part is one node's share of rows that are deleted together.
type part struct {
	table *table
	rows  int
	byKey filter
	// free checks that a row is still selected, and that nothing outside the cycle holds it back.
	free filter
	// clear are the references that must be null before the rows can go one after another.
	clear []constant
}

// deleteInTurn is [rowDialect.deleteTogether] for an engine that needs a statement for each table. The
// rows are checked and locked first, since a cleared reference or a deleted parent takes them out of the
// selection. The hint follows the table, and the lock the query.
func deleteInTurn(ctx context.Context, tx *DB, parts []part, hint, lock string) (bool, error) {
	allHave := func(rows func(part) (filter, int)) (bool, error) {
		for _, p := range parts {
			only, expected := rows(p)
			query := only("r").within("SELECT COUNT(*) FROM "+p.table.quoted+" r"+hint+" WHERE ", lock)
			if count, err := tx.conn.Int(ctx, query.text, query.args...); err != nil || count != int64(expected) {
				return false, err
			}
		}
		return true, nil
	}
	if ok, err := allHave(func(p part) (filter, int) { return both(p.byKey, p.free), p.rows }); !ok {
		return false, err
	}
	var clears, deletes []change
	for _, p := range parts {
		if len(p.clear) > 0 {
			clears = append(clears, change{table: p.table, set: p.clear, where: p.byKey, limit: p.rows})
		}
		deletes = append(deletes, change{table: p.table, where: p.byKey, limit: p.rows})
	}
	for _, c := range slices.Concat(clears, deletes) {
		statement := tx.dialect.change(c)
		if _, err := tx.conn.Exec(ctx, statement.text, statement.args...); err != nil {
			return false, err
		}
	}
	// The statements' own counts leave out the rows that went by a cascade.
	return allHave(func(p part) (filter, int) { return p.byKey, 0 })
}
