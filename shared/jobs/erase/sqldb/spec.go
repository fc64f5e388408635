package sqldb

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"sexton/shared/jobs/erase"
)

// Entry is an sql, keep or guard entry of sexton.yaml, as it was typed.
type Entry struct {
	Table, Column        string
	Parent, ParentColumn string
	Match                string
	Where, Set           []Value
	// Keep marks rows that must stay, for the Reason.
	Keep   bool
	Reason string
}

// Value is a column and a constant for it. It is never read as SQL.
type Value struct {
	Column string
	Text   string
	// Null is set for null, and Bool if Text is YAML's true or false.
	Null, Bool bool
}

func (v Value) String() string {
	if v.Null {
		return v.Column + "=null"
	}
	if !identifier.MatchString(v.Text) || v.Text == "null" {
		return v.Column + "=" + strconv.Quote(v.Text)
	}
	return v.Column + "=" + v.Text
}

// Spec is a valid [Entry]. It says which rows of a table are a tenant's, and what becomes of them.
type Spec struct {
	// place has no column if a whole table is kept.
	place Place
	// parent is the zero name if the column holds the tenant's id.
	parent       tableName
	parentColumn string
	where, set   []Value
	byCollation  bool
	policy       erase.Policy
}

// maxValues bounds where and set, since each value is a parameter of every statement.
const maxValues = 50

// Parse validates the entry. Its error is worded for the author of sexton.yaml.
func (e Entry) Parse() (s Spec, err error) {
	if e.Keep && e.Column == "" && e.Parent == "" && len(e.Where) == 0 {
		s.place.table, err = parseTableName("table", e.Table)
	} else {
		s.place, err = ParsePlace(e.Table, e.Column)
	}
	if err != nil {
		return s, err
	}
	if err := s.readParent(e); err != nil {
		return s, err
	}
	if s.where, err = parseValues("where", e.Where); err != nil {
		return s, err
	}
	if s.set, err = parseValues("set", e.Set); err != nil {
		return s, err
	}
	match := strings.ToLower(strings.TrimSpace(e.Match))
	s.byCollation, s.policy = match == "collation", erase.Policy{Action: erase.Delete, Reason: strings.Join(strings.Fields(e.Reason), " ")}
	switch {
	case match != "" && match != "exact" && !s.byCollation:
		return s, errors.New("match must be exact or collation")
	case match != "" && s.hasParent():
		return s, errors.New("match applies to a column that holds the tenant's id; move it to the parent's entry")
	case e.Keep && (s.policy.Reason == "" || len(s.policy.Reason) > 200 || strings.ContainsFunc(s.policy.Reason, unicode.IsControl)):
		return s, errors.New("keep needs a reason of at most 200 bytes, which goes into each task's evidence")
	case e.Keep:
		s.policy.Action = erase.Keep
	case len(s.set) > 0:
		s.policy.Action = erase.Anonymise
	}
	return s, nil
}

func (s *Spec) readParent(e Entry) (err error) {
	if e.Parent != "" {
		if s.parent, err = parseTableName("parent", e.Parent); err != nil {
			return err
		}
	}
	if e.ParentColumn != "" {
		var ok bool
		if s.parentColumn, ok = bareName(e.ParentColumn); !ok || !s.hasParent() {
			return errors.New("parent_column must be the name of a column, and goes with parent")
		}
	}
	return nil
}

func parseValues(key string, typed []Value) ([]Value, error) {
	if len(typed) > maxValues {
		return nil, fmt.Errorf("%s has more than the limit of %d columns", key, maxValues)
	}
	var values []Value
	for _, v := range typed {
		var ok bool
		if v.Column, ok = bareName(v.Column); !ok {
			return nil, fmt.Errorf("%s takes names of columns with their values, and no SQL", key)
		}
		if slices.ContainsFunc(values, func(seen Value) bool { return strings.EqualFold(seen.Column, v.Column) }) {
			return nil, fmt.Errorf("%s has the column %s twice; remove one", key, v.Column)
		}
		if strings.Contains(strings.ToLower(v.Text), erase.Placeholder) {
			return nil, fmt.Errorf("%s takes constants, and does not fill in %s", key, erase.Placeholder)
		}
		values = append(values, v)
	}
	slices.SortFunc(values, func(a, b Value) int { return strings.Compare(a.Column, b.Column) })
	return values, nil
}

func (s Spec) hasParent() bool { return s.parent != tableName{} }
func (s Spec) deletes() bool   { return s.policy.Action == erase.Delete }
func (s Spec) keeps() bool     { return s.policy.Action == erase.Keep }

// clearsReference reports whether the entry only cuts a link to the tenant's rows. It
// then selects other tenants' rows too, and so is no parent.
func (s Spec) clearsReference() bool {
	if !s.hasParent() || s.deletes() {
		return false
	}
	withinTable := strings.EqualFold(s.parent.table, s.place.table.table) && (s.parent.schema == "" || s.parent == s.place.table)
	return withinTable || slices.ContainsFunc(s.set, func(v Value) bool { return strings.EqualFold(v.Column, s.place.column) })
}

// String is the name under which evidence is filed.
func (s Spec) String() string {
	name := "sql " + s.place.String()
	if s.keeps() {
		name = "keep " + s.place.String()
	}
	if s.hasParent() {
		name += " of " + Place{table: s.parent, column: s.parentColumn}.String()
	}
	separator := " where "
	for _, v := range s.where {
		name, separator = name+separator+v.String(), ", "
	}
	separator = " set "
	for _, v := range s.set {
		name, separator = name+separator+v.Column, ", "
	}
	return name
}

// maxDepth bounds a chain of parents. SQL Server nests at most 32 subqueries.
const maxDepth = 24

// CheckParents validates how one database's targets of a type name each other.
func CheckParents(specs []Spec) error {
	_, err := findParents(specs)
	return err
}

// findParents returns for each spec the positions of those that select its parent's rows.
func findParents(specs []Spec) ([][]int, error) {
	parents := make([][]int, len(specs))
	for i, s := range specs {
		if !s.hasParent() {
			continue
		}
		var err error
		if parents[i], err = parentsOf(specs, i); err != nil {
			return nil, fmt.Errorf("the parent of %s %w", s.place, err)
		}
	}
	// Each round finds the specs that lie one level deeper.
	found := make([]bool, len(specs))
	for range maxDepth + 1 {
		above := slices.Clone(found)
		for i := range specs {
			found[i] = !slices.ContainsFunc(parents[i], func(p int) bool { return !above[p] })
		}
	}
	if i := slices.Index(found, false); i >= 0 {
		return nil, fmt.Errorf("the parents of %s go in a circle, or deeper than the limit of %d; they must end at a column with the tenant's id", specs[i].place, maxDepth)
	}
	return parents, nil
}

func parentsOf(specs []Spec, child int) ([]int, error) {
	wanted := specs[child].parent
	named := func(matches func(tableName) bool) (positions []int) {
		for i, s := range specs {
			if i != child && s.place.column != "" && !s.clearsReference() && matches(s.place.table) {
				positions = append(positions, i)
			}
		}
		return positions
	}
	positions := named(func(name tableName) bool { return name == wanted })
	if len(positions) == 0 {
		positions = named(func(name tableName) bool {
			return strings.EqualFold(name.table, wanted.table) && (wanted.schema == "" || strings.EqualFold(name.schema, wanted.schema))
		})
	}
	for _, i := range positions {
		if first := specs[positions[0]]; specs[i].place.table != first.place.table {
			return nil, fmt.Errorf("could be %s or %s; spell it as that entry does", first.place.table, specs[i].place.table)
		} else if specs[i].deletes() != first.deletes() {
			return nil, fmt.Errorf("is a table of which some rows are deleted and others stay; give one of the two entries a view, and name the one you mean")
		}
	}
	if len(positions) == 0 {
		return nil, errors.New("must be the table of another entry with a column, in the same type and database; one that clears its own column does not count")
	}
	return positions, nil
}
