package sweep

import (
	"fmt"
	"time"

	"sexton/shared/azure/table"
)

// Describe says in words which rows a cutoff selects.
func (rule Rule) Describe(cutoff time.Time) string {
	tables := rule.Table
	if rule.HasPattern() {
		tables = fmt.Sprintf("the tables %q", rule.Table)
	}
	text := fmt.Sprintf("rows of %s whose %s is before %s", tables, rule.describeAge(), cutoff.Format(time.RFC3339Nano))
	if !rule.olderThan.IsZero() {
		text += " (" + rule.olderThan.String() + " ago)"
	}
	if rule.prefix != "" {
		text += fmt.Sprintf(", in partitions that start with %q", rule.prefix)
	}
	if rule.filter != (table.Filter{}) {
		text += fmt.Sprintf(", that match %q", rule.filter)
	}
	if rule.maxDeletes > 0 {
		text += fmt.Sprintf(", at most %d", rule.maxDeletes)
	}
	if rule.drop {
		text += ", and whole tables that ended before then and hold no later row"
	}
	return text
}

func (rule Rule) describeAge() string {
	switch {
	case rule.ageKey.isSet():
		return fmt.Sprintf("PartitionKey (as %s)", rule.ageKey)
	case rule.ageRowKey.isSet():
		return fmt.Sprintf("RowKey (as %s)", rule.ageRowKey)
	case rule.ageFormat != "":
		return fmt.Sprintf("%s (as %s)", rule.ageProperty, rule.ageFormat)
	default:
		return rule.ageProperty
	}
}
