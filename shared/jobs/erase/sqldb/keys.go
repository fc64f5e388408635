package sqldb

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
)

// byParents works through the children of a few parents at a time. A statement for the
// whole tenant would pass all emptied parents again before it found the next rows.
func (w *work) byParents(ctx context.Context, n *node, free filter) error {
	ready := both(having(w.dialect, n.conditions), w.unchanged(n), free)
	for _, c := range n.comparisons {
		for more := true; more; {
			hasChild := existing(n.table, "child", allOf(n.toParent().joins("child", "r"), ready("child")))
			found := selectSome(w.dialect, fill(c.parent, n.parentKey.of("r"))+" AS parent",
				allOf(w.parentRows(n, downwards)("r"), hasChild).within(n.parents[0].table.quoted+" r WHERE ", ""), windowSize)
			// In the order of their keys, parents tend to have children that lie close together.
			parents, err := w.wide.values(ctx, found.within("SELECT "+w.dialect.readable("parent")+" FROM (", ") found ORDER BY found.parent"), []column{n.parentKey})
			if err != nil {
				return err
			}
			changedBefore := w.changed
			if err := w.childrenOf(ctx, n, c, slices.Concat(parents...), ready); err != nil {
				return err
			}
			more = len(parents) == windowSize && w.changed > changedBefore
		}
	}
	return nil
}

// childrenOf gives each statement as many parents as should nearly fill a batch, to judge by the last one.
func (w *work) childrenOf(ctx context.Context, n *node, c comparison, parents []any, ready filter) error {
	const mostParents = 900
	for size := 100; len(parents) > 0; {
		some := parents[:min(size, len(parents))]
		only := both(w.under(n, c, some), ready)
		if _, scansTable := w.dialect.(mySQL); scansTable && len(n.table.key) == 0 {
			only = both(func(row string) condition { return inList(fill(c.child, n.column.of(row)), some) }, only)
		}
		changedBefore := w.changed
		if err := w.inBatches(ctx, n, only); err != nil {
			return err
		}
		size = min(max(len(some)*(w.pace.batchSizeOf(n)*95/100)/max(int(w.changed-changedBefore), 1), 1), mostParents)
		parents = parents[len(some):]
	}
	return nil
}

// byKeys names each row that is left, so that one that cannot go keeps no other.
func (w *work) byKeys(ctx context.Context, n *node, free filter) error {
	keys, err := w.keysOf(ctx, n, free)
	// last is the end of the last window that was read in order.
	var last rowKey
	for err == nil {
		changedBefore, more := w.changed, len(keys) > windowSize
		err = w.changeUnblocked(ctx, n, free, slices.DeleteFunc(keys, func(key rowKey) bool { return w.refused[idOf(n.table, key)] }))
		if err != nil || !more || w.changed == changedBefore {
			break
		}
		if len(n.table.key) != 1 {
			keys, err = w.keysOf(ctx, n, free)
		} else if keys, err = w.keysAfter(ctx, n, free, last); len(keys) > 0 {
			last = keys[len(keys)-1]
		}
	}
	return err
}

// changeUnblocked changes all of the rows that it can. Singling out a blocked row is slow, and a pass
// may do only so much of it, so whole batches go first, and then small ones.
func (w *work) changeUnblocked(ctx context.Context, n *node, free filter, keys []rowKey) error {
	whole := min(keysPerStatement(n.table), w.pace.batchSize())
	small := min(whole, 32)
	// Each try at a locked row costs a wait, so small batches are not tried twice then.
	for _, size := range slices.Compact([]int{whole, small}) {
		if len(keys) <= small || size == small && w.lockWaits > 0 {
			break
		}
		var blocked []rowKey
		for batch := range slices.Chunk(keys, size) {
			if err := w.applyTo(ctx, n, free, batch); w.isBlocked(err) {
				blocked = append(blocked, batch...)
			} else if err != nil {
				return err
			}
		}
		keys = blocked
	}
	// In a fixed order, every pass would use up its tries on the same rows.
	batches := slices.Collect(slices.Chunk(keys, small))
	rand.Shuffle(len(batches), func(i, j int) { batches[i], batches[j] = batches[j], batches[i] })
	for _, batch := range batches {
		if err := w.halving(ctx, n, free, batch); err != nil {
			return err
		}
	}
	return nil
}

func (w *work) applyTo(ctx context.Context, n *node, free filter, keys []rowKey) error {
	_, err := w.apply(ctx, n, both(withKeys(w.dialect, n.table, keys), w.pending(n, upwards), free))
	return err
}

// keysOf reads the keys of pending rows. It returns one more than windowSize if there are more.
func (w *work) keysOf(ctx context.Context, n *node, only filter) ([]rowKey, error) {
	rows := both(w.pending(n, downwards), only)("r").within(n.table.quoted+" r WHERE ", "")
	if len(n.table.key) == 0 {
		return w.wide.values(ctx, selectSome(w.dialect, w.dialect.readable(checksum(w.dialect, n.table, "r")), rows, windowSize+1), []column{{kind: integerKind}})
	}
	return w.wide.values(ctx, selectSome(w.dialect, w.readableKey(n.table, "r"), rows, windowSize+1), n.table.key)
}

// keysAfter is [work.keysOf] in the order of a key of one column, so that it does not pass
// the rows of earlier windows again. For few rows the order could cost more than it saves.
func (w *work) keysAfter(ctx context.Context, n *node, only filter, last rowKey) ([]rowKey, error) {
	key, rows := n.table.key[0].of("r"), both(w.pending(n, downwards), only)("r")
	if last != nil {
		rows = allOf(rows, where(key+" > ?", last...))
	}
	return w.wide.values(ctx, selectSome(w.dialect, w.dialect.readable(key), rows.within(n.table.quoted+" r WHERE ", " ORDER BY "+key), windowSize+1), n.table.key)
}

func (w *work) readableKey(t *table, row string) string {
	columns := make([]condition, len(t.key))
	for i, c := range t.key {
		columns[i] = where(w.dialect.readable(c.of(row)))
	}
	return list(columns).text
}

// halving changes the rows, and if one of them is blocked, each half of them.
func (w *work) halving(ctx context.Context, n *node, free filter, keys []rowKey) error {
	err := w.applyTo(ctx, n, free, keys)
	switch {
	case !w.isBlocked(err):
		return err
	case len(keys) == 1 && errors.Is(err, errLocked):
		return nil
	case len(keys) == 1:
		return w.refuse(ctx, n, keys[0], err)
	}
	if err := w.halving(ctx, n, free, keys[:len(keys)/2]); err != nil {
		return err
	}
	return w.halving(ctx, n, free, keys[len(keys)/2:])
}

// refuse notes a row that cannot go.
func (w *work) refuse(ctx context.Context, n *node, key rowKey, err error) error {
	if failure := *fault.Of(err); w.failure == nil && failure.Cause == fault.Conflict && failure.Constraint == "" {
		failure.Constraint = w.violatedKey(ctx, n, key)
		err = &failure
	}
	w.fail(n, err)
	w.refused[idOf(n.table, key)] = true
	if err := w.send(n, erase.Tally{Found: 1, Refused: 1}); err != nil || len(w.refused) < maxRefused {
		return err
	}
	return errExhausted
}

// violatedKey looks for a foreign key that keeps a row, since SQLite's error names none.
func (w *work) violatedKey(ctx context.Context, n *node, row rowKey) string {
	for _, key := range w.plan.keysTo[n.table.id] {
		referred := w.referredBy(ctx, n, key)
		if referred == nil {
			continue
		}
		// A failure here only leaves the constraint unnamed.
		if found, _ := w.wide.exists(ctx, n.table.quoted, both(withKeys(w.dialect, n.table, []rowKey{row}), referred)); found {
			return key.name
		}
	}
	return ""
}

// referredBy finds the rows that a foreign key keeps. It is nil if the key keeps none, or cannot be read.
func (w *work) referredBy(ctx context.Context, n *node, key foreignKey) filter {
	if key.onDelete != restricts {
		return nil
	}
	from, err := w.wide.db.findTable(ctx, key.from)
	if err != nil {
		return nil
	}
	ref, err := referenceOf(w.dialect, from, n.table, key)
	if err != nil {
		return nil
	}
	return func(row string) condition { return existing(from, "referrer", ref.joins("referrer", row)) }
}
