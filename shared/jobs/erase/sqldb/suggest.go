package sqldb

import (
	"cmp"
	"context"
	"slices"
	"strings"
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

// ParseTable reads a table's name, and a column's that may be empty.
func ParseTable(table, column string) (Place, error) {
	if column != "" {
		return ParsePlace(table, column)
	}
	name, err := parseTableName("table", table)
	return Place{table: name}, err
}

// suggester walks from the tenants' table to all that refers to it.
type suggester struct {
	db   *DB
	root *table
	keys []foreignKey
	Suggestion
	// reached lists the tables with an entry that is not doubtful, in the order in which they were found.
	reached []*table
	seen    map[tableName]bool
}

// Suggest drafts a type for the tenants of a table. Without a column, it takes the primary key.
func (db *DB) Suggest(ctx context.Context, tenants Place) (Suggestion, error) {
	root, err := db.findTable(ctx, tenants.table)
	if err != nil {
		return Suggestion{}, err
	}
	if tenants.column == "" && len(root.primary) != 1 {
		return Suggestion{}, databaseFault(BadParent, "NoSingleKey")
	} else if tenants.column == "" {
		tenants.column = root.primary[0].name
	}
	id, err := db.findIDColumn(ctx, root, tenants.column)
	if err != nil {
		return Suggestion{}, err
	}
	s := suggester{db: db, root: root, seen: map[tableName]bool{}}
	s.Suggestion = Suggestion{Table: tenants.table.String(), Column: id.name, Unreached: []string{}}
	if s.keys, err = db.dialect.foreignKeys(ctx, db, []string{root.id.schema}); err != nil {
		return Suggestion{}, err
	}
	columns, err := db.dialect.allColumns(ctx, db, []string{root.id.schema})
	if err != nil {
		return Suggestion{}, err
	}
	if err := s.walk(ctx, id, columns); err != nil {
		return Suggestion{}, err
	}
	for _, c := range columns {
		if !s.seen[c.table] && !strings.HasPrefix(c.table.table, "sexton_") && !strings.HasPrefix(c.table.table, "sqlite_") {
			s.seen[c.table], s.Unreached = true, append(s.Unreached, s.name(c.table))
		}
	}
	return s.Suggestion, nil
}

// name leaves out the schema only where the table that the user named has none, and the same.
func (s *suggester) name(id tableName) string {
	if id.schema == s.root.id.schema && !strings.Contains(s.Table, ".") {
		return id.table
	}
	return id.String()
}

func (s *suggester) walk(ctx context.Context, id column, columns []Place) error {
	if err := s.add(ctx, s.root.id, Suggested{Column: id.name, Notes: []string{"the tenant's own row"}}, restricts); err != nil {
		return err
	}
	idNames := namesForIDs(s.root, id)
	toTenant := slices.DeleteFunc(slices.Clone(s.keys), func(key foreignKey) bool {
		return key.to != s.root.id || key.from == key.to || len(key.toColumns) != 1 || !strings.EqualFold(key.toColumns[0], id.name)
	})
	for _, key := range toTenant {
		entry := Suggested{Column: key.fromColumns[0], Notes: []string{"refers to " + s.name(key.to)}}
		hasRival := slices.ContainsFunc(toTenant, func(other foreignKey) bool {
			return other.from == key.from && other.fromColumns[0] != entry.Column && other.onDelete != overwrites
		})
		if hasRival && !slices.Contains(idNames, plainName(entry.Column)) {
			entry.Doubtful, entry.Notes = true, append(entry.Notes, "one of several such references: choose the owner's")
		}
		if err := s.add(ctx, key.from, entry, key.onDelete); err != nil {
			return err
		}
	}
	for _, direct := range s.Targets[1:] {
		if name := plainName(direct.Column); strings.HasSuffix(name, "id") && name != "id" && !direct.Doubtful && s.isCommon(direct.Column) {
			idNames = append(idNames, name)
		}
	}
	for _, c := range columns {
		if !s.seen[c.table] && c.table.table != TaskTable && slices.Contains(idNames, plainName(c.column)) {
			if err := s.add(ctx, c.table, Suggested{Column: c.column, Notes: []string{"found by the column's name alone"}}, restricts); err != nil {
				return err
			}
		}
	}
	return s.addChildren(ctx)
}

// isCommon reports whether a name is the only one that the references to the tenants use.
func (s *suggester) isCommon(name string) bool {
	return !slices.ContainsFunc(s.Targets[1:], func(t Suggested) bool { return plainName(t.Column) != plainName(name) })
}

// addChildren follows foreign keys to the tables without a tenant's column, the nearest first.
func (s *suggester) addChildren(ctx context.Context) error {
	for i := 0; i < len(s.reached); i++ {
		parent := s.reached[i]
		for _, key := range s.keys {
			if key.to != parent.id || slices.ContainsFunc(s.reached, func(t *table) bool { return t.id == key.from }) || parent.id == s.root.id && s.seen[key.from] {
				continue
			}
			entry := Suggested{Column: key.fromColumns[0], Parent: s.name(parent.id), Notes: []string{}}
			if len(parent.primary) != 1 || !strings.EqualFold(parent.primary[0].name, key.toColumns[0]) {
				entry.ParentColumn = key.toColumns[0]
			}
			if len(key.fromColumns) > 1 {
				entry.Doubtful, entry.Notes = true, []string{"refers by " + strings.Join(key.fromColumns, ", ") + ", but parent takes one column"}
			}
			if err := s.add(ctx, key.from, entry, key.onDelete); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *suggester) add(ctx context.Context, id tableName, entry Suggested, rule onDelete) error {
	t, err := s.db.findTable(ctx, id)
	if err != nil {
		return err
	}
	entry.Table = s.name(id)
	doubt := func(note string) { entry.Doubtful, entry.Notes = true, append(entry.Notes, note) }
	c, err := t.column(entry.Column)
	if _, nameErr := ParsePlace(entry.Table, entry.Column); cmp.Or(err, nameErr) != nil || t.kind == snapshot || entry.Parent == "" && c.kind == unsupportedKind {
		doubt("cannot be a target as it is")
	}
	again := slices.ContainsFunc(s.reached, func(other *table) bool { return other.id == id })
	switch {
	case rule == overwrites:
		doubt("the schema keeps these rows, and clears the reference")
	case again:
		doubt("a second reference from this table: its rows may be another tenant's")
	case rule == cascades:
		entry.Notes = append(entry.Notes, "would also go by cascade")
	case c.nullable && entry.Parent != "":
		entry.Notes = append(entry.Notes, "the reference is optional: check that these rows are the tenant's")
	}
	for _, f := range t.filters {
		for _, p := range f.policies {
			if names := settingsIn(p.using); len(names) > 0 && s.RowSecurity == "" {
				s.RowSecurity = names[0]
			}
		}
		entry.Notes = append(entry.Notes, "has row security")
	}
	for _, key := range s.keys {
		if key.from == id && entry.Parent != "" && key.to != id && !hasName(key.fromColumns, entry.Column) {
			entry.Notes = append(entry.Notes, "also refers to "+s.name(key.to))
		}
	}
	if !entry.Doubtful {
		s.reached = append(s.reached, t)
	}
	s.seen[id], s.Targets = true, append(s.Targets, entry)
	return nil
}
