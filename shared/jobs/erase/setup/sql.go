package setup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/sqldb"
)

type sqlEntry struct {
	Table        string `yaml:"table"`
	Column       string `yaml:"column"`
	Parent       string `yaml:"parent"`
	ParentColumn string `yaml:"parent_column"`
	Where        values `yaml:"where"`
	Set          values `yaml:"set"`
	Match        string `yaml:"match"`
	Database     string `yaml:"database"`
}

func (e *sqlEntry) entry() sqldb.Entry {
	return sqldb.Entry{Table: e.Table, Column: e.Column, Parent: e.Parent, ParentColumn: e.ParentColumn, Match: e.Match, Where: e.Where.list(), Set: e.Set.list()}
}

// keepEntry needs a column only to count the rows, or to be a parent.
type keepEntry struct {
	Table        string `yaml:"table"`
	Reason       string `yaml:"reason"`
	Column       string `yaml:"column"`
	Parent       string `yaml:"parent"`
	ParentColumn string `yaml:"parent_column"`
	Where        values `yaml:"where"`
	Database     string `yaml:"database"`
}

func (e *keepEntry) entry() sqldb.Entry {
	return sqldb.Entry{Table: e.Table, Column: e.Column, Parent: e.Parent, ParentColumn: e.ParentColumn, Where: e.Where.list(), Keep: true, Reason: e.Reason}
}

type guardEntry struct {
	Table    string `yaml:"table"`
	Column   string `yaml:"column"`
	Where    values `yaml:"where"`
	Database string `yaml:"database"`
}

// values are columns with their constants. A node keeps a constant as it was typed, such as 007.
type values map[string]yaml.Node

func (v *values) UnmarshalYAML(node *yaml.Node) error {
	const rule = "line %d: where and set take columns with one value each, as in {status: closed, deleted_at: null}, and no SQL"
	if node.Kind != yaml.MappingNode {
		return fmt.Errorf(rule, node.Line)
	}
	*v = values{}
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[1].Kind != yaml.ScalarNode {
			return fmt.Errorf(rule, pair[1].Line)
		}
		(*v)[pair[0].Value] = *pair[1]
	}
	return nil
}

func (v values) list() (list []sqldb.Value) {
	for column, node := range v {
		value := sqldb.Value{Column: column, Text: node.Value}
		switch node.ShortTag() {
		case "!!null":
			value.Null, value.Text = true, ""
		case "!!bool":
			value.Bool, value.Text = true, strings.ToLower(node.Value)
		}
		list = append(list, value)
	}
	return list
}

// refuseEmptyKeys refuses a key of an entry that has no value. Decoded, it would vanish:
// the entry would delete what set was to anonymise, or take a parent's key for a tenant's id.
func refuseEmptyKeys(item *yaml.Node) error {
	if item.Kind != yaml.MappingNode || len(item.Content) != 2 || item.Content[1].Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(item.Content[1].Content, 2) {
		key, value := pair[0], pair[1]
		empty := value.ShortTag() == "!!null" || len(value.Content) == 0 && strings.TrimSpace(value.Value) == ""
		if empty && slices.Contains([]string{"set", "where", "parent", "parent_column", "database"}, key.Value) {
			return fmt.Errorf("line %d: %s has no value; give it one, or remove it", key.Line, key.Value)
		}
	}
	return nil
}

// sqlEntries are a type's guards and targets in one database.
type sqlEntries struct {
	name            storeName
	guards, targets []sqldb.Spec
}

// label is added to the names of the guards and targets.
func (d *sqlEntries) label() string { return strings.ToLower(string(d.name)) }

// maxSQLEntries bounds a type's entries in one database, since each may be a subquery of another's statement.
const maxSQLEntries = 900

// inDatabase parses an entry, and returns the list that it belongs to.
func (e *erasure) inDatabase(typed string, entry sqldb.Entry) (*sqlEntries, sqldb.Spec, error) {
	name, nameErr := e.useDatabase(typed)
	spec, err := entry.Parse()
	i := slices.IndexFunc(e.sql, func(d *sqlEntries) bool { return d.name == name })
	if i < 0 {
		i, e.sql = len(e.sql), append(e.sql, &sqlEntries{name: name})
	}
	return e.sql[i], spec, cmp.Or(nameErr, err)
}

func (e *erasure) addSQL(database string, entry sqldb.Entry) error {
	d, spec, err := e.inDatabase(database, entry)
	position := len(d.targets)
	d.targets = append(d.targets, spec)
	e.targets = append(e.targets, func(c clients) erase.Target { return c.rows[d.name][position] })
	if entry.Keep {
		e.kept++
	}
	return err
}

func (e *erasure) addGuard(item *guardEntry) error {
	d, spec, err := e.inDatabase(item.Database, sqldb.Entry{Table: item.Table, Column: item.Column, Where: item.Where.list()})
	d.guards = append(d.guards, spec)
	return err
}

func (e *erasure) addSetting(typed string) (err error) {
	if e.setting != "" {
		return errors.New("row_security is given twice; keep one")
	}
	e.setting, err = sqldb.ParseSetting(typed)
	return err
}

func (e *erasure) checkParents() error {
	for _, d := range e.sql {
		if len(d.targets) > maxSQLEntries {
			return fmt.Errorf("it has more than the limit of %d sql and keep entries in one database", maxSQLEntries)
		}
		if err := sqldb.CheckParents(d.targets); err != nil {
			return err
		}
	}
	return nil
}
