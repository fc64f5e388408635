package rule

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"sexton/shared/azure/archive"
	"sexton/shared/azure/state"
	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/core/retention"
	"sexton/shared/jobs/sweep/internal/template"
)

// Field is a part of a rule: a key in sexton.yaml and, with dashes, a flag.
type Field string

// The fields of a rule.
const (
	FieldTable          Field = "table"
	FieldTables         Field = "tables"
	FieldAccount        Field = "account"
	FieldDrop           Field = "drop"
	FieldAgeRowKey      Field = "age_row_key"
	FieldAgeFormat      Field = "age_format"
	FieldArchive        Field = "archive"
	FieldArchiveAccount Field = "archive_account"
	FieldOlderThan      Field = "older_than"
	FieldBefore         Field = "before"
	FieldAgeProperty    Field = "age_property"
	FieldAgeKey         Field = "age_key"
	FieldPrefix         Field = "partition_prefix"
	FieldFilter         Field = "filter"
	FieldMaxDeletes     Field = "max_deletes"
	FieldMaxRate        Field = "max_rate"
	FieldShortenedFrom  Field = "shortened_from"
	FieldEvery          Field = "every"
	FieldDryRun         Field = "dry_run"
)

// Flag returns the name of the field's flag, without the leading dashes.
func (f Field) Flag() string { return strings.ReplaceAll(string(f), "_", "-") }

// Fields is a rule as it was typed. It holds only the fields that were given.
type Fields map[Field]string

// source is where fields were typed, and takes their problems.
type source struct {
	spell  func(Field) string
	reject func(field Field, text string)
}

func flags(r *config.Reader) source {
	spell := func(f Field) string { return "--" + f.Flag() }
	return source{spell: spell, reject: func(f Field, text string) { r.Reject(spell(f), text) }}
}

// FromFlags returns the rule that a command line gives, and tells r what is wrong with it.
func FromFlags(r *config.Reader, fields Fields) Rule {
	return parseRule(fields, flags(r))
}

// WithFlags returns the rule with the fields that a command line gives.
func (rule Rule) WithFlags(r *config.Reader, fields Fields) Rule {
	rule.written = new(rule)
	rule.setAll(fields, flags(r))
	if _, limited := fields[FieldMaxDeletes]; limited && rule.Drop {
		flags(r).reject(FieldMaxDeletes, "cannot limit the rule "+rule.Name+", which drops whole tables")
	}
	return rule
}

func parseRule(fields Fields, from source) Rule {
	rule := Rule{AgeProperty: Timestamp, MaxRate: DefaultMaxRate}
	rule.setAll(fields, from)
	rule.checkCombination(fields, from)
	if rule.ageKey.isSet() || rule.ageRowKey.isSet() {
		rule.AgeProperty = ""
	}
	if rule.Every == 0 {
		rule.Every = defaultEvery
		if age := rule.Keeps.OlderThan; age.Months() == 0 && age.Fixed() > 0 {
			rule.Every = min(age.Fixed(), defaultEvery)
		}
	}
	return rule
}

// These errors continue a sentence about a field.
var (
	ErrEmpty         = errors.New("is empty; give it a value or leave it out")
	ErrImpossibleKey = errors.New(`can match no row: a key has at most 1,024 characters, and no / \ # ? or control character`)
)

func (rule *Rule) setAll(fields Fields, from source) {
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if err := rule.set(field, fields[field]); err != nil {
			from.reject(field, err.Error())
		}
	}
}

// set returns an error that continues a sentence about the field.
func (rule *Rule) set(field Field, typed string) (err error) {
	text := strings.TrimSpace(typed)
	// An unset shell variable must not widen the selection or lift a limit.
	if text == "" {
		return ErrEmpty
	}
	switch field {
	case FieldTable:
		if rule.Table = text; strings.ContainsAny(text, "*{") {
			err = errors.New("names one table; for a pattern, write tables with an s")
		} else if !table.ValidName(text) {
			err = errors.New(table.NameRule)
		}
	case FieldTables:
		rule.Table = text
		rule.pattern, err = parsePattern(text)
	case FieldAccount:
		rule.Account, err = parseAccount(table.Settings, text)
	case FieldDrop:
		rule.Drop, err = parseSwitch(text)
	case FieldArchive:
		if rule.Archive = strings.ToLower(text); !storage.ValidContainerName(rule.Archive) {
			err = errors.New("must be a container's name: 3 to 63 letters, digits and single hyphens")
		}
	case FieldArchiveAccount:
		rule.ArchiveAccount, err = parseAccount(archive.Settings, text)
	case FieldAgeRowKey:
		rule.ageRowKey, err = parseKeyFormat(text)
	case FieldAgeFormat:
		rule.ageFormat, err = parseValueFormat(text)
	case FieldOlderThan:
		rule.Keeps.OlderThan, err = retention.ParseAge(text)
	case FieldBefore:
		rule.Keeps.Before, err = retention.ParseDate(text)
	case FieldShortenedFrom:
		rule.ShortenedFrom, err = retention.Parse(text)
	case FieldAgeProperty:
		rule.AgeProperty, err = parseProperty(text)
	case FieldAgeKey:
		rule.ageKey, err = parseKeyFormat(text)
	case FieldPrefix:
		// Spaces count here: "a " selects less than "a".
		if rule.Prefix = typed; !table.ValidKey(typed) {
			err = ErrImpossibleKey
		}
	case FieldFilter:
		rule.Filter, err = table.ParseFilter(text)
	case FieldMaxDeletes:
		if rule.MaxDeletes, err = strconv.ParseInt(text, 10, 64); err != nil || rule.MaxDeletes < 1 {
			err = errors.New("must be a whole number of at least 1, in digits only; leave it out for no limit")
		}
	case FieldMaxRate:
		const most = 1_000_000
		if rule.MaxRate, err = strconv.Atoi(text); err != nil || rule.MaxRate < 0 || rule.MaxRate > most {
			err = fmt.Errorf("must be a whole number of rows a second up to %d, in digits only, or 0 for no limit", most)
		}
	case FieldEvery:
		rule.Every, err = config.ParseDuration(text)
	case FieldDryRun:
		rule.DryRun, err = parseSwitch(text)
	}
	return err
}

// The length is checked apart: a counted repeat of these classes would take
// 10 MB to compile, at every start.
var propertyName = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

const maxPropertyName = 255

func parseProperty(text string) (string, error) {
	if !propertyName.MatchString(text) || utf8.RuneCountInString(text) > maxPropertyName || text == "PartitionKey" || text == "RowKey" {
		return "", errors.New("must be the name of one datetime property, such as CreatedAt, and not a key")
	}
	return text, nil
}

func parseSwitch(text string) (bool, error) {
	r := config.FromMap(map[string]string{"switch": text}).Reader()
	if on := r.Bool("switch"); r.Err() == nil {
		return on, nil
	}
	return false, errors.New("must be true or false")
}

var lettersAndDigits = regexp.MustCompile(`^[A-Za-z0-9]*$`)

// parsePattern returns the template for table names in upper case.
func parsePattern(text string) (template.Template, error) {
	pattern, err := template.Parse(text)
	switch {
	case err != nil:
		return pattern, err
	case strings.Trim(text, "*") == "":
		return pattern, errors.New(`would take every table of the account; name a part of them, as in "WADMetrics*"`)
	case pattern.HasTime() && !pattern.HasDate():
		return pattern, errors.New("can hold a table's date only as {time:FORMAT}, as in Logs{time:yyyyMM}")
	case !lettersAndDigits.MatchString(pattern.Literals()):
		return pattern, errors.New("can match no table: a name has only letters and digits, and a pattern also * and {time:FORMAT}")
	}
	return pattern.Upper(), nil
}

// parseAccount returns the one spelling of an account's name.
func parseAccount(prefix, text string) (string, error) {
	settings, err := storage.NamedPrefix(prefix, text)
	if err != nil {
		return "", err
	}
	return strings.ToLower(strings.TrimPrefix(settings, prefix+"_")), nil
}

// exclusive lists the pairs of fields of which a rule takes only one.
var exclusive = [][2]Field{
	{FieldTable, FieldTables}, {FieldOlderThan, FieldBefore},
	{FieldAgeProperty, FieldAgeKey}, {FieldAgeProperty, FieldAgeRowKey}, {FieldAgeKey, FieldAgeRowKey},
}

// notBesideDrop lists the fields that keep some rows, which a drop would not.
var notBesideDrop = []Field{FieldFilter, FieldPrefix, FieldMaxDeletes, FieldAgeProperty, FieldAgeKey, FieldAgeRowKey, FieldAgeFormat}

// checkCombination rejects fields that are missing, or that do not go together.
func (rule Rule) checkCombination(fields Fields, from source) {
	has := func(f Field) bool { _, given := fields[f]; return given }
	if !has(FieldTable) && !has(FieldTables) {
		from.reject(FieldTable, "is missing; name the table to sweep, or give "+from.spell(FieldTables)+" a pattern")
	}
	if !has(FieldOlderThan) && !has(FieldBefore) {
		from.reject(FieldOlderThan, "is missing; give an age such as 90d or 6mo, or give "+from.spell(FieldBefore)+" a date")
	}
	for _, pair := range exclusive {
		if has(pair[0]) && has(pair[1]) {
			from.reject(pair[0], "and "+from.spell(pair[1])+" are both given; remove one")
		}
	}
	if has(FieldAgeFormat) && rule.AgeProperty == Timestamp {
		from.reject(FieldAgeFormat, "needs "+from.spell(FieldAgeProperty)+", the property that it reads")
	}
	if has(FieldArchiveAccount) && !has(FieldArchive) {
		from.reject(FieldArchive, "is missing; name the archive's container")
	}
	if rule.Archive == state.Container {
		from.reject(FieldArchive, "cannot be "+state.Container+", where Sexton keeps its own documents; name another container")
	}
	if rule.ageKey.isSet() {
		rule.checkPrefix(from)
	}
	if !rule.Drop {
		return
	}
	if !rule.pattern.HasDate() {
		from.reject(FieldDrop, "needs "+from.spell(FieldTables)+` with the table's date in its pattern, as in "Logs{time:yyyyMM}"`)
	}
	for _, field := range notBesideDrop {
		if has(field) {
			from.reject(FieldDrop, "deletes whole tables by their rows' Timestamp, so it cannot go with "+from.spell(field)+"; remove one")
		}
	}
}

func (rule Rule) checkPrefix(from source) {
	head := rule.ageKey.template.Head()
	switch {
	case !rule.ageKey.isTemplate() && strings.Trim(rule.Prefix, "0123456789-") != "":
		from.reject(FieldPrefix, "can match no row: with this "+from.spell(FieldAgeKey)+`, the whole PartitionKey is the time; use a template, as in "*_{ticks}"`)
	case !strings.HasPrefix(rule.Prefix, head) && !strings.HasPrefix(head, rule.Prefix):
		from.reject(FieldPrefix, "can match no row: the template of "+from.spell(FieldAgeKey)+" starts with other text")
	}
}
