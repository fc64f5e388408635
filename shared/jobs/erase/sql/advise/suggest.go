package advise

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/schema"
)

// Suggestion is a type as the catalog suggests it. A person must review it.
type Suggestion struct {
	// Table and Column are where the tenants are.
	Table  string `json:"table"`
	Column string `json:"column"`
	// RowSecurity is the setting that the targets' policies read, if there is one.
	RowSecurity string      `json:"row_security,omitempty"`
	Targets     []Suggested `json:"targets"`
	// Unreached lists the tables that nothing ties to a tenant.
	Unreached []string `json:"unreached"`
}

// Suggested is one target of a [Suggestion].
type Suggested struct {
	Table        string `json:"table"`
	Column       string `json:"column"`
	Parent       string `json:"parent,omitempty"`
	ParentColumn string `json:"parent_column,omitempty"`
	// Doubtful marks an entry that could select other tenants' rows, or cannot run as it is.
	Doubtful bool     `json:"doubtful"`
	Notes    []string `json:"notes"`
}

// suggester walks from the tenants' table to all that refers to it.
type suggester struct {
	db   *engine.DB
	root *schema.Table
	keys []schema.ForeignKey
	Suggestion
	// reached lists the tables with an entry that is not doubtful, in the order in which they were found.
	reached []*schema.Table
	seen    map[schema.TableName]bool
}

// Suggest drafts a type for the tenants of a table. Without a column, it takes the primary key.
func Suggest(ctx context.Context, db *engine.DB, tenants schema.Place) (Suggestion, error) {
	root, err := db.FindTable(ctx, tenants.Table)
	if err != nil {
		return Suggestion{}, err
	}
	if tenants.Column == "" && len(root.Primary) != 1 {
		return Suggestion{}, schema.Fault(schema.BadParent, "NoSingleKey")
	} else if tenants.Column == "" {
		tenants.Column = root.Primary[0].Name
	}
	id, err := db.FindIDColumn(ctx, root, tenants.Column)
	if err != nil {
		return Suggestion{}, err
	}
	s := suggester{db: db, root: root, seen: map[schema.TableName]bool{}}
	s.Suggestion = Suggestion{Table: tenants.Table.String(), Column: id.Name, Unreached: []string{}}
	if s.keys, err = db.Dialect.ForeignKeys(ctx, db, []string{root.ID.Schema}); err != nil {
		return Suggestion{}, err
	}
	columns, err := db.Dialect.AllColumns(ctx, db, []string{root.ID.Schema})
	if err != nil {
		return Suggestion{}, err
	}
	if err := s.walk(ctx, id, columns); err != nil {
		return Suggestion{}, err
	}
	for _, c := range columns {
		if !s.seen[c.Table] && !strings.HasPrefix(c.Table.Table, "sexton_") && !strings.HasPrefix(c.Table.Table, "sqlite_") {
			s.seen[c.Table], s.Unreached = true, append(s.Unreached, s.name(c.Table))
		}
	}
	return s.Suggestion, nil
}

// name leaves out the schema only where the table that the user named has none, and the same.
func (s *suggester) name(id schema.TableName) string {
	if id.Schema == s.root.ID.Schema && !strings.Contains(s.Table, ".") {
		return id.Table
	}
	return id.String()
}

func (s *suggester) walk(ctx context.Context, id schema.Column, columns []schema.Place) error {
	if err := s.add(ctx, s.root.ID, Suggested{Column: id.Name, Notes: []string{"the tenant's own row"}}, schema.Restricts); err != nil {
		return err
	}
	idNames := schema.NamesForIDs(s.root, id)
	toTenant := slices.DeleteFunc(slices.Clone(s.keys), func(key schema.ForeignKey) bool {
		return key.To != s.root.ID || key.From == key.To || len(key.ToColumns) != 1 || !strings.EqualFold(key.ToColumns[0], id.Name)
	})
	for _, key := range toTenant {
		entry := Suggested{Column: key.FromColumns[0], Notes: []string{"refers to " + s.name(key.To)}}
		hasRival := slices.ContainsFunc(toTenant, func(other schema.ForeignKey) bool {
			return other.From == key.From && other.FromColumns[0] != entry.Column && other.OnDelete != schema.Overwrites
		})
		if hasRival && !slices.Contains(idNames, schema.PlainName(entry.Column)) {
			entry.Doubtful, entry.Notes = true, append(entry.Notes, "one of several such references: choose the owner's")
		}
		if err := s.add(ctx, key.From, entry, key.OnDelete); err != nil {
			return err
		}
	}
	for _, direct := range s.Targets[1:] {
		if name := schema.PlainName(direct.Column); strings.HasSuffix(name, "id") && name != "id" && !direct.Doubtful && s.isCommon(direct.Column) {
			idNames = append(idNames, name)
		}
	}
	for _, c := range columns {
		if !s.seen[c.Table] && c.Table.Table != schema.TaskTable && slices.Contains(idNames, schema.PlainName(c.Column)) {
			if err := s.add(ctx, c.Table, Suggested{Column: c.Column, Notes: []string{"found by the column's name alone"}}, schema.Restricts); err != nil {
				return err
			}
		}
	}
	return s.addChildren(ctx)
}

// isCommon reports whether a name is the only one that the references to the tenants use.
func (s *suggester) isCommon(name string) bool {
	return !slices.ContainsFunc(s.Targets[1:], func(t Suggested) bool { return schema.PlainName(t.Column) != schema.PlainName(name) })
}

// addChildren follows foreign keys to the tables without a tenant's column, the nearest first.
func (s *suggester) addChildren(ctx context.Context) error {
	for i := 0; i < len(s.reached); i++ {
		parent := s.reached[i]
		for _, key := range s.keys {
			if key.To != parent.ID || slices.ContainsFunc(s.reached, func(t *schema.Table) bool { return t.ID == key.From }) || parent.ID == s.root.ID && s.seen[key.From] {
				continue
			}
			entry := Suggested{Column: key.FromColumns[0], Parent: s.name(parent.ID), Notes: []string{}}
			if len(parent.Primary) != 1 || !strings.EqualFold(parent.Primary[0].Name, key.ToColumns[0]) {
				entry.ParentColumn = key.ToColumns[0]
			}
			if len(key.FromColumns) > 1 {
				entry.Doubtful, entry.Notes = true, []string{"refers by " + strings.Join(key.FromColumns, ", ") + ", but parent takes one column"}
			}
			if err := s.add(ctx, key.From, entry, key.OnDelete); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *suggester) add(ctx context.Context, id schema.TableName, entry Suggested, rule schema.OnDelete) error {
	t, err := s.db.FindTable(ctx, id)
	if err != nil {
		return err
	}
	entry.Table = s.name(id)
	doubt := func(note string) { entry.Doubtful, entry.Notes = true, append(entry.Notes, note) }
	c, err := t.Column(entry.Column)
	if _, nameErr := schema.ParsePlace(entry.Table, entry.Column); cmp.Or(err, nameErr) != nil || t.Kind == schema.Snapshot || entry.Parent == "" && c.Kind == schema.UnsupportedKind {
		doubt("cannot be a target as it is")
	}
	again := slices.ContainsFunc(s.reached, func(other *schema.Table) bool { return other.ID == id })
	switch {
	case rule == schema.Overwrites:
		doubt("the schema keeps these rows, and clears the reference")
	case again:
		doubt("a second reference from this table: its rows may be another tenant's")
	case rule == schema.Cascades:
		entry.Notes = append(entry.Notes, "would also go by cascade")
	case c.Nullable && entry.Parent != "":
		entry.Notes = append(entry.Notes, "the reference is optional: check that these rows are the tenant's")
	}
	for _, f := range t.Filters {
		s.RowSecurity = cmp.Or(s.RowSecurity, f.Setting)
		entry.Notes = append(entry.Notes, "has row security")
	}
	for _, key := range s.keys {
		if key.From == id && entry.Parent != "" && key.To != id && !schema.HasName(key.FromColumns, entry.Column) {
			entry.Notes = append(entry.Notes, "also refers to "+s.name(key.To))
		}
	}
	if !entry.Doubtful {
		s.reached = append(s.reached, t)
	}
	s.seen[id], s.Targets = true, append(s.Targets, entry)
	return nil
}
