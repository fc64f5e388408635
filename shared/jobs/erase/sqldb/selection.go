package sqldb

import (
	"strconv"
	"strings"
)

// selector writes the conditions that find one tenant's rows. Each is judged by the
// statement that it is part of, so nothing is decided from an earlier read.
type selector struct {
	dialect dialect
	// lookups holds, by index, what to look for in each node whose column has the tenant's id.
	lookups []lookup
}

// inner returns the alias for a subquery about a row. It depends only on the depth, so
// that a statement has the same text in each batch, and a driver can cache it.
func inner(row string) string {
	depth, _ := strconv.Atoi(strings.TrimPrefix(row, "sexton")) // 0 for any other alias
	return "sexton" + strconv.Itoa(depth+1)
}

// direction is how a child's rows are matched with their parents. Both give the same
// rows, but not every engine's planner can turn one into the other.
type direction int

const (
	// downwards finds the tenant's parents first, and suits a search of the whole table.
	downwards direction = iota
	// upwards looks up each row's parent, and suits rows that are already found.
	upwards
)

// spelt finds the rows whose column has one of the spellings, byte for byte or by its collation.
func spelt(d dialect, c column, spellings []string, byCollation bool) filter {
	return func(row string) condition {
		var equal, identical []condition
		for _, spelling := range spellings {
			equal = append(equal, d.equals(c, row, spelling))
			identical = append(identical, d.identical(c, row, spelling))
		}
		if byCollation || !c.holdsText() {
			return anyOf(equal...)
		}
		return allOf(anyOf(equal...), anyOf(identical...))
	}
}

// having finds the rows that have all of the values.
func having(d dialect, values []constant) filter {
	if len(values) == 0 {
		return nil
	}
	return func(row string) condition {
		conditions := make([]condition, len(values))
		for i, v := range values {
			if v.Null {
				conditions[i] = where(v.column.of(row) + " IS NULL")
			} else {
				conditions[i] = d.matches(v, row)
			}
		}
		return allOf(conditions...)
	}
}

// selected finds the node's rows of the tenant.
func (s *selector) selected(n *node, way direction) filter {
	owned := spelt(s.dialect, n.column, s.lookups[n.index].exact, n.byCollation)
	switch {
	case n.recursive:
		owned = s.inTree(n)
	case n.hasParent() && way == upwards:
		owned = s.withParent(n, s.parentRows(n, upwards))
	case n.hasParent():
		owned = s.underParents(n)
	}
	return both(owned, having(s.dialect, n.conditions))
}

func (s *selector) parentRows(n *node, way direction) filter {
	return func(row string) condition {
		conditions := make([]condition, len(n.parents))
		for i, parent := range n.parents {
			conditions[i] = s.selected(parent, way)(row)
		}
		return anyOf(conditions...)
	}
}

func (n *node) toParent() reference {
	return reference{pairs: []pair{{n.column, n.parentKey, n.comparisons}}}
}

// withParent finds the rows whose parent passes the filter, if there is one.
func (s *selector) withParent(n *node, only filter) filter {
	return func(row string) condition {
		parent := inner(row)
		return existing(n.parents[0].table, parent, allOf(n.toParent().joins(row, parent), both(only)(parent)))
	}
}

func existing(t *table, row string, only condition) condition {
	return only.within("EXISTS (SELECT 1 FROM "+t.quoted+" "+row+" WHERE ", ")")
}

// among compares a child's column with the results of a query.
func (c comparison) among(child string, query condition) condition {
	if c.operator == "=" {
		return query.within(fill(c.child, child)+" IN (", ")")
	}
	return query.within(fill(c.child, child)+" "+c.operator+" ANY (", ")")
}

// underParents finds the children of the tenant's parents.
func (s *selector) underParents(n *node) filter {
	return func(row string) condition {
		ways := make([]condition, len(n.comparisons))
		for i, c := range n.comparisons {
			ways[i] = s.under(n, c, nil)(row)
		}
		return anyOf(ways...)
	}
}

// under finds them by one comparison. If there are keys, only the parents with one of them count.
func (s *selector) under(n *node, c comparison, keys []any) filter {
	return func(row string) condition {
		parent := inner(row)
		key, only := fill(c.parent, n.parentKey.of(parent)), s.parentRows(n, downwards)(parent)
		if keys != nil {
			only = allOf(s.dialect.oneOf(key, keys), s.parentRows(n, upwards)(parent))
		}
		parents := only.within("SELECT "+key+" FROM "+n.parents[0].table.quoted+" "+parent+" WHERE ", "")
		if keys != nil && n.column.indexed && c == plainComparison && (n.column.kind == integerKind || n.column.kind == guidKind) {
			// PostgreSQL then reads each page once, instead of once for each parent.
			return parents.within(n.column.of(row)+" = ANY (ARRAY (", "))")
		}
		return c.among(n.column.of(row), parents)
	}
}

// inTree finds the rows that refer to a parent's row in the same table, or to one that is found so.
func (s *selector) inTree(n *node) filter {
	return func(row string) condition {
		var ways []condition
		for _, c := range n.comparisons {
			tree, top, below, key := inner(row)+"_tree", inner(row), inner(row), n.parentKey
			ways = append(ways, c.among(n.column.of(row), concat(
				s.parentRows(n, downwards)(top).within("WITH RECURSIVE "+tree+" AS (SELECT "+key.of(top)+" FROM "+n.table.quoted+" "+top+" WHERE ", ""),
				allOf(n.toParent().joins(below, tree), both(having(s.dialect, n.conditions))(below)).
					within(" UNION SELECT "+key.of(below)+" FROM "+tree+", "+n.table.quoted+" "+below+" WHERE ", ") SELECT "+fill(c.parent, key.of(tree))+" FROM "+tree),
			)))
		}
		return anyOf(ways...)
	}
}

// unchanged finds, among a node's selected rows, those that it has yet to delete or overwrite.
func (s *selector) unchanged(n *node) filter {
	if n.deletes() {
		return nil
	}
	return func(row string) condition {
		var differs []condition
		for _, v := range n.newValues {
			switch {
			case v.Null:
				differs = append(differs, where(v.column.of(row)+" IS NOT NULL"))
			case v.column.kind == textKind:
				differs = append(differs, where(v.column.of(row)+" IS NULL"), not(s.dialect.identical(v.column, row, v.Text)))
			default:
				differs = append(differs, where(v.column.of(row)+" IS NULL"), not(s.dialect.matches(v, row)))
			}
		}
		return anyOf(differs...)
	}
}

// pending finds the tenant's rows that the node has yet to delete or overwrite.
func (s *selector) pending(n *node, way direction) filter {
	return both(s.selected(n, way), s.unchanged(n))
}

// unfinished finds, among a node's selected rows, those that are unchanged or have an unfinished child.
func (s *selector) unfinished(n *node) filter {
	if n.deletes() {
		return nil
	}
	return func(row string) condition {
		reasons := []condition{s.unchanged(n)(row)}
		for _, child := range n.children {
			below := inner(row)
			reasons = append(reasons, existing(child.table, below,
				allOf(child.toParent().joins(below, row), both(having(s.dialect, child.conditions), s.unfinished(child))(below))))
		}
		return anyOf(reasons...)
	}
}

// holders finds the rows that hold back whatever they refer to in that way, if that is a selected row.
func (s *selector) holders(ref reference) filter {
	selected := having(s.dialect, ref.from.conditions)
	if !ref.selected {
		selected = s.selected(ref.from, upwards)
	}
	if ref.key != nil {
		return both(selected, s.unchanged(ref.from))
	}
	return both(selected, s.unfinished(ref.from))
}

// free finds, among a node's selected rows, those that no other row holds back through the references.
func (s *selector) free(n *node, references []reference) filter {
	if len(references) == 0 {
		return nil
	}
	return func(row string) condition {
		var conditions []condition
		for _, ref := range references {
			other := inner(row)
			holds := []condition{ref.joins(other, row), s.holders(ref)(other)}
			// A row does not hold itself back, except that MySQL wants the reference cleared first.
			_, isMySQL := s.dialect.(mySQL)
			if ref.from.table.id == n.table.id && len(n.table.key) > 0 && (!isMySQL || ref.key == nil || ref.key.onDelete != restricts) {
				holds = append(holds, not(sameRow(n.table, other, row)))
			}
			conditions = append(conditions, existing(ref.from.table, other, allOf(holds...)).within("NOT ", ""))
		}
		return allOf(conditions...)
	}
}
