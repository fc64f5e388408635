package plan

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/schema"
	"sexton/shared/jobs/erase/sql/stmt"
	"sexton/shared/jobs/erase/task"
)

// Lookup is what to look for in a column to find one tenant.
type Lookup struct {
	// Exact are the spellings to delete. Loose adds a GUID's other spellings.
	Exact, Loose []string
	// Fits is false if no row can hold the id in any spelling.
	Fits bool
}

// LookUp remembers in encodable which character sets can hold the id.
func LookUp(ctx context.Context, db *engine.DB, c schema.Column, tenant task.Tenant, encodable map[string]bool) (Lookup, error) {
	exact, err := c.Values(tenant.Spellings())
	if err != nil || len(exact) == 0 {
		return Lookup{}, err
	}
	// Only an id that is no GUID has other characters than ASCII, and it has one spelling.
	if id := exact[0]; c.Charset != "" && utf8.RuneCountInString(id) != len(id) {
		if _, known := encodable[c.Charset]; !known {
			encodable[c.Charset], err = db.Dialect.CanEncode(ctx, db, c, id)
		}
		if !encodable[c.Charset] {
			return Lookup{}, err
		}
	}
	found := Lookup{Exact: exact, Loose: exact}
	if spellings := tenant.GUIDSpellings(); c.HoldsText() && len(spellings) > 0 {
		found.Loose = spellings
	}
	found.Fits = slices.ContainsFunc(found.Loose, c.WideEnough)
	return found, nil
}

// Sample returns an id that the column can hold, for checks that only read.
func Sample(c schema.Column, ids task.IDKind) Lookup {
	id := uuid.Nil.String()
	if c.Kind == schema.IntegerKind || c.Kind != schema.GUIDKind && ids == task.Integers {
		id = "0"
	}
	return Lookup{Exact: []string{id}, Loose: []string{id}, Fits: true}
}

// Selector writes the conditions that find one tenant's rows. Each is judged by the
// statement that it is part of, so nothing is decided from an earlier read.
type Selector struct {
	Dialect engine.Dialect
	// Lookups holds, by index, what to look for in each node whose column has the tenant's id.
	Lookups []Lookup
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
	// Downwards finds the tenant's parents first, and suits a search of the whole table.
	Downwards direction = iota
	// Upwards looks up each row's parent, and suits rows that are already found.
	Upwards
)

// Spelt finds the rows whose column has one of the spellings, byte for byte or by its collation.
func Spelt(d engine.Dialect, c schema.Column, spellings []string, byCollation bool) stmt.Filter {
	return func(row string) stmt.SQL {
		var equal, identical []stmt.SQL
		for _, spelling := range spellings {
			equal = append(equal, d.Equals(c, row, spelling))
			identical = append(identical, d.Identical(c, row, spelling))
		}
		if byCollation || !c.HoldsText() {
			return stmt.AnyOf(equal...)
		}
		return stmt.AllOf(stmt.AnyOf(equal...), stmt.AnyOf(identical...))
	}
}

// Having finds the rows that have all of the values.
func Having(d engine.Dialect, values []schema.Constant) stmt.Filter {
	if len(values) == 0 {
		return nil
	}
	return func(row string) stmt.SQL {
		conditions := make([]stmt.SQL, len(values))
		for i, v := range values {
			if v.Null {
				conditions[i] = stmt.New(v.Column.Of(row) + " IS NULL")
			} else {
				conditions[i] = d.Matches(v, row)
			}
		}
		return stmt.AllOf(conditions...)
	}
}

// Selected finds the node's rows of the tenant.
func (s *Selector) Selected(n *Node, way direction) stmt.Filter {
	owned := Spelt(s.Dialect, n.Column, s.Lookups[n.Index].Exact, n.ByCollation)
	switch {
	case n.Recursive:
		owned = s.inTree(n)
	case n.HasParent() && way == Upwards:
		owned = s.WithParent(n, s.ParentRows(n, Upwards))
	case n.HasParent():
		owned = s.underParents(n)
	}
	return stmt.Both(owned, Having(s.Dialect, n.Conditions))
}

// ParentRows finds the tenant's rows in the table of the node's parents.
func (s *Selector) ParentRows(n *Node, way direction) stmt.Filter {
	return func(row string) stmt.SQL {
		conditions := make([]stmt.SQL, len(n.Parents))
		for i, parent := range n.Parents {
			conditions[i] = s.Selected(parent, way)(row)
		}
		return stmt.AnyOf(conditions...)
	}
}

// ToParent is the reference that the config's parent states.
func (n *Node) ToParent() Reference {
	return Reference{Pairs: []Pair{{n.Column, n.ParentKey, n.Comparisons}}}
}

// WithParent finds the rows whose parent passes the filter, if there is one.
func (s *Selector) WithParent(n *Node, only stmt.Filter) stmt.Filter {
	return func(row string) stmt.SQL {
		parent := inner(row)
		return schema.Existing(n.Parents[0].Table, parent, stmt.AllOf(n.ToParent().Joins(row, parent), stmt.Both(only)(parent)))
	}
}

// underParents finds the children of the tenant's parents.
func (s *Selector) underParents(n *Node) stmt.Filter {
	return func(row string) stmt.SQL {
		ways := make([]stmt.SQL, len(n.Comparisons))
		for i, c := range n.Comparisons {
			ways[i] = s.Under(n, c, nil)(row)
		}
		return stmt.AnyOf(ways...)
	}
}

// Under finds them by one comparison. If there are keys, only the parents with one of them count.
func (s *Selector) Under(n *Node, c engine.Comparison, keys []any) stmt.Filter {
	return func(row string) stmt.SQL {
		parent := inner(row)
		key, only := stmt.Fill(c.Parent, n.ParentKey.Of(parent)), s.ParentRows(n, Downwards)(parent)
		if keys != nil {
			only = stmt.AllOf(s.Dialect.OneOf(key, keys), s.ParentRows(n, Upwards)(parent))
		}
		parents := only.Within("SELECT "+key+" FROM "+n.Parents[0].Table.Quoted+" "+parent+" WHERE ", "")
		if keys != nil {
			return s.Dialect.AmongFew(c, n.Column, row, parents)
		}
		return c.Among(n.Column.Of(row), parents)
	}
}

// inTree finds the rows that refer to a parent's row in the same table, or to one that is found so.
func (s *Selector) inTree(n *Node) stmt.Filter {
	return func(row string) stmt.SQL {
		var ways []stmt.SQL
		for _, c := range n.Comparisons {
			tree, top, below, key := inner(row)+"_tree", inner(row), inner(row), n.ParentKey
			ways = append(ways, c.Among(n.Column.Of(row), stmt.Concat(
				s.ParentRows(n, Downwards)(top).Within("WITH RECURSIVE "+tree+" AS (SELECT "+key.Of(top)+" FROM "+n.Table.Quoted+" "+top+" WHERE ", ""),
				stmt.AllOf(n.ToParent().Joins(below, tree), stmt.Both(Having(s.Dialect, n.Conditions))(below)).
					Within(" UNION SELECT "+key.Of(below)+" FROM "+tree+", "+n.Table.Quoted+" "+below+" WHERE ", ") SELECT "+stmt.Fill(c.Parent, key.Of(tree))+" FROM "+tree),
			)))
		}
		return stmt.AnyOf(ways...)
	}
}

// Unchanged finds, among a node's selected rows, those that it has yet to delete or overwrite.
func (s *Selector) Unchanged(n *Node) stmt.Filter {
	if n.Deletes() {
		return nil
	}
	return func(row string) stmt.SQL {
		var differs []stmt.SQL
		for _, v := range n.NewValues {
			switch {
			case v.Null:
				differs = append(differs, stmt.New(v.Column.Of(row)+" IS NOT NULL"))
			case v.Column.Kind == schema.TextKind:
				differs = append(differs, stmt.New(v.Column.Of(row)+" IS NULL"), stmt.Not(s.Dialect.Identical(v.Column, row, v.Text)))
			default:
				differs = append(differs, stmt.New(v.Column.Of(row)+" IS NULL"), stmt.Not(s.Dialect.Matches(v, row)))
			}
		}
		return stmt.AnyOf(differs...)
	}
}

// Pending finds the tenant's rows that the node has yet to delete or overwrite.
func (s *Selector) Pending(n *Node, way direction) stmt.Filter {
	return stmt.Both(s.Selected(n, way), s.Unchanged(n))
}

// Unfinished finds, among a node's selected rows, those that are unchanged or have an unfinished child.
func (s *Selector) Unfinished(n *Node) stmt.Filter {
	if n.Deletes() {
		return nil
	}
	return func(row string) stmt.SQL {
		reasons := []stmt.SQL{s.Unchanged(n)(row)}
		for _, child := range n.children {
			below := inner(row)
			reasons = append(reasons, schema.Existing(child.Table, below,
				stmt.AllOf(child.ToParent().Joins(below, row), stmt.Both(Having(s.Dialect, child.Conditions), s.Unfinished(child))(below))))
		}
		return stmt.AnyOf(reasons...)
	}
}

// holders finds the rows that hold back whatever they refer to in that way, if that is a selected row.
func (s *Selector) holders(ref Reference) stmt.Filter {
	selected := Having(s.Dialect, ref.From.Conditions)
	if !ref.selected {
		selected = s.Selected(ref.From, Upwards)
	}
	if ref.Key != nil {
		return stmt.Both(selected, s.Unchanged(ref.From))
	}
	return stmt.Both(selected, s.Unfinished(ref.From))
}

// Free finds, among a node's selected rows, those that no other row holds back through the references.
func (s *Selector) Free(n *Node, references []Reference) stmt.Filter {
	if len(references) == 0 {
		return nil
	}
	return func(row string) stmt.SQL {
		var conditions []stmt.SQL
		for _, ref := range references {
			other := inner(row)
			holds := []stmt.SQL{ref.Joins(other, row), s.holders(ref)(other)}
			// A row does not hold itself back, unless the engine wants the reference cleared first.
			blocks := s.Dialect.Traits().SelfReferenceBlocks && ref.Key != nil && ref.Key.OnDelete == schema.Restricts
			if ref.From.Table.ID == n.Table.ID && len(n.Table.Key) > 0 && !blocks {
				holds = append(holds, stmt.Not(schema.SameRow(n.Table, other, row)))
			}
			conditions = append(conditions, schema.Existing(ref.From.Table, other, stmt.AllOf(holds...)).Within("NOT ", ""))
		}
		return stmt.AllOf(conditions...)
	}
}
