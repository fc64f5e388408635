package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/xhit/go-str2duration/v2"
)

const (
	day = 24 * time.Hour
	// maxYears keeps every date within what Azure and the databases can store.
	maxYears = 290
)

// Period is an age or a delay: calendar months, and a fixed duration on top.
type Period struct {
	months int
	fixed  time.Duration
	// bareMinutes is the number before an m that may have been meant as months.
	bareMinutes string
}

var (
	errNoUnit      = errors.New("must be a number with a unit, such as 30s, 5min, 12h or 90 days")
	errTooShort    = errors.New("must be at least 1s")
	errCapitalM    = errors.New("has the unit M, which could mean months or minutes; write 6min for minutes, and 6mo or 180d for months")
	errMixedM      = errors.New("has m beside years or months, but m is minutes; write mo for months or min for minutes")
	errPartOfMonth = fmt.Errorf("must count months and years in whole numbers, as in 18mo, up to %d years", maxYears)
	errNotFixed    = errors.New("cannot be in months or years, since their length varies and this is a fixed length of time; write days, such as 30d")
)

// ParseDuration reads a fixed length of time of at least one second: Go's form,
// days and weeks ("90d"), or words ("2 hours 30 minutes"). Its error continues a
// sentence that starts with the name of the setting.
func ParseDuration(text string) (time.Duration, error) {
	period, err := ParsePeriod(text)
	if period.months > 0 || errors.Is(err, errPartOfMonth) || errors.Is(err, errMixedM) {
		return 0, errNotFixed
	}
	return period.fixed, err
}

var (
	numberAndUnit = regexp.MustCompile(`^([\d.]+)(\pL+?)(?:,?(?i:and)|,)?([\d.].*)?$`)
	capitalM      = regexp.MustCompile(`M($|[\d,]|(?i:and))`)
	monthsPerUnit = map[string]int{"mo": 1, "y": 12}
	unitSymbols   = map[string]string{
		"sec": "s", "second": "s", "min": "m", "minute": "m", "hr": "h", "hour": "h", "day": "d", "wk": "w", "week": "w",
		"mo": "mo", "mon": "mo", "mth": "mo", "month": "mo", "yr": "y", "year": "y",
	}
)

// ParsePeriod reads what [ParseDuration] reads, and also months and years
// ("6mo", "3 months", "7y"). Its error continues a sentence in the same way.
func ParsePeriod(text string) (Period, error) {
	const maxLength = 200
	text = strings.Join(strings.Fields(text), "")
	switch {
	case capitalM.MatchString(text):
		// Read as minutes, an age of "6M" would select nearly every row.
		return Period{}, errCapitalM
	case text == "0" || strings.HasPrefix(text, "-"):
		return Period{}, errTooShort
	case len(text) > maxLength || !strings.ContainsAny(text, "0123456789") || strings.HasSuffix(text, ",") || strings.HasSuffix(strings.ToLower(text), "and"):
		return Period{}, errNoUnit
	}
	period, err := addParts(strings.ToLower(strings.TrimPrefix(text, "+")))
	if err == nil && period.months == 0 && period.fixed < time.Second {
		return Period{}, errTooShort
	}
	return period, err
}

// addParts sums the numbers and units of a text in lower case without spaces.
func addParts(text string) (Period, error) {
	var period Period
	var fixed strings.Builder
	var hasBareM, hasCalendar bool
	for rest := text; rest != ""; {
		match := numberAndUnit.FindStringSubmatch(rest)
		if match == nil {
			return Period{}, errNoUnit
		}
		number, unit := match[1], match[2]
		hasBareM = hasBareM || unit == "m"
		// In 1h30m and 6m30s, the other unit shows that minutes are meant.
		if rest == text && unit == "m" && !endsInSeconds.MatchString(text) {
			period.bareMinutes = number
		}
		rest = match[3]
		if symbol, isWord := unitSymbols[strings.TrimSuffix(unit, "s")]; isWord {
			unit = symbol
		}
		if monthsPerUnit[unit] == 0 {
			fixed.WriteString(number + unit)
			continue
		}
		count, err := strconv.ParseUint(number, 10, 16)
		period.months += int(count) * monthsPerUnit[unit]
		if err != nil || period.months > 12*maxYears {
			return Period{}, errPartOfMonth
		}
		hasCalendar = true
	}
	if hasBareM && hasCalendar {
		return Period{}, errMixedM
	}
	var err error
	if period.fixed, err = str2duration.ParseDuration("0s" + fixed.String()); err != nil {
		return Period{}, errNoUnit
	}
	return period, nil
}

var endsInSeconds = regexp.MustCompile(`[\d.](s|secs?|seconds?)$`)

// Months returns the calendar part of the period, with a year as twelve.
func (p Period) Months() int { return p.months }

// Fixed returns the part of the period that is not months or years.
func (p Period) Fixed() time.Duration { return p.fixed }

// IsZero reports whether the period is empty, which a parsed one never is.
func (p Period) IsZero() bool { return p.months == 0 && p.fixed == 0 }

// After returns the time one period after t, in UTC. A month after 31 January
// is the last day of February.
func (p Period) After(t time.Time) time.Time {
	moved, _ := addMonths(t, p.months)
	return moved.Add(p.fixed)
}

// Before returns the time one period before t, in UTC. A month before 31 March
// is the last day of February.
func (p Period) Before(t time.Time) time.Time {
	moved, _ := addMonths(t, -p.months)
	return moved.Add(-p.fixed)
}

// Cutoff is like [Period.Before], but never goes back as now advances. A month
// before 28, 29, 30 and 31 March, Before passes through 28 February four times;
// Cutoff passes through it once, and then waits at its end.
func (p Period) Cutoff(now time.Time) time.Time {
	moved, clamped := addMonths(now, -p.months)
	if clamped {
		moved = moved.Truncate(day).Add(day - time.Nanosecond)
	}
	return moved.Add(-p.fixed)
}

// addMonths differs from [time.Time.AddDate], which runs over into the next month.
func addMonths(t time.Time, months int) (moved time.Time, clamped bool) {
	t = t.UTC()
	moved = t.AddDate(0, months, 0)
	if moved.Day() == t.Day() {
		return moved, false
	}
	return moved.AddDate(0, 0, -moved.Day()), true
}

// String gives the period in words, which leave no doubt that 6m is minutes.
func (p Period) String() string {
	var words []string
	add := func(count int, unit string) {
		if count > 0 {
			words = append(words, english.Plural(count, unit, ""))
		}
	}
	add(p.months/12, "year")
	add(p.months%12, "month")
	switch {
	case p.IsZero():
		return "0 seconds"
	case p.fixed%day == 0:
		add(int(p.fixed/day), "day")
	case p.fixed%time.Hour == 0:
		add(int(p.fixed/time.Hour), "hour")
	case p.fixed%time.Minute == 0:
		add(int(p.fixed/time.Minute), "minute")
	case p.fixed%time.Second == 0:
		add(int(p.fixed/time.Second), "second")
	default:
		words = append(words, p.fixed.String())
	}
	return strings.Join(words, " ")
}

// BareMinutes returns the 6 of "6m", which people write for both minutes and months. Otherwise it returns "".
func (p Period) BareMinutes() string { return p.bareMinutes }

// Warning returns a whole sentence if minutes were written with a bare m, which
// people also write for months. Otherwise it returns "".
func (p Period) Warning() string {
	if p.bareMinutes == "" {
		return ""
	}
	return fmt.Sprintf("%[1]sm means minutes, not months; write %[1]smo for months, or %[1]smin for minutes", p.bareMinutes)
}
