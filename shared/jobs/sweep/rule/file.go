package rule

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"sexton/shared/core/config"
)

// MaxRules bounds the checkpoints that each invocation reads.
const MaxRules = 200

// section is `sweeps:` in sexton.yaml.
type section map[string]entry

// entry keeps each value as a node: its text as typed, its line, and whether it was given.
type entry struct {
	Table       yaml.Node `yaml:"table"`
	Tables      yaml.Node `yaml:"tables"`
	Account     yaml.Node `yaml:"account"`
	Drop        yaml.Node `yaml:"drop"`
	Archive     yaml.Node `yaml:"archive"`
	AgeRowKey   yaml.Node `yaml:"age_row_key"`
	AgeFormat   yaml.Node `yaml:"age_format"`
	OlderThan   yaml.Node `yaml:"older_than"`
	Before      yaml.Node `yaml:"before"`
	Shortened   yaml.Node `yaml:"shortened_from"`
	AgeProperty yaml.Node `yaml:"age_property"`
	AgeKey      yaml.Node `yaml:"age_key"`
	Prefix      yaml.Node `yaml:"partition_prefix"`
	Filter      yaml.Node `yaml:"filter"`
	MaxDeletes  yaml.Node `yaml:"max_deletes"`
	MaxRate     yaml.Node `yaml:"max_rate"`
	Every       yaml.Node `yaml:"every"`
	DryRun      yaml.Node `yaml:"dry_run"`
}

// UnmarshalYAML explains a wrong shape in the user's terms rather than Go's.
func (s *section) UnmarshalYAML(node *yaml.Node) error {
	wrongShape := func(at *yaml.Node) error {
		return fmt.Errorf("line %d: each rule is a name with its keys indented below, as in `sweeps: {logs: {table: Logs, older_than: 90d}}`", at.Line)
	}
	if node.Kind != yaml.MappingNode {
		return wrongShape(node)
	}
	if len(node.Content) > 2*MaxRules {
		return fmt.Errorf("has more than the limit of %d sweep rules", MaxRules)
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[1].ShortTag() != "!!map" || pair[0].ShortTag() == "!!null" {
			return wrongShape(pair[0])
		}
	}
	return node.Decode((*map[string]entry)(s))
}

// NameShape is what a rule's name may be, since it is part of a blob's name and of log lines.
var NameShape = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

// ReadAll returns the rules of sexton.yaml in the order of their names, and
// tells r what is wrong with them.
func ReadAll(r *config.Reader) []Rule {
	entries := config.Section[section](r, config.SweepsSection)
	if len(entries) == 0 {
		return nil
	}
	rules := map[string]Rule{}
	for _, typed := range slices.Sorted(maps.Keys(entries)) {
		name := canonicalName(typed)
		if _, taken := rules[name]; taken {
			r.Reject(r.File(), fmt.Sprintf("has two sweep rules named %q; names ignore case", name))
		}
		if !NameShape.MatchString(name) {
			r.Reject(r.File(), fmt.Sprintf("has a sweep rule named %.70q; a name is up to 63 ASCII letters, digits, - and _", typed))
			continue
		}
		rules[name] = entries[typed].parse(r, name)
	}
	return slices.SortedFunc(maps.Values(rules), func(a, b Rule) int { return strings.Compare(a.Name, b.Name) })
}

// Find returns the rule that --rule names, or tells r why not.
func Find(r *config.Reader, rules []Rule, name string) Rule {
	var names []string
	for _, rule := range rules {
		if rule.Name == canonicalName(name) {
			return rule
		}
		names = append(names, rule.Name)
	}
	if r.Err() == nil {
		r.Reject("--rule", "must be one of the rules in "+r.File()+": "+strings.Join(names, ", "))
	}
	return Rule{}
}

// Require is [ReadAll] for a flag that cannot do without any.
func Require(r *config.Reader, flag string) []Rule {
	rules, missing := ReadAll(r), config.MissingFile(r.File())
	switch {
	case r.Err() != nil, len(rules) > 0:
	case missing != "":
		r.Reject(flag, "needs a file of rules, but "+missing+"; SEXTON_CONFIG names another file")
	default:
		r.Reject(flag, "needs rules under `sweeps:`, and "+r.File()+" has none; SEXTON_CONFIG names another file")
	}
	return rules
}

func canonicalName(typed string) string {
	return strings.ToLower(strings.TrimSpace(typed))
}

// addArchive adds the fields of `archive:`, which is a container's name or has
// keys of its own. It reports whether those keys are right.
func addArchive(nodes map[Field]yaml.Node, archive yaml.Node) bool {
	nodes[FieldArchive] = archive
	if archive.Kind != yaml.MappingNode {
		return true
	}
	unused := map[string]Field{"container": FieldArchive, "account": FieldArchiveAccount}
	for pair := range slices.Chunk(archive.Content, 2) {
		key, value := canonicalName(pair[0].Value), pair[1]
		if unused[key] == "" {
			return false
		}
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		nodes[unused[key]] = *value
		delete(unused, key)
	}
	return unused["container"] == ""
}

func (e entry) parse(r *config.Reader, name string) Rule {
	nodes := map[Field]yaml.Node{
		FieldTable: e.Table, FieldOlderThan: e.OlderThan, FieldBefore: e.Before, FieldAgeProperty: e.AgeProperty,
		FieldAgeKey: e.AgeKey, FieldPrefix: e.Prefix, FieldFilter: e.Filter, FieldMaxDeletes: e.MaxDeletes,
		FieldMaxRate: e.MaxRate, FieldEvery: e.Every, FieldDryRun: e.DryRun, FieldShortenedFrom: e.Shortened,
		FieldTables: e.Tables, FieldAccount: e.Account, FieldDrop: e.Drop, FieldAgeRowKey: e.AgeRowKey, FieldAgeFormat: e.AgeFormat,
	}
	spell := func(f Field) string { return strings.Replace(string(f), "archive_", "archive.", 1) }
	reject := func(f Field, text string) {
		if nodes[f].Kind == yaml.SequenceNode {
			text = "must be one value, not a list"
		}
		if nodes[f].Kind == yaml.MappingNode && f != FieldArchive {
			text = `must be text; put a value that starts with { in quotes, as in "{ticks}"`
		}
		if line := nodes[f].Line; line > 0 {
			text += fmt.Sprintf(" (%s, line %d)", r.File(), line)
		}
		r.Reject(config.SweepsSection+"."+name+"."+spell(f), text)
	}
	if !addArchive(nodes, e.Archive) {
		reject(FieldArchive, "takes the keys container and account, each once, as in `archive: {container: swept}`")
	}
	fields := Fields{}
	for _, field := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[field]
		if node.IsZero() {
			continue
		}
		if fields[field] = node.Value; node.ShortTag() == "!!null" {
			fields[field] = ""
		}
	}
	rule := parseRule(fields, source{spell: spell, reject: reject})
	rule.Name = name
	return rule
}
