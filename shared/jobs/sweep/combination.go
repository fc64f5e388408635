package sweep

import (
	"strings"

	"sexton/shared/azure/state"
)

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
	if has(FieldAgeFormat) && rule.ageProperty == timestamp {
		from.reject(FieldAgeFormat, "needs "+from.spell(FieldAgeProperty)+", the property that it reads")
	}
	if has(FieldArchiveAccount) && !has(FieldArchive) {
		from.reject(FieldArchive, "is missing; name the archive's container")
	}
	if rule.archive == state.Container {
		from.reject(FieldArchive, "cannot be "+state.Container+", where Sexton keeps its own documents; name another container")
	}
	if rule.ageKey.isSet() {
		rule.checkPrefix(from)
	}
	if !rule.drop {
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
	case !rule.ageKey.isTemplate() && strings.Trim(rule.prefix, "0123456789-") != "":
		from.reject(FieldPrefix, "can match no row: with this "+from.spell(FieldAgeKey)+`, the whole PartitionKey is the time; use a template, as in "*_{ticks}"`)
	case !strings.HasPrefix(rule.prefix, head) && !strings.HasPrefix(head, rule.prefix):
		from.reject(FieldPrefix, "can match no row: the template of "+from.spell(FieldAgeKey)+" starts with other text")
	}
}
