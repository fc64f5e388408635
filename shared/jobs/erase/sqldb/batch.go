package sqldb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
)

const (
	// windowSize is the most keys that one read holds in memory.
	windowSize = 50_000
	// maxRefused is the most rows that one pass tries one by one, for each target.
	maxRefused = 1000
)

// work changes the rows of one node, or of one cycle of nodes, for one pass.
type work struct {
	search
	pace   *Pace
	report func(erase.Tally) error
	// guardFilters holds, by index, a filter for each node that changes a guard's own table.
	guardFilters map[int]filter
	// stopped is the error of report, which ends all work.
	stopped error
	// failure is the first reason for which a row stayed.
	failure error
	refused map[rowID]bool
	// lockWaits counts the statements that met a locked row. After the first, they pass over such rows if they can.
	lockWaits   int
	skipsLocked bool
	// inTwoSteps is set once a statement [meetsTrigger].
	inTwoSteps bool
	// reportedOwn is set once a batch was reported for the node whose turn it is.
	reportedOwn bool
	// changed counts the rows that were deleted or overwritten so far.
	changed int64
	// left is how many rows each node may still change, if its statements can claim rows that stay as they are.
	left map[*node]int64
}

// rowID tells a row from all others in the database.
type rowID struct {
	table tableName
	key   string
}

func idOf(t *table, key rowKey) rowID { return rowID{t.id, fmt.Sprintf("%q", []any(key))} }

// erase goes once over the node's rows, and reports whether it found any. The first
// node of a cycle works on all of it, and the others only look at what is left.
func (s search) erase(ctx context.Context, g *group, tenant erase.Tenant, report func(erase.Tally) error) (found bool, err error) {
	n := s.node
	// A SELECT takes no write locks, and it finds rows that a trigger silently keeps.
	if !n.keeps() {
		if found, err = s.narrow.exists(ctx, n.table.quoted, s.pending(n, downwards)); err != nil {
			return false, err
		}
	}
	w := work{search: s, pace: g.Pace, report: report, refused: map[rowID]bool{}, left: map[*node]int64{}}
	if found || n.cycle != nil {
		if w.guardFilters, err = s.plan.guardFilters(ctx, g.guards, tenant); err != nil {
			return found, err
		}
	}
	if n.cycle != nil && (n.cycle[0] == n || n.filtered()) {
		err = w.eraseCycle(ctx, n.cycle)
	} else if n.cycle == nil && found {
		err = w.sweep(ctx, n)
	}
	if err == nil && found && !w.reportedOwn {
		err = report(erase.Tally{Found: 1})
	}
	if err == nil {
		err = w.failure
	}
	return found, err
}

// sweep changes the node's rows that no other row holds back.
func (w *work) sweep(ctx context.Context, n *node) error {
	if waits, err := w.mustWait(ctx, n); waits || err != nil {
		return err
	}
	references, err := w.inForce(ctx, n.referrers)
	if err != nil {
		return err
	}
	free, changedBefore := w.free(n, references), w.changed
	err = w.inBulk(ctx, n, free)
	if errors.Is(err, errLocked) {
		// After that wait, statements skip locked rows where the engine can.
		err = w.inBulk(ctx, n, free)
	}
	if w.isRefusal(err) && n.deletes() {
		err = w.inBulk(ctx, n, both(free, w.unreferenced(ctx, n)))
	}
	// A statement that changes nothing may have spent its batch on rows that a trigger keeps.
	if err == nil && w.changed == changedBefore || w.isBlocked(err) {
		err = w.oneByOne(ctx, n, free, err)
	}
	if errors.Is(err, errExhausted) {
		return nil
	}
	return err
}

// oneByOne takes over from a statement for all rows that has failed with bulkErr, or changed nothing.
func (w *work) oneByOne(ctx context.Context, n *node, free filter, bulkErr error) error {
	// The report has the guards asked again: the statement may have waited for a restore.
	if err := w.send(n, erase.Tally{Found: 1}); err != nil {
		return err
	}
	changedBefore := w.changed
	err := w.byKeys(ctx, n, free)
	if w.changed == changedBefore && w.isRefusal(bulkErr) {
		w.fail(n, bulkErr)
	}
	return err
}

// inBulk changes the node's rows that pass the filter, in the way that is quickest for it.
func (w *work) inBulk(ctx context.Context, n *node, ready filter) error {
	switch {
	case n.policy.Action == erase.Anonymise && len(n.table.key) > 0:
		// Overwritten rows stay, so each statement that searched would pass them all again.
		return w.byKeys(ctx, n, ready)
	case n.hasParent() && !n.recursive:
		return w.byParents(ctx, n, ready)
	default:
		return w.inBatches(ctx, n, both(w.pending(n, downwards), ready))
	}
}

// unreferenced finds the rows that no foreign key keeps, as far as Sexton may read the tables that refer to them.
func (w *work) unreferenced(ctx context.Context, n *node) filter {
	var all []filter
	for _, key := range w.plan.keysTo[n.table.id] {
		referred := w.referredBy(ctx, n, key)
		if referred == nil {
			continue
		}
		if found, _ := w.wide.exists(ctx, n.table.quoted, both(w.pending(n, downwards), referred)); found {
			all = append(all, func(row string) condition { return not(referred(row)) })
		}
	}
	return both(all...)
}

func (w *work) mustWait(ctx context.Context, n *node) (bool, error) {
	for _, first := range n.awaited {
		if waits, err := w.wide.exists(ctx, first.table.quoted, both(w.selected(first, downwards), w.unfinished(first))); waits || err != nil {
			return waits, err
		}
	}
	return false, nil
}

// inForce drops the references through which no row is held back now, which is the usual
// case once the children are done. It keeps a parent that no foreign key enforces: a child
// that arrives late could not be found once its parent is gone.
func (w *work) inForce(ctx context.Context, references []reference) (kept []reference, err error) {
	// A foreign key and the config's parent often ask the same question.
	answers := map[string]bool{}
	for _, ref := range references {
		holds := ref.key == nil && !slices.ContainsFunc(references, ref.enforcedBy)
		if !holds {
			rows := w.pending(ref.from, downwards)
			if ref.key == nil {
				rows = both(w.selected(ref.from, downwards), w.unfinished(ref.from))
			}
			question := fmt.Sprint(ref.from.index, rows("r").text)
			if _, asked := answers[question]; !asked {
				if answers[question], err = w.wide.exists(ctx, ref.from.table.quoted, rows); err != nil {
					return nil, err
				}
			}
			holds = answers[question]
		}
		if holds {
			kept = append(kept, ref)
		}
	}
	return kept, nil
}

func (r reference) enforcedBy(other reference) bool {
	return other.key != nil && other.key.onDelete == restricts && other.from == r.from && len(other.pairs) == 1 &&
		other.pairs[0].child.name == r.pairs[0].child.name && other.pairs[0].parent.name == r.pairs[0].parent.name
}

// inBatches repeats a statement until it runs out of rows.
func (w *work) inBatches(ctx context.Context, n *node, only filter) error {
	for {
		if changed, err := w.apply(ctx, n, only); err != nil || changed < int64(w.pace.batchSizeOf(n)) {
			return err
		}
	}
}

// isRefusal reports whether a single row may have caused the error, through a constraint or a trigger.
func (w *work) isRefusal(err error) bool {
	return w.stopped == nil && (fault.Is(err, fault.Conflict) || fault.Is(err, fault.ServerError))
}

// isBlocked reports whether the statement may succeed without one of its rows.
func (w *work) isBlocked(err error) bool { return w.isRefusal(err) || errors.Is(err, errLocked) }

// errExhausted ends the work on a node for this pass. What is left is found by the next.
var errExhausted = errors.New("the pass has tried all the rows that it may")

func (w *work) fail(n *node, err error) {
	if w.failure == nil {
		w.failure = blame(n.name, err)
	}
}

// apply runs one statement and reports it.
//
// A trigger can undo what an UPDATE sets, or stand in for a view's DELETE, and the statement
// still claims its rows. So there the first batch is checked by counting, and no more rows
// are changed than that count found.
func (w *work) apply(ctx context.Context, n *node, only filter) (changed int64, err error) {
	doubtful := !n.deletes() || n.table.kind != plainTable
	left, counted := w.left[n]
	if doubtful && !counted {
		if left, err = w.wide.count(ctx, n.table.quoted, w.pending(n, downwards)); err != nil {
			return 0, err
		}
	}
	if doubtful && left <= 0 {
		return 0, errExhausted
	}
	changed, err = w.exec(ctx, n, only)
	if changed == 0 {
		return 0, err
	}
	if doubtful && !counted {
		after, err := w.wide.count(ctx, n.table.quoted, w.pending(n, downwards))
		if err == nil && after >= left {
			w.fail(n, &fault.Error{Cause: erase.Undeletable, Code: "Unchanged"})
			err = errExhausted
		}
		if err != nil {
			return 0, err
		}
		changed = min(changed, left-after)
	}
	if doubtful {
		changed = min(changed, left)
		w.left[n] = left - changed
	}
	w.pace.pay(ctx, changed)
	return changed, w.sendChanged(n, changed)
}

func (w *work) exec(ctx context.Context, n *node, only filter) (changed int64, err error) {
	c := change{table: n.table, set: n.newValues, where: both(only, w.guardFilters[n.index]), limit: w.pace.batchSizeOf(n), skipsLocked: w.skipsLocked}
	err = w.impatiently(ctx, n, func(s session) (err error) {
		hasKey := len(n.table.key) > 0
		if !w.inTwoSteps || !hasKey {
			if changed, err = s.exec(ctx, w.dialect.change(c)); !hasKey || !meetsTrigger(w.dialect, err) {
				return err
			}
		}
		w.inTwoSteps = true
		changed, err = changeInTwoSteps(ctx, s, c)
		return err
	})
	return changed, err
}

func (w *work) sendChanged(n *node, rows int64) error {
	w.changed += rows
	batch := erase.Tally{Found: rows}
	switch n.policy.Action {
	case erase.Delete:
		batch.Deleted = rows
	case erase.Anonymise:
		batch.Anonymised = rows
	}
	return w.send(n, batch)
}

func (w *work) send(n *node, batch erase.Tally) error {
	if n.index == w.node.index {
		w.reportedOwn = true
	} else {
		batch.Target = n.name
	}
	if err := w.report(batch); w.stopped == nil {
		w.stopped = err
	}
	return w.stopped
}
