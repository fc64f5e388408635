package sqldb

import (
	"context"
	"errors"
	"slices"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/internal/graph"
)

// tangle is the rows that are left of a cycle of nodes, and which of them refer to which.
type tangle struct {
	*work
	// members delete their rows. They are ordered so that a reference that cannot be cleared comes first.
	members []*node
	// outside holds each member's references from nodes that are no members.
	outside map[*node][]reference
	rows    []tangledRow
	index   map[rowID]int
	// referrers lists for each row the rows that refer to it.
	referrers [][]int
}

type tangledRow struct {
	node *node
	key  rowKey
	// stays is set if the row cannot go, or one that refers to it.
	stays bool
}

// errTooMany means that the rows do not fit in memory, or those of one cycle not in a batch.
var errTooMany = errors.New("too many rows refer to each other")

// untangle deletes the rows in an order in which none is referred to by a later one.
// The rows of a true cycle go in one transaction.
func (w *work) untangle(ctx context.Context, nodes []*node) error {
	t := tangle{work: w, outside: map[*node][]reference{}, index: map[rowID]int{}}
	for _, n := range nodes {
		waits, err := w.mustWait(ctx, n)
		if err != nil {
			return err
		}
		if n.deletes() && n.table.kind == plainTable && len(n.table.key) > 0 && !waits {
			t.members = append(t.members, n)
		}
	}
	t.sortMembers()
	err := t.read(ctx)
	if err == nil {
		err = t.deleteAll(ctx)
	}
	if !errors.Is(err, errTooMany) {
		return err
	}
	for _, n := range t.members {
		if err := w.clearReferences(ctx, n, t.members); err != nil {
			return err
		}
	}
	return nil
}

func (t *tangle) sortMembers() {
	before := make([][]int, len(t.members))
	for i, n := range t.members {
		for _, ref := range n.referrers {
			from := slices.Index(t.members, ref.from)
			if from < 0 {
				t.outside[n] = append(t.outside[n], ref)
			} else if ref.key != nil && !slices.ContainsFunc(ref.pairs, func(p pair) bool { return p.child.nullable }) {
				before[i] = append(before[i], from)
			}
		}
	}
	var sorted []*node
	for _, i := range slices.Concat(graph.Components(before)...) {
		sorted = append(sorted, t.members[i])
	}
	t.members = sorted
}

// read finds the rows that nothing outside holds back, and then the references to them.
func (t *tangle) read(ctx context.Context) error {
	for _, n := range t.members {
		keys, err := t.keysOf(ctx, n, t.free(n, t.outside[n]))
		if err != nil {
			return err
		}
		for _, key := range keys {
			id := idOf(n.table, key)
			if _, known := t.index[id]; !known {
				t.index[id] = len(t.rows)
				t.rows = append(t.rows, tangledRow{node: n, key: key, stays: t.refused[id]})
			}
		}
		if len(keys) > windowSize || len(t.rows) > windowSize {
			return errTooMany
		}
	}
	t.referrers = make([][]int, len(t.rows))
	for _, n := range t.members {
		for _, ref := range n.referrers {
			if slices.Contains(t.members, ref.from) && len(t.rows) > 0 {
				if err := t.readReferences(ctx, n, ref); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (t *tangle) readReferences(ctx context.Context, n *node, ref reference) error {
	from := ref.from.table
	pairs, err := t.wide.values(ctx, selectSome(t.dialect, t.readableKey(from, "child")+", "+t.readableKey(n.table, "r"),
		allOf(t.selected(ref.from, downwards)("child"), ref.joins("child", "r")).within(from.quoted+" child, "+n.table.quoted+" r WHERE ", ""),
		windowSize+1), slices.Concat(from.key, n.table.key))
	if len(pairs) > windowSize {
		return errTooMany
	}
	for _, p := range pairs {
		child, childIsFree := t.index[idOf(from, p[:len(from.key)])]
		parent, parentIsFree := t.index[idOf(n.table, p[len(from.key):])]
		if parentIsFree && childIsFree {
			t.referrers[parent] = append(t.referrers[parent], child)
		} else if parentIsFree {
			t.rows[parent].stays = true
		}
	}
	return err
}

// deleteAll goes through the knots in batches. A knot is one row, or the rows of one cycle.
func (t *tangle) deleteAll(ctx context.Context) error {
	mostRows := deleteBatchSize
	for _, n := range t.members {
		mostRows = min(mostRows, keysPerStatement(n.table))
	}
	var batch [][]int
	size := 0
	for _, knot := range graph.Components(t.referrers) {
		if size+len(knot) > min(mostRows, t.pace.batchSize()) {
			if err := t.halving(ctx, batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
		if t.stays(knot) {
			continue
		}
		if len(knot) > mostRows {
			return errTooMany
		}
		batch, size = append(batch, knot), size+len(knot)
	}
	return t.halving(ctx, batch)
}

// stays reports whether a knot must stay, and if so marks its rows.
func (t *tangle) stays(knot []int) bool {
	marked := func(row int) bool { return t.rows[row].stays }
	stays := slices.ContainsFunc(knot, func(row int) bool { return marked(row) || slices.ContainsFunc(t.referrers[row], marked) })
	for _, row := range knot {
		t.rows[row].stays = stays
	}
	return stays
}

// errIncomplete undoes a transaction in which not every row went.
var errIncomplete = &fault.Error{Cause: erase.Undeletable}

// halving deletes the knots, and if one of them is blocked, each half of them.
func (t *tangle) halving(ctx context.Context, batch [][]int) error {
	var knots [][]int
	for _, knot := range batch {
		if !t.stays(knot) {
			knots = append(knots, knot)
		}
	}
	if len(knots) == 0 {
		return nil
	}
	err := t.deleteRows(ctx, slices.Concat(knots...))
	switch {
	case !t.isBlocked(err) && (t.stopped != nil || !fault.Is(err, erase.Undeletable)):
		return err
	case len(knots) == 1:
		for _, row := range knots[0] {
			t.rows[row].stays = true
		}
		if errors.Is(err, errLocked) {
			return nil
		}
		first := t.rows[knots[0][0]]
		return t.refuse(ctx, first.node, first.key, err)
	}
	if err := t.halving(ctx, knots[:len(knots)/2]); err != nil {
		return err
	}
	return t.halving(ctx, knots[len(knots)/2:])
}

func (t *tangle) deleteRows(ctx context.Context, rows []int) error {
	keys := map[*node][]rowKey{}
	for _, row := range rows {
		keys[t.rows[row].node] = append(keys[t.rows[row].node], t.rows[row].key)
	}
	alone := len(rows) == 1 && !slices.Contains(t.referrers[rows[0]], rows[0])
	var parts []part
	for _, n := range t.members {
		if len(keys[n]) == 0 {
			continue
		}
		p := part{table: n.table, rows: len(keys[n]), byKey: withKeys(t.dialect, n.table, keys[n]), free: both(t.selected(n, upwards), t.free(n, t.outside[n]), t.guardFilters[n.index])}
		if !alone {
			p.clear = t.clearable(n, t.members)
		}
		parts = append(parts, p)
	}
	err := t.impatiently(ctx, t.rows[rows[0]].node, func(s session) error {
		return s.transaction(ctx, func(ctx context.Context, tx *DB) error {
			complete, err := t.dialect.deleteTogether(ctx, tx, parts)
			if err == nil && !complete {
				return errIncomplete
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	t.pace.pay(ctx, int64(len(rows)))
	for _, n := range t.members {
		if len(keys[n]) > 0 {
			err = t.sendChanged(n, int64(len(keys[n]))) // every part is counted, even after a stop
		}
	}
	return err
}
