// Package sweep owns the deletion of Table Storage rows past their retention:
// the rules, what makes a row old, the runs by hand and on a schedule, and what
// is stored of them. Package table does the reading and the deleting.
package sweep

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/jobs/sweep/internal/template"
)

const (
	// DefaultMaxRate leaves half of the account's limit to live traffic.
	DefaultMaxRate = table.AccountLimit / 2
	// defaultEvery spares a table from being scanned at every tick of the timer.
	defaultEvery = 24 * time.Hour
)

// Rule says which rows of a table are old, and bounds the runs that delete them.
type Rule struct {
	// Name is empty for a rule that flags gave.
	Name string
	// Table is a table's name, or a pattern as it was typed.
	Table  string
	DryRun bool

	// One of olderThan and before is set.
	olderThan config.Period
	before    time.Time
	// shortenedFrom is the operator's word that a cut from that retention is meant.
	shortenedFrom retention
	// pattern is zero unless Table is one.
	pattern template.Template
	drop    bool
	// account and archiveAccount are empty for the accounts without a name.
	account, archiveAccount string
	// archive is a container, or empty.
	archive string
	// One of ageKey, ageRowKey and ageProperty is set.
	ageKey, ageRowKey keyFormat
	ageProperty       string
	ageFormat         valueFormat
	prefix            string
	filter            table.Filter
	maxDeletes        int64
	maxRate           int
	every             time.Duration
}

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
	fieldShortenedFrom  Field = "shortened_from"
	fieldEvery          Field = "every"
	fieldDryRun         Field = "dry_run"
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

// WithFlags returns the rule with the limits that a command line gives.
func (rule Rule) WithFlags(r *config.Reader, limits Fields) Rule {
	rule.setAll(limits, flags(r))
	if _, limited := limits[FieldMaxDeletes]; limited && rule.drop {
		flags(r).reject(FieldMaxDeletes, "cannot limit the rule "+rule.Name+", which drops whole tables")
	}
	return rule
}

func parseRule(fields Fields, from source) Rule {
	rule := Rule{ageProperty: timestamp, maxRate: DefaultMaxRate}
	rule.setAll(fields, from)
	rule.checkCombination(fields, from)
	if rule.ageKey.isSet() || rule.ageRowKey.isSet() {
		rule.ageProperty = ""
	}
	if rule.every == 0 {
		rule.every = defaultEvery
		if rule.hasShortAge() {
			rule.every = rule.olderThan.Fixed()
		}
	}
	return rule
}

// HasPattern reports whether the rule takes the tables that match a pattern.
func (rule Rule) HasPattern() bool { return rule.pattern != template.Template{} }

var errEmpty = errors.New("is empty; give it a value or leave it out")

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
		return errEmpty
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
		rule.account, err = parseAccount(table.Settings, text)
	case FieldDrop:
		rule.drop, err = parseSwitch(text)
	case FieldArchive:
		if rule.archive = strings.ToLower(text); !storage.ValidContainerName(rule.archive) {
			err = errors.New("must be a container's name: 3 to 63 letters, digits and single hyphens")
		}
	case FieldArchiveAccount:
		rule.archiveAccount, err = parseAccount(ArchiveSettings, text)
	case FieldAgeRowKey:
		rule.ageRowKey, err = parseKeyFormat(text)
	case FieldAgeFormat:
		rule.ageFormat, err = parseValueFormat(text)
	case FieldOlderThan:
		rule.olderThan, err = parseAge(text)
	case FieldBefore:
		rule.before, err = parseCutoff(text)
	case fieldShortenedFrom:
		rule.shortenedFrom, err = parseRetention(text)
	case FieldAgeProperty:
		rule.ageProperty, err = parseProperty(text)
	case FieldAgeKey:
		rule.ageKey, err = parseKeyFormat(text)
	case FieldPrefix:
		// Spaces count here: "a " selects less than "a".
		if rule.prefix = typed; !table.ValidKey(typed) {
			err = errImpossibleKey
		}
	case FieldFilter:
		rule.filter, err = table.ParseFilter(text)
	case FieldMaxDeletes:
		if rule.maxDeletes, err = strconv.ParseInt(text, 10, 64); err != nil || rule.maxDeletes < 1 {
			err = errors.New("must be a whole number of at least 1, in digits only; leave it out for no limit")
		}
	case FieldMaxRate:
		const most = 1_000_000
		if rule.maxRate, err = strconv.Atoi(text); err != nil || rule.maxRate < 0 || rule.maxRate > most {
			err = fmt.Errorf("must be a whole number of rows a second up to %d, in digits only, or 0 for no limit", most)
		}
	case fieldEvery:
		rule.every, err = config.ParseDuration(text)
	case fieldDryRun:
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
