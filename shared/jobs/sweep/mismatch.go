package sweep

// This file notices a rule whose way of reading a time does not fit its table,
// and finds one that does.

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sexton/shared/azure/table"
	"sexton/shared/jobs/sweep/internal/template"
)

const (
	sampledRows = 200
	// maxYearsAhead is how far in the future a real row's time can be. Ticks that
	// are read in the wrong direction give a year near 8000.
	maxYearsAhead = 100
	// maxGuessedKeys limits the keys that templates are guessed from.
	maxGuessedKeys = 5
)

func isPlausible(moment time.Time) bool {
	return !moment.Before(earliest) && moment.Year() <= time.Now().Year()+maxYearsAhead
}

// sampleRows returns the first rows that a plan reads, even after an error.
func sampleRows(ctx context.Context, from *table.Table, plan table.Plan) (rows []table.Row, err error) {
	plan.MaxDeletes, plan.DryRun = sampledRows, true
	plan.OnSelect = func(row table.Row) { rows = append(rows, row) }
	err = from.NewDeletion(plan).Run(ctx)
	return rows, err
}

// sample returns the first rows that the rule covers, of any age.
func (rule Rule) sample(ctx context.Context, from *table.Table) ([]table.Row, error) {
	plan := table.Plan{Spans: []table.Span{table.Prefix(rule.prefix)}, Filter: rule.filter, TimeProperty: rule.ageProperty, MaxRate: rule.maxRate}
	rows, err := sampleRows(ctx, from, plan)
	if err != nil || len(rows) < sampledRows || !rule.ageKey.isSet() || rule.countDated(rows) > 0 {
		return rows, err
	}
	// The rule's own keys may come after other rows.
	plan.Spans = rule.spans(time.Now().AddDate(1, 0, 0))
	own, err := sampleRows(ctx, from, plan)
	if rule.countDated(own) > 0 {
		return own, err
	}
	return rows, err
}

func (rule Rule) countDated(rows []table.Row) (dated int) {
	for _, row := range rows {
		if isPlausible(rule.timeOf(row)) {
			dated++
		}
	}
	return dated
}

// mismatch says why the rule can match none of a table's sampled rows, and what
// would. It returns nothing if there are no rows, or one has a time. It quotes no key.
func (rule Rule) mismatch(name string, rows []table.Row) *Problem {
	if len(rows) == 0 || rule.countDated(rows) > 0 {
		return nil
	}
	problem := fmt.Sprintf("none of the first %d rows of %s has a usable time in its %s, so they are kept", len(rows), name, rule.describeAge())
	if slices.ContainsFunc(rows, func(row table.Row) bool { return !rule.timeOf(row).Before(earliest) }) {
		problem = fmt.Sprintf("the first %d rows of %s lie in the far future by their %s, so they are kept", len(rows), name, rule.describeAge())
	}
	best, fix := 0, "check the template against the keys, or leave it out to go by each row's Timestamp"
	if rule.ageProperty != "" {
		fix = "check age_property, whose case counts, and age_format"
	}
	for _, other := range rule.alternatives(rows) {
		if dated := other.rule.countDated(rows); dated > best && 2*dated >= len(rows) {
			best, fix = dated, other.text+" would fit"
		}
	}
	return &Problem{Cause: NoUsableTime, Detail: problem, Fix: fix}
}

// alternative is another way to read a row's time, and how to write it in a rule.
type alternative struct {
	rule Rule
	text string
}

// alternatives returns ways that may fit the rows, the likeliest first.
func (rule Rule) alternatives(rows []table.Row) []alternative {
	var byValue, byPartition, byRow []alternative
	if rule.ageProperty != "" {
		byValue = append(byValue, alternative{Rule{}, "leaving out age_format"})
		for _, format := range valueFormats {
			byValue = append(byValue, alternative{Rule{ageFormat: format}, "age_format: " + string(format)})
		}
	}
	for i := 0; i < len(rows); i += len(rows)/maxGuessedKeys + 1 {
		for _, format := range guessFormats(rows[i].Partition) {
			byPartition = append(byPartition, alternative{Rule{ageKey: format}, "age_key: " + format.inYAML()})
		}
		for _, format := range guessFormats(rows[i].Row) {
			byRow = append(byRow, alternative{Rule{ageRowKey: format}, "age_row_key: " + format.inYAML()})
		}
	}
	if rule.ageRowKey.isSet() {
		return slices.Concat(byRow, byPartition)
	}
	return slices.Concat(byValue, byPartition, byRow)
}

func guessFormats(key string) []keyFormat {
	formats := []keyFormat{ascendingTicks, descendingTicks, dateKey}
	for _, guess := range template.Guess(key) {
		formats = append(formats, keyFormat{name: guess.String(), template: guess})
	}
	return formats
}

func (f keyFormat) inYAML() string {
	if f.isTemplate() {
		return f.String()
	}
	return f.name
}
