package setup

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"sexton/shared/core/config"
	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/sqldb"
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
	targets []func(clients) erase.Target
	ids     erase.IDKind
	// starred holds the templates that have a *.
	starred []string
	storeNames
}

// bind makes the erasure's guards and targets on the given clients.
func (e erasure) bind(c clients) erase.Erasure {
	bound := erase.Erasure{IDs: e.ids}
	rows := map[storeName][]*sqldb.Rows{}
	var all []*sqldb.Rows
	for _, d := range e.sql {
		rows[d.name] = c.database(d.name).Targets(d.targets, sqldb.Options{Database: d.label(), Setting: e.setting, Pace: c.pace})
		all = append(all, rows[d.name]...)
	}
	for _, d := range e.sql {
		for _, guard := range c.database(d.name).Guards(d.guards, d.label()) {
			guard.Cover(all)
			bound.Guards = append(bound.Guards, guard)
		}
	}
	c.rows = rows
	for _, target := range e.targets {
		bound.Targets = append(bound.Targets, target(c))
	}
	return bound
}

func readErasures(r *config.Reader) map[string]erasure {
	section := config.Section[map[string]entries](r, config.ErasuresSection)
	if len(section) > maxTypes {
		r.Reject(r.File(), fmt.Sprintf("has more than the limit of %d types of erasure", maxTypes))
		return nil
	}
	erasures := map[string]erasure{}
	for _, typed := range slices.Sorted(maps.Keys(section)) {
		reject := func(text string) { r.Reject(r.File(), fmt.Sprintf("erasure %q%s", typed, text)) }
		name := erase.TypeName(typed)
		if _, twice := erasures[name]; twice {
			reject(" is given twice, since letter case does not count; join the two")
		} else if !erase.ValidTypeName(name) {
			reject(" " + erase.TypeNameRule)
		}
		var e erasure
		if err := e.declareIDs(section[typed]); err != nil {
			reject(": " + err.Error())
		}
		wellFormed := true
		for i, item := range section[typed] {
			if err := e.add(item); err != nil {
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
		erasures[name] = e
	}
	keepApart(r, erasures)
	return erasures
}

func (e *erasure) add(item *entry) error {
	switch {
	case item == nil || item.kinds() != 1:
		return errors.New(oneKindRule)
	case item.IDs != nil:
		return nil // declareIDs has read it
	case item.Table != nil:
		return e.addTable(item.Table)
	case item.Blobs != nil:
		return e.addBlobs(item.Blobs)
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
