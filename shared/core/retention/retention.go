// Package retention owns how long a rule keeps things: the ages and dates that it
// may state, and the guard against a cut by more than half, as after a lost digit.
package retention

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"sexton/shared/core/config"
)

const day = 24 * time.Hour

// Earliest is the first time that is believed. An earlier one is a default
// value, such as DateTime.MinValue or 1970, or a key that is no time at all.
var Earliest = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Retention is how far back a rule keeps rows: an age, or else a date. The zero Retention is none.
type Retention struct {
	OlderThan config.Period
	Before    time.Time
}

// Cutoff returns the time before which a row is old, for a run that starts now.
// It never goes back as now advances: a scheduled pass would start over if it did.
func (r Retention) Cutoff(now time.Time) time.Time {
	if r.OlderThan.IsZero() {
		return r.Before
	}
	return r.OlderThan.Cutoff(now).Truncate(time.Second)
}

// Parse reads what older_than or before would.
func Parse(text string) (Retention, error) {
	if before, err := config.ParseTime(text); err == nil {
		return Retention{Before: before}, nil
	}
	age, err := ParseAge(text)
	return Retention{OlderThan: age}, err
}

// String is what a rule would state.
func (r Retention) String() string {
	switch months := r.OlderThan.Months(); {
	case r.OlderThan.IsZero():
		return strings.TrimSuffix(r.Before.Format(time.RFC3339Nano), "T00:00:00Z")
	case months == 0:
		return spellDuration(r.OlderThan.Fixed())
	case r.OlderThan.Fixed() == 0:
		return fmt.Sprint(months, "mo")
	default:
		return fmt.Sprint(months, "mo", spellDuration(r.OlderThan.Fixed()))
	}
}

func spellDuration(d time.Duration) string {
	switch {
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d%time.Minute == 0:
		return fmt.Sprintf("%dmin", d/time.Minute)
	default:
		return fmt.Sprintf("%.3fs", d.Seconds())
	}
}

// MarshalText gives the form of [Retention.String].
func (r Retention) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads it back.
func (r *Retention) UnmarshalText(text []byte) (err error) {
	*r, err = Parse(string(text))
	return err
}

// OfPass returns the age that a pass had, from its start and its cutoff. They differ by
// that age, and by a little that the clocks differed.
func OfPass(started, cutoff time.Time) (Retention, error) {
	age, unit := started.Sub(cutoff), time.Minute
	if age > 2*day {
		unit = day
	}
	period, err := config.ParsePeriod(spellDuration(age.Round(unit)))
	return Retention{OlderThan: period}, err
}

var (
	errTooEarly = errors.New("can match no row: it reaches back before 2000, and rows dated earlier are always kept")
	errFuture   = errors.New("lies in the future, so it would select every row; a date means 00:00 UTC of that day")
)

// Each of these parses, as a far shorter age than its writer is likely to mean.
var (
	groupedDigits = regexp.MustCompile(`(?i)^[1-9]\d{0,2}\.\d{3}\s*[dh]`)
	monthsAndDays = regexp.MustCompile(`(?i)m[\s,]*(and)?[\d\s.]+[dw]`)
)

// ParseAge reads older_than. Its error continues a sentence about that field.
func ParseAge(text string) (config.Period, error) {
	age, err := config.ParsePeriod(text)
	switch {
	case err != nil:
		return config.Period{}, err
	case groupedDigits.MatchString(text):
		return config.Period{}, errors.New("is ambiguous, since its dot could separate thousands; write a whole number, as in 1095d or 3y")
	case monthsAndDays.MatchString(text):
		return config.Period{}, errors.New("has m before days or weeks, but m is minutes; write mo for months, as in 6mo 15d")
	case age.BareMinutes() != "":
		return config.Period{}, fmt.Errorf("has the unit m, which could mean minutes or months; write %[1]smin or %[1]smo", age.BareMinutes())
	case age.Before(time.Now()).Before(Earliest):
		return config.Period{}, errTooEarly
	default:
		return age, nil
	}
}

// ParseDate reads before. Its error continues a sentence about that field.
func ParseDate(text string) (time.Time, error) {
	cutoff, err := config.ParseTime(text)
	switch {
	case err != nil:
		return time.Time{}, err
	case cutoff.After(time.Now()):
		return time.Time{}, errFuture
	case !cutoff.After(Earliest):
		return time.Time{}, errTooEarly
	default:
		return cutoff, nil
	}
}
