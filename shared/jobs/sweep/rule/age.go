package rule

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"sexton/shared/azure/table"
	"sexton/shared/core/retention"
	"sexton/shared/jobs/sweep/internal/template"
)

// Timestamp is the property that the service sets at every write.
const Timestamp = "Timestamp"

// keyFormat is how a key holds a time. The zero keyFormat is none.
type keyFormat struct {
	// name is a format's name or its template, as in a rule's stored hash.
	name string
	// alternative is a second way to write the time, which only a date has.
	template, alternative template.Template
}

// The formats that have a name. In each, the time is the whole key.
var (
	ascendingTicks  = keyFormat{name: "ticks", template: template.Must("{ticks}")}
	descendingTicks = keyFormat{name: "descending_ticks", template: template.Must("{descending_ticks}")}
	dateKey         = keyFormat{name: "date", template: template.Must("{time:yyyy-MM-dd}"), alternative: template.Must("{time:yyyyMMdd}")}
)

// keyword spells a word of a rule as the code does.
func keyword(text string) string {
	return strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(text))
}

func parseKeyFormat(text string) (keyFormat, error) {
	named := map[string]keyFormat{"ticks": ascendingTicks, "ascending_ticks": ascendingTicks, "descending_ticks": descendingTicks, "date": dateKey}
	if format, found := named[keyword(text)]; found {
		return format, nil
	}
	parsed, err := template.Parse(text)
	switch {
	case err != nil:
		return keyFormat{}, err
	case !parsed.HasTime():
		return keyFormat{}, errors.New(`must be ticks, descending_ticks or date, or a template with a time, such as "*_{time:yyyy-MM}"`)
	case !table.ValidKey(parsed.Literals()):
		return keyFormat{}, ErrImpossibleKey
	}
	return keyFormat{name: parsed.String(), template: parsed}, nil
}

func (f keyFormat) isSet() bool { return f.name != "" }

func (f keyFormat) isTemplate() bool { return strings.Contains(f.name, "{") }

func (f keyFormat) String() string {
	if f.isTemplate() {
		return strconv.Quote(f.name)
	}
	return strings.ReplaceAll(f.name, "_", " ")
}

// timeOf returns the time in a key, or the zero time if it holds none.
func (f keyFormat) timeOf(key string) time.Time {
	moment, fits := f.template.Match(key)
	if !fits {
		moment, _ = f.alternative.Match(key)
	}
	return moment
}

// rangesBefore returns ranges, in key order, that hold every key older than the cutoff.
func (f keyFormat) rangesBefore(cutoff time.Time) []table.Range {
	ranges := f.template.RangesBefore(cutoff)
	if f == dateKey {
		// Within a year, every dashed date sorts before every compact one.
		return append(ranges, table.Range{From: cutoff.Format("2006") + "0", Below: cutoff.Format("20060102")})
	}
	return ranges
}

// valueFormat is how a property holds a time. The zero valueFormat is a datetime, or RFC 3339 text.
type valueFormat string

const (
	unixSeconds valueFormat = "unix"
	unixMillis  valueFormat = "unix_ms"
	tickCount   valueFormat = "ticks"
	textInUTC   valueFormat = "utc"
)

var valueFormats = []valueFormat{unixSeconds, unixMillis, tickCount, textInUTC}

func parseValueFormat(text string) (valueFormat, error) {
	for _, format := range valueFormats {
		if keyword(text) == string(format) {
			return format, nil
		}
	}
	return "", errors.New("must be unix, unix_ms, ticks or utc")
}

// periodsInUTC are the texts that name more than an instant.
var periodsInUTC = []template.Template{template.Must("{time:yyyy-MM-dd}"), template.Must("{time:yyyy-MM-ddTHH:mm}")}

// timeOf returns the time in a row's property, or the zero time if it holds none.
func (f valueFormat) timeOf(row table.Row) time.Time {
	text := strings.TrimSpace(row.Value)
	switch f {
	case unixSeconds:
		return sinceEpoch(text, time.Second)
	case unixMillis:
		return sinceEpoch(text, time.Millisecond)
	case tickCount:
		moment, _ := ascendingTicks.template.Match(text)
		return moment
	case textInUTC:
		text = strings.Replace(text, " ", "T", 1)
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05"} {
			if moment, err := time.Parse(layout, text); err == nil {
				return moment.UTC()
			}
		}
		for _, period := range periodsInUTC {
			if end, fits := period.Match(text); fits {
				return end
			}
		}
		return time.Time{}
	default:
		return row.Time.UTC()
	}
}

// sinceEpoch reads a count of units since 1970, which can be a double.
func sinceEpoch(text string, unit time.Duration) time.Time {
	const endOf9999 = 253_402_300_800_000
	count, err := strconv.ParseFloat(text, 64)
	if millis := count * float64(unit.Milliseconds()); err == nil && millis > 0 && millis < endOf9999 {
		return time.UnixMilli(int64(millis)).UTC()
	}
	return time.Time{}
}

// Spans returns the key ranges that can hold rows older than the cutoff.
func (rule Rule) Spans(cutoff time.Time) []table.Span {
	within := table.Prefix(rule.Prefix)
	if !rule.ageKey.isSet() {
		return []table.Span{within}
	}
	var spans []table.Span
	// The prefix and the template start alike, so any two of these bounds first
	// differ in a character that UTF-8 and UTF-16 sort alike.
	for _, keys := range rule.ageKey.rangesBefore(cutoff) {
		span := table.Span{From: max(keys.From, within.From), Below: keys.Below}
		if span.Below == "" || within.Below != "" && within.Below < span.Below {
			span.Below = within.Below
		}
		if span.Below == "" || span.From < span.Below {
			spans = append(spans, span)
		}
	}
	return spans
}

// RowsOf returns the RowKeys of a partition that can be older than the cutoff.
func (rule Rule) RowsOf(partition string, cutoff time.Time) []table.Range {
	switch {
	case rule.ageRowKey.isSet():
		return rule.ageRowKey.rangesBefore(cutoff)
	case rule.ageKey.isSet() && rule.Judge(table.Row{Key: table.Key{Partition: partition}}, cutoff) != table.Delete:
		return nil
	default:
		return []table.Range{{}}
	}
}

// TimeOf returns the time of a row, or the zero time if it has none.
func (rule Rule) TimeOf(row table.Row) time.Time {
	switch {
	case rule.ageKey.isSet():
		return rule.ageKey.timeOf(row.Partition)
	case rule.ageRowKey.isSet():
		return rule.ageRowKey.timeOf(row.Row)
	default:
		return rule.ageFormat.timeOf(row)
	}
}

// Judge is the one place that decides to delete a row. It checks the prefix and
// the cutoff itself, rather than relying on the spans or the service.
func (rule Rule) Judge(row table.Row, cutoff time.Time) table.Verdict {
	moment := rule.TimeOf(row)
	switch {
	case !strings.HasPrefix(row.Partition, rule.Prefix):
		return table.Keep
	case moment.Before(retention.Earliest):
		return table.Undated
	case moment.Before(cutoff):
		return table.Delete
	default:
		return table.Keep
	}
}
