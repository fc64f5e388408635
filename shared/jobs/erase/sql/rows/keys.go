package rows

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/plan"
	"sexton/shared/jobs/erase/sql/schema"
	"sexton/shared/jobs/erase/sql/stmt"
	"sexton/shared/jobs/erase/task"
)

// byKeys names each row that is left, so that one that cannot go keeps no other.
func (w *work) byKeys(ctx context.Context, n *plan.Node, free stmt.Filter) error {
	keys, err := w.keysOf(ctx, n, free)
	// last is the end of the last window that was read in order.
	var last engine.RowKey
	for err == nil {
		changedBefore, more := w.changed, len(keys) > windowSize
		err = w.changeUnblocked(ctx, n, free, slices.DeleteFunc(keys, func(key engine.RowKey) bool { return w.refused[idOf(n.Table, key)] }))
		if err != nil || !more || w.changed == changedBefore {
			break
		}
		if len(n.Table.Key) != 1 {
			keys, err = w.keysOf(ctx, n, free)
		} else if keys, err = w.keysAfter(ctx, n, free, last); len(keys) > 0 {
			last = keys[len(keys)-1]
		}
	}
	return err
}

// changeUnblocked changes all of the rows that it can. Singling out a blocked row is slow, and a pass
// may do only so much of it, so whole batches go first, and then small ones.
func (w *work) changeUnblocked(ctx context.Context, n *plan.Node, free stmt.Filter, keys []engine.RowKey) error {
	whole := min(engine.KeysPerStatement(n.Table), w.pace.batchSize())
	small := min(whole, 32)
	// Each try at a locked row costs a wait, so small batches are not tried twice then.
	for _, size := range slices.Compact([]int{whole, small}) {
		if len(keys) <= small || size == small && w.lockWaits > 0 {
			break
		}
		var blocked []engine.RowKey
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

func (w *work) applyTo(ctx context.Context, n *plan.Node, free stmt.Filter, keys []engine.RowKey) error {
	_, err := w.apply(ctx, n, stmt.Both(engine.WithKeys(w.Dialect, n.Table, keys), w.Pending(n, plan.Upwards), free))
	return err
}

// keysOf reads the keys of pending rows. It returns one more than windowSize if there are more.
func (w *work) keysOf(ctx context.Context, n *plan.Node, only stmt.Filter) ([]engine.RowKey, error) {
	rows := stmt.Both(w.Pending(n, plan.Downwards), only)("r").Within(n.Table.Quoted+" r WHERE ", "")
	if len(n.Table.Key) == 0 {
		return w.wide.Values(ctx, w.Dialect.SelectSome(w.Dialect.Readable(w.Dialect.Checksum(n.Table, "r")), rows, windowSize+1), []schema.Column{{Kind: schema.IntegerKind}})
	}
	return w.wide.Values(ctx, w.Dialect.SelectSome(w.readableKey(n.Table, "r"), rows, windowSize+1), n.Table.Key)
}

// keysAfter is [work.keysOf] in the order of a key of one column, so that it does not pass
// the rows of earlier windows again. For few rows the order could cost more than it saves.
func (w *work) keysAfter(ctx context.Context, n *plan.Node, only stmt.Filter, last engine.RowKey) ([]engine.RowKey, error) {
	key, rows := n.Table.Key[0].Of("r"), stmt.Both(w.Pending(n, plan.Downwards), only)("r")
	if last != nil {
		rows = stmt.AllOf(rows, stmt.New(key+" > ?", last...))
	}
	return w.wide.Values(ctx, w.Dialect.SelectSome(w.Dialect.Readable(key), rows.Within(n.Table.Quoted+" r WHERE ", " ORDER BY "+key), windowSize+1), n.Table.Key)
}

func (w *work) readableKey(t *schema.Table, row string) string {
	columns := make([]stmt.SQL, len(t.Key))
	for i, c := range t.Key {
		columns[i] = stmt.New(w.Dialect.Readable(c.Of(row)))
	}
	return stmt.List(columns).Text
}

// halving changes the rows, and if one of them is blocked, each half of them.
func (w *work) halving(ctx context.Context, n *plan.Node, free stmt.Filter, keys []engine.RowKey) error {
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
func (w *work) refuse(ctx context.Context, n *plan.Node, key engine.RowKey, err error) error {
	if failure := task.ErrorOf(err); w.failure == nil && failure.Cause == fault.Conflict && failure.Constraint == "" {
		failure.Constraint = w.violatedKey(ctx, n, key)
		err = failure
	}
	w.fail(n, err)
	w.refused[idOf(n.Table, key)] = true
	if err := w.send(n, task.Tally{Found: 1, Refused: 1}); err != nil || len(w.refused) < maxRefused {
		return err
	}
	return errExhausted
}

// violatedKey looks for a foreign key that keeps a row, since SQLite's error names none.
func (w *work) violatedKey(ctx context.Context, n *plan.Node, row engine.RowKey) string {
	for _, key := range w.plan.KeysTo[n.Table.ID] {
		referred := w.referredBy(ctx, n, key)
		if referred == nil {
			continue
		}
		// A failure here only leaves the constraint unnamed.
		if found, _ := w.wide.Exists(ctx, n.Table.Quoted, stmt.Both(engine.WithKeys(w.Dialect, n.Table, []engine.RowKey{row}), referred)); found {
			return key.Name
		}
	}
	return ""
}

// referredBy finds the rows that a foreign key keeps. It is nil if the key keeps none, or cannot be read.
func (w *work) referredBy(ctx context.Context, n *plan.Node, key schema.ForeignKey) stmt.Filter {
	if key.OnDelete != schema.Restricts {
		return nil
	}
	from, err := w.wide.DB.FindTable(ctx, key.From)
	if err != nil {
		return nil
	}
	ref, err := plan.ReferenceOf(w.Dialect, from, n.Table, key)
	if err != nil {
		return nil
	}
	return func(row string) stmt.SQL { return schema.Existing(from, "referrer", ref.Joins("referrer", row)) }
}
