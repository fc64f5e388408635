package plan

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"sexton/shared/jobs/erase/sql/schema"
	"sexton/shared/jobs/erase/task"
)

// Entry is an sql, keep or guard entry of sexton.yaml, as it was typed.
type Entry struct {
	Table, Column        string
	Parent, ParentColumn string
	Match                string
	Where, Set           []schema.Value
	// Keep marks rows that must stay, for the Reason.
	Keep   bool
	Reason string
}

// Spec is a valid [Entry]. It says which rows of a table are a tenant's, and what becomes of them.
type Spec struct {
	// Place has no column if a whole table is kept.
	Place schema.Place
	// parent is the zero name if the column holds the tenant's id.
	parent       schema.TableName
	parentColumn string
	where, set   []schema.Value
	ByCollation  bool
	Policy       task.Policy
}

// maxValues bounds where and set, since each value is a parameter of every statement.
const maxValues = 50

// Parse validates the entry. Its error is worded for the author of sexton.yaml.
func (e Entry) Parse() (s Spec, err error) {
	if e.Keep && e.Column == "" && e.Parent == "" && len(e.Where) == 0 {
		s.Place.Table, err = schema.ParseTableName("table", e.Table)
	} else {
		s.Place, err = schema.ParsePlace(e.Table, e.Column)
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
	s.ByCollation, s.Policy = match == "collation", task.Policy{Action: task.Delete, Reason: strings.Join(strings.Fields(e.Reason), " ")}
	switch {
	case match != "" && match != "exact" && !s.ByCollation:
		return s, errors.New("match must be exact or collation")
	case match != "" && s.HasParent():
		return s, errors.New("match applies to a column that holds the tenant's id; move it to the parent's entry")
	case e.Keep && (s.Policy.Reason == "" || len(s.Policy.Reason) > 200 || strings.ContainsFunc(s.Policy.Reason, unicode.IsControl)):
		return s, errors.New("keep needs a reason of at most 200 bytes, which goes into each task's evidence")
	case e.Keep:
		s.Policy.Action = task.Keep
	case len(s.set) > 0:
		s.Policy.Action = task.Anonymise
	}
	return s, nil
}

func (s *Spec) readParent(e Entry) (err error) {
	if e.Parent != "" {
		if s.parent, err = schema.ParseTableName("parent", e.Parent); err != nil {
			return err
		}
	}
	if e.ParentColumn != "" {
		var ok bool
		if s.parentColumn, ok = schema.BareName(e.ParentColumn); !ok || !s.HasParent() {
			return errors.New("parent_column must be the name of a column, and goes with parent")
		}
	}
	return nil
}

func parseValues(key string, typed []schema.Value) ([]schema.Value, error) {
	if len(typed) > maxValues {
		return nil, fmt.Errorf("%s has more than the limit of %d columns", key, maxValues)
	}
	var values []schema.Value
	for _, v := range typed {
		var ok bool
		if v.ColumnName, ok = schema.BareName(v.ColumnName); !ok {
			return nil, fmt.Errorf("%s takes names of columns with their values, and no SQL", key)
		}
		if slices.ContainsFunc(values, func(seen schema.Value) bool { return strings.EqualFold(seen.ColumnName, v.ColumnName) }) {
			return nil, fmt.Errorf("%s has the column %s twice; remove one", key, v.ColumnName)
		}
		if strings.Contains(strings.ToLower(v.Text), task.Placeholder) {
			return nil, fmt.Errorf("%s takes constants, and does not fill in %s", key, task.Placeholder)
		}
		values = append(values, v)
	}
	slices.SortFunc(values, func(a, b schema.Value) int { return strings.Compare(a.ColumnName, b.ColumnName) })
	return values, nil
}

// HasParent reports whether the column refers to a parent's row, and does not hold the tenant's id.
func (s Spec) HasParent() bool { return s.parent != schema.TableName{} }

// Deletes reports whether the rows go.
func (s Spec) Deletes() bool { return s.Policy.Action == task.Delete }

// Keeps reports whether the rows stay as they are.
func (s Spec) Keeps() bool { return s.Policy.Action == task.Keep }

// clearsReference reports whether the entry only cuts a link to the tenant's rows. It
// then selects other tenants' rows too, and so is no parent.
func (s Spec) clearsReference() bool {
	if !s.HasParent() || s.Deletes() {
		return false
	}
	withinTable := strings.EqualFold(s.parent.Table, s.Place.Table.Table) && (s.parent.Schema == "" || s.parent == s.Place.Table)
	return withinTable || slices.ContainsFunc(s.set, func(v schema.Value) bool { return strings.EqualFold(v.ColumnName, s.Place.Column) })
}

// String is the name under which evidence is filed.
func (s Spec) String() string {
	name := "sql " + s.Place.String()
	if s.Keeps() {
		name = "keep " + s.Place.String()
	}
	if s.HasParent() {
		name += " of " + schema.Place{Table: s.parent, Column: s.parentColumn}.String()
	}
	separator := " where "
	for _, v := range s.where {
		name, separator = name+separator+v.String(), ", "
	}
	separator = " set "
	for _, v := range s.set {
		name, separator = name+separator+v.ColumnName, ", "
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
		if !s.HasParent() {
			continue
		}
		var err error
		if parents[i], err = parentsOf(specs, i); err != nil {
			return nil, fmt.Errorf("the parent of %s %w", s.Place, err)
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
		return nil, fmt.Errorf("the parents of %s go in a circle, or deeper than the limit of %d; they must end at a column with the tenant's id", specs[i].Place, maxDepth)
	}
	return parents, nil
}

func parentsOf(specs []Spec, child int) ([]int, error) {
	wanted := specs[child].parent
	named := func(matches func(schema.TableName) bool) (positions []int) {
		for i, s := range specs {
			if i != child && s.Place.Column != "" && !s.clearsReference() && matches(s.Place.Table) {
				positions = append(positions, i)
			}
		}
		return positions
	}
	positions := named(func(name schema.TableName) bool { return name == wanted })
	if len(positions) == 0 {
		positions = named(func(name schema.TableName) bool {
			return strings.EqualFold(name.Table, wanted.Table) && (wanted.Schema == "" || strings.EqualFold(name.Schema, wanted.Schema))
		})
	}
	for _, i := range positions {
		if first := specs[positions[0]]; specs[i].Place.Table != first.Place.Table {
			return nil, fmt.Errorf("could be %s or %s; spell it as that entry does", first.Place.Table, specs[i].Place.Table)
		} else if specs[i].Deletes() != first.Deletes() {
			return nil, fmt.Errorf("is a table of which some rows are deleted and others stay; give one of the two entries a view, and name the one you mean")
		}
	}
	if len(positions) == 0 {
		return nil, errors.New("must be the table of another entry with a column, in the same type and database; one that clears its own column does not count")
	}
	return positions, nil
}

// A setting of an application's own has a dot, which none of PostgreSQL's has.
var settingName = regexp.MustCompile(`^[a-z_][a-z0-9_$]*(\.[a-z_][a-z0-9_$]*)+$`)

// ParseSetting reads the name of the setting that row security takes a tenant's id from.
func ParseSetting(typed string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(typed))
	if len(name) > 128 || !settingName.MatchString(name) {
		return "", errors.New("row_security must be the name of a setting with a dot in it, such as app.tenant_id")
	}
	return name, nil
}
