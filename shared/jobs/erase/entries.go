package erase

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"sexton/shared/core/config"
	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/plan"
	"sexton/shared/jobs/erase/sql/rows"
	"sexton/shared/jobs/erase/sql/schema"
	"sexton/shared/jobs/erase/task"
)

// maxTypes bounds the types of erasure, since the queue's statements take each name as a parameter.
const maxTypes = 500

// entry is one item of a type's list in sexton.yaml. Exactly one field is set.
type entry struct {
	Table       *tableEntry `yaml:"table"`
	SQL         *sqlEntry   `yaml:"sql"`
	Blobs       *blobsEntry `yaml:"blobs"`
	Guard       *guardEntry `yaml:"guard"`
	Keep        *keepEntry  `yaml:"keep"`
	RowSecurity *string     `yaml:"row_security"`
	IDs         *string     `yaml:"ids"`
}

const oneKindRule = `must be exactly one of table, sql, blobs, guard, keep, ids and row_security, with its values; start each with its own "- "`

// entries is a type's list. An item that is empty stays in it, to be refused.
type entries []*entry

func (e *entries) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.SequenceNode {
		return fmt.Errorf(`line %d: a type holds a list; start each of its entries with "- "`, node.Line)
	}
	for _, item := range node.Content {
		// Decoded, a guard without a value would vanish beside another key.
		if item.Kind == yaml.MappingNode && len(item.Content) > 2 {
			return fmt.Errorf("line %d: an entry %s", item.Line, oneKindRule)
		}
		if err := refuseEmptyKeys(item); err != nil {
			return err
		}
	}
	return node.Decode((*[]*entry)(e))
}

// erasure is a type's validated list. It holds no client.
type erasure struct {
	// sql holds the entries for each database, and setting is what row security reads.
	sql     []*sqlEntries
	setting string
	// kept counts the targets that change nothing.
	kept    int
	targets []targetEntry
	ids     task.IDKind
	// starred holds the templates that have a *.
	starred []string
}

// targetEntry is a target in a storage account, or else sql[group].targets[index].
type targetEntry struct {
	stored       *storedEntry
	group, index int
}

// bindSQL makes a group of guards and targets for each of the type's databases.
func (e erasure) bindSQL(databases map[storeName]*engine.DB, pace *rows.Pace) (groups []*rows.Group, guards []task.Guard) {
	for _, d := range e.sql {
		groups = append(groups, rows.NewGroup(databases[d.name], d.targets, d.guards, rows.Options{Database: d.name.label(), Setting: e.setting, Pace: pace}))
	}
	for _, group := range groups {
		group.Cover(groups)
		for _, guard := range group.Guards {
			guards = append(guards, guard)
		}
	}
	return groups, guards
}

func readErasures(r *config.Reader) (map[string]erasure, *storeUse) {
	use := newStoreUse()
	section := config.Section[map[string]entries](r, config.ErasuresSection)
	if len(section) > maxTypes {
		r.Reject(r.File(), fmt.Sprintf("has more than the limit of %d types of erasure", maxTypes))
		return nil, use
	}
	erasures := map[string]erasure{}
	for _, typed := range slices.Sorted(maps.Keys(section)) {
		reject := func(text string) { r.Reject(r.File(), fmt.Sprintf("erasure %q%s", typed, text)) }
		name := task.TypeName(typed)
		if _, twice := erasures[name]; twice {
			reject(" is given twice, since letter case does not count; join the two")
		} else if !task.ValidTypeName(name) {
			reject(" " + task.TypeNameRule)
		}
		var e erasure
		if err := e.declareIDs(section[typed]); err != nil {
			reject(": " + err.Error())
		}
		wellFormed := true
		for i, item := range section[typed] {
			if err := e.add(item, use); err != nil {
				wellFormed = false
				reject(fmt.Sprintf(", entry %d: %v", i+1, err))
			}
		}
		if err := e.checkParents(); wellFormed && err != nil {
			reject(": " + err.Error())
		}
		if wellFormed && len(e.targets) == e.kept {
			reject(" has no table, sql or blobs entry, so its tasks would complete with nothing erased")
		}
		for _, d := range e.sql {
			if d.name != "" {
				use.databases[d.name] = true
			}
		}
		erasures[name] = e
	}
	use.blobs.setNeighbours()
	use.tables.setNeighbours()
	for _, overlap := range slices.Concat(use.blobs.overlaps("container"), use.tables.overlaps("table")) {
		r.Reject(r.File(), overlap)
	}
	return erasures, use
}

func (e *erasure) add(item *entry, use *storeUse) error {
	switch {
	case item == nil || item.kinds() != 1:
		return errors.New(oneKindRule)
	case item.IDs != nil:
		return nil // declareIDs has read it
	case item.Table != nil:
		return e.addTable(item.Table, &use.tables)
	case item.Blobs != nil:
		return e.addBlobs(item.Blobs, &use.blobs)
	case item.SQL != nil:
		return e.addSQL(item.SQL.Database, item.SQL.entry())
	case item.Keep != nil:
		return e.addSQL(item.Keep.Database, item.Keep.entry())
	case item.RowSecurity != nil:
		return e.addSetting(*item.RowSecurity)
	default:
		return e.addGuard(item.Guard)
	}
}

func (e *entry) kinds() (count int) {
	for _, set := range []bool{e.Table != nil, e.SQL != nil, e.Blobs != nil, e.Guard != nil, e.IDs != nil, e.Keep != nil, e.RowSecurity != nil} {
		if set {
			count++
		}
	}
	return count
}

// maxEntryText bounds one entry in the evidence. Aliases could make it endless.
const maxEntryText = 8 << 10

// readEntryTexts returns each type's entries as the evidence shows them: on one
// line each, without comments, and with aliases written out.
func readEntryTexts(r *config.Reader) map[string][]string {
	texts := map[string][]string{}
	for typed, entries := range config.Section[map[string][]yaml.Node](r, config.ErasuresSection) {
		name := task.TypeName(typed)
		for _, entry := range entries {
			var text strings.Builder
			writeFlow(&text, &entry)
			texts[name] = append(texts[name], strings.TrimSuffix(strings.TrimPrefix(text.String(), "{"), "}"))
		}
	}
	return texts
}

// writeFlow writes a node in YAML's flow style.
func writeFlow(text *strings.Builder, node *yaml.Node) {
	switch node.Kind {
	case yaml.AliasNode:
		writeFlow(text, node.Alias)
	case yaml.MappingNode:
		writeItems(text, "{", node.Content, [2]string{", ", ": "}, "}")
	case yaml.SequenceNode:
		writeItems(text, "[", node.Content, [2]string{", ", ", "}, "]")
	default:
		switch {
		case node.ShortTag() == "!!null":
			text.WriteString("null")
		case node.Style != 0 || strings.ContainsAny(node.Value, "{}[],\n"):
			text.WriteString(strconv.Quote(node.Value))
		default:
			text.WriteString(node.Value)
		}
	}
}

// writeItems puts the first separator before items at even positions, and the second before the others.
func writeItems(text *strings.Builder, opening string, items []*yaml.Node, separators [2]string, closing string) {
	text.WriteString(opening)
	for i, item := range items {
		if text.Len() > maxEntryText {
			text.WriteString("…")
			break
		}
		if i > 0 {
			text.WriteString(separators[i%2])
		}
		writeFlow(text, item)
	}
	text.WriteString(closing)
}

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

func (e *sqlEntry) entry() plan.Entry {
	return plan.Entry{Table: e.Table, Column: e.Column, Parent: e.Parent, ParentColumn: e.ParentColumn, Match: e.Match, Where: e.Where.list(), Set: e.Set.list()}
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

func (e *keepEntry) entry() plan.Entry {
	return plan.Entry{Table: e.Table, Column: e.Column, Parent: e.Parent, ParentColumn: e.ParentColumn, Where: e.Where.list(), Keep: true, Reason: e.Reason}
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

func (v values) list() (list []schema.Value) {
	for column, node := range v {
		value := schema.Value{ColumnName: column, Text: node.Value}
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
	guards, targets []plan.Spec
}

// maxSQLEntries bounds a type's entries in one database, since each may be a subquery of another's statement.
const maxSQLEntries = 900

// inDatabase parses an entry, and returns the position in e.sql of the list that it belongs to.
func (e *erasure) inDatabase(typed string, entry plan.Entry) (int, plan.Spec, error) {
	name, nameErr := parseStoreName("database", databasePrefix, typed)
	spec, err := entry.Parse()
	i := slices.IndexFunc(e.sql, func(d *sqlEntries) bool { return d.name == name })
	if i < 0 {
		i, e.sql = len(e.sql), append(e.sql, &sqlEntries{name: name})
	}
	return i, spec, cmp.Or(nameErr, err)
}

func (e *erasure) addSQL(database string, entry plan.Entry) error {
	i, spec, err := e.inDatabase(database, entry)
	e.targets = append(e.targets, targetEntry{group: i, index: len(e.sql[i].targets)})
	e.sql[i].targets = append(e.sql[i].targets, spec)
	if entry.Keep {
		e.kept++
	}
	return err
}

func (e *erasure) addGuard(item *guardEntry) error {
	i, spec, err := e.inDatabase(item.Database, plan.Entry{Table: item.Table, Column: item.Column, Where: item.Where.list()})
	e.sql[i].guards = append(e.sql[i].guards, spec)
	return err
}

func (e *erasure) addSetting(typed string) (err error) {
	if e.setting != "" {
		return errors.New("row_security is given twice; keep one")
	}
	e.setting, err = plan.ParseSetting(typed)
	return err
}

func (e *erasure) checkParents() error {
	for _, d := range e.sql {
		if len(d.targets) > maxSQLEntries {
			return fmt.Errorf("it has more than the limit of %d sql and keep entries in one database", maxSQLEntries)
		}
		if err := plan.CheckParents(d.targets); err != nil {
			return err
		}
	}
	return nil
}
