package rows

import (
	"context"
	"errors"
	"slices"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/internal/graph"
	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/plan"
	"sexton/shared/jobs/erase/sql/schema"
	"sexton/shared/jobs/erase/sql/stmt"
	"sexton/shared/jobs/erase/task"
)

// eraseCycle works on nodes whose rows may refer to each other: a tree, or a cycle between tables.
// It first takes the rows that nothing refers to, round by round. Once a round gives less than
// a batch, the rest are long chains or true cycles of rows, and go as a [rowGraph].
func (w *work) eraseCycle(ctx context.Context, members []*plan.Node) error {
	// hardError is a failure of one member as a whole. The others go on without it.
	var hardError error
	members = slices.DeleteFunc(slices.Clone(members), (*plan.Node).Keeps)
	for {
		changedBefore, failed := w.changed, []*plan.Node{}
		found := false
		for _, n := range members {
			pending, err := w.wide.Exists(ctx, n.Table.Quoted, w.Pending(n, plan.Downwards))
			if pending {
				found, err = true, w.sweep(ctx, n)
			}
			if w.stopped != nil || ctx.Err() != nil {
				return err
			}
			if err != nil {
				failed = append(failed, n)
				hardError = task.Blame(n.Name, err)
			}
		}
		members = slices.DeleteFunc(members, func(n *plan.Node) bool { return slices.Contains(failed, n) })
		if !found || len(w.refused) >= maxRefused {
			return hardError
		}
		if w.changed-changedBefore < int64(w.pace.batchSize()) {
			if err := w.deleteInOrder(ctx, members); err != nil && !errors.Is(err, errExhausted) {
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
func (w *work) clearReferences(ctx context.Context, n *plan.Node, members []*plan.Node) error {
	clearing := *n
	clearing.Policy, clearing.Referrers = task.Policy{}, nil // it counts as neither deleted nor anonymised
	clearing.NewValues = slices.DeleteFunc(w.clearable(n, members), func(v schema.Constant) bool {
		return slices.ContainsFunc(w.plan.Nodes, func(other *plan.Node) bool {
			return other.Table.ID == n.Table.ID && schema.HasColumn(other.SelectsBy(), v.Column)
		})
	})
	if len(clearing.NewValues) == 0 {
		return nil
	}
	return w.sweep(ctx, &clearing)
}

// clearable lists the columns by which a node's rows refer to those of the members, and that
// can be null. It leaves out any that a foreign key refers to in turn, which could cascade.
func (w *work) clearable(n *plan.Node, members []*plan.Node) (nulls []schema.Constant) {
	var columns []schema.Column
	for _, member := range members {
		for _, ref := range member.Referrers {
			for _, p := range ref.Pairs {
				c := p.Child
				referredTo := slices.ContainsFunc(w.plan.KeysTo[n.Table.ID], func(key schema.ForeignKey) bool { return schema.HasName(key.ToColumns, c.Name) })
				if ref.From == n && ref.Key != nil && c.Nullable && !c.Generated && !referredTo && !schema.HasColumn(columns, c) {
					columns, nulls = append(columns, c), append(nulls, schema.Constant{Value: schema.Value{Null: true}, Column: c})
				}
			}
		}
	}
	return nulls
}

// rowGraph is the rows that are left of a cycle of nodes, and which of them refer to which.
type rowGraph struct {
	*work
	// members delete their rows. They are ordered so that a reference that cannot be cleared comes first.
	members []*plan.Node
	// outside holds each member's references from nodes that are no members.
	outside map[*plan.Node][]plan.Reference
	rows    []graphRow
	index   map[rowID]int
	// referrers lists for each row the rows that refer to it.
	referrers [][]int
}

type graphRow struct {
	node *plan.Node
	key  engine.RowKey
	// stays is set if the row cannot go, or one that refers to it.
	stays bool
}

// errTooMany means that the rows do not fit in memory, or those of one cycle not in a batch.
var errTooMany = errors.New("too many rows refer to each other")

// deleteInOrder deletes the rows in an order in which none is referred to by a later one.
// The rows of a true cycle go in one transaction.
func (w *work) deleteInOrder(ctx context.Context, nodes []*plan.Node) error {
	g := rowGraph{work: w, outside: map[*plan.Node][]plan.Reference{}, index: map[rowID]int{}}
	for _, n := range nodes {
		waits, err := w.mustWait(ctx, n)
		if err != nil {
			return err
		}
		if n.Deletes() && n.Table.Kind == schema.PlainTable && len(n.Table.Key) > 0 && !waits {
			g.members = append(g.members, n)
		}
	}
	g.sortMembers()
	err := g.read(ctx)
	if err == nil {
		err = g.deleteAll(ctx)
	}
	if !errors.Is(err, errTooMany) {
		return err
	}
	for _, n := range g.members {
		if err := w.clearReferences(ctx, n, g.members); err != nil {
			return err
		}
	}
	return nil
}

func (g *rowGraph) sortMembers() {
	before := make([][]int, len(g.members))
	for i, n := range g.members {
		for _, ref := range n.Referrers {
			from := slices.Index(g.members, ref.From)
			if from < 0 {
				g.outside[n] = append(g.outside[n], ref)
			} else if ref.Key != nil && !slices.ContainsFunc(ref.Pairs, func(p plan.Pair) bool { return p.Child.Nullable }) {
				before[i] = append(before[i], from)
			}
		}
	}
	var sorted []*plan.Node
	for _, i := range slices.Concat(graph.Components(before)...) {
		sorted = append(sorted, g.members[i])
	}
	g.members = sorted
}

// read finds the rows that nothing outside holds back, and then the references to them.
func (g *rowGraph) read(ctx context.Context) error {
	for _, n := range g.members {
		keys, err := g.keysOf(ctx, n, g.Free(n, g.outside[n]))
		if err != nil {
			return err
		}
		for _, key := range keys {
			id := idOf(n.Table, key)
			if _, known := g.index[id]; !known {
				g.index[id] = len(g.rows)
				g.rows = append(g.rows, graphRow{node: n, key: key, stays: g.refused[id]})
			}
		}
		if len(keys) > windowSize || len(g.rows) > windowSize {
			return errTooMany
		}
	}
	g.referrers = make([][]int, len(g.rows))
	for _, n := range g.members {
		for _, ref := range n.Referrers {
			if slices.Contains(g.members, ref.From) && len(g.rows) > 0 {
				if err := g.readReferences(ctx, n, ref); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (g *rowGraph) readReferences(ctx context.Context, n *plan.Node, ref plan.Reference) error {
	from := ref.From.Table
	pairs, err := g.wide.Values(ctx, g.Dialect.SelectSome(g.readableKey(from, "child")+", "+g.readableKey(n.Table, "r"),
		stmt.AllOf(g.Selected(ref.From, plan.Downwards)("child"), ref.Joins("child", "r")).Within(from.Quoted+" child, "+n.Table.Quoted+" r WHERE ", ""),
		windowSize+1), slices.Concat(from.Key, n.Table.Key))
	if len(pairs) > windowSize {
		return errTooMany
	}
	for _, p := range pairs {
		child, childIsFree := g.index[idOf(from, p[:len(from.Key)])]
		parent, parentIsFree := g.index[idOf(n.Table, p[len(from.Key):])]
		if parentIsFree && childIsFree {
			g.referrers[parent] = append(g.referrers[parent], child)
		} else if parentIsFree {
			g.rows[parent].stays = true
		}
	}
	return err
}

// deleteAll goes through the cycles in batches. A row that is in none counts as a cycle by itself.
func (g *rowGraph) deleteAll(ctx context.Context) error {
	mostRows := deleteBatchSize
	for _, n := range g.members {
		mostRows = min(mostRows, engine.KeysPerStatement(n.Table))
	}
	var batch [][]int
	size := 0
	for _, cycle := range graph.Components(g.referrers) {
		if size+len(cycle) > min(mostRows, g.pace.batchSize()) {
			if err := g.halving(ctx, batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
		if g.stays(cycle) {
			continue
		}
		if len(cycle) > mostRows {
			return errTooMany
		}
		batch, size = append(batch, cycle), size+len(cycle)
	}
	return g.halving(ctx, batch)
}

// stays reports whether a cycle must stay, and if so marks its rows.
func (g *rowGraph) stays(cycle []int) bool {
	marked := func(row int) bool { return g.rows[row].stays }
	stays := slices.ContainsFunc(cycle, func(row int) bool { return marked(row) || slices.ContainsFunc(g.referrers[row], marked) })
	for _, row := range cycle {
		g.rows[row].stays = stays
	}
	return stays
}

// halving deletes the cycles, and if one of them is blocked, each half of them.
func (g *rowGraph) halving(ctx context.Context, batch [][]int) error {
	var cycles [][]int
	for _, cycle := range batch {
		if !g.stays(cycle) {
			cycles = append(cycles, cycle)
		}
	}
	if len(cycles) == 0 {
		return nil
	}
	err := g.deleteRows(ctx, slices.Concat(cycles...))
	switch {
	case !g.isBlocked(err) && (g.stopped != nil || !fault.Is(err, task.Undeletable)):
		return err
	case len(cycles) == 1:
		for _, row := range cycles[0] {
			g.rows[row].stays = true
		}
		if errors.Is(err, errLocked) {
			return nil
		}
		first := g.rows[cycles[0][0]]
		return g.refuse(ctx, first.node, first.key, err)
	}
	if err := g.halving(ctx, cycles[:len(cycles)/2]); err != nil {
		return err
	}
	return g.halving(ctx, cycles[len(cycles)/2:])
}

func (g *rowGraph) deleteRows(ctx context.Context, rows []int) error {
	keys := map[*plan.Node][]engine.RowKey{}
	for _, row := range rows {
		keys[g.rows[row].node] = append(keys[g.rows[row].node], g.rows[row].key)
	}
	alone := len(rows) == 1 && !slices.Contains(g.referrers[rows[0]], rows[0])
	var parts []engine.Part
	for _, n := range g.members {
		if len(keys[n]) == 0 {
			continue
		}
		p := engine.Part{Table: n.Table, Rows: len(keys[n]), ByKey: engine.WithKeys(g.Dialect, n.Table, keys[n]), Free: stmt.Both(g.Selected(n, plan.Upwards), g.Free(n, g.outside[n]), g.guardFilters[n.Index])}
		if !alone {
			p.Clear = g.clearable(n, g.members)
		}
		parts = append(parts, p)
	}
	err := g.withLockTimeout(ctx, g.rows[rows[0]].node, func(s engine.Session) error {
		return s.Transaction(ctx, func(ctx context.Context, tx *engine.DB) error {
			complete, err := g.Dialect.DeleteTogether(ctx, tx, parts)
			if err == nil && !complete {
				return engine.ErrIncomplete
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	g.pace.pay(ctx, int64(len(rows)))
	for _, n := range g.members {
		if len(keys[n]) > 0 {
			err = g.sendChanged(n, int64(len(keys[n]))) // every part is counted, even after a stop
		}
	}
	return err
}
