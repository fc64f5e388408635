package sweep

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"sexton/shared/core/config"
	"sexton/shared/jobs/sweep/internal/template"
)

const day = 24 * time.Hour

// earliest is the first time that is believed.
var earliest = template.Earliest

// Cutoff returns the time before which a row is old, for a run that starts now.
// It never goes back as now advances: a scheduled pass would start over if it did.
func (rule Rule) Cutoff(now time.Time) time.Time {
	if rule.olderThan.IsZero() {
		return rule.before
	}
	return rule.olderThan.Cutoff(now).Truncate(time.Second)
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

func parseAge(text string) (config.Period, error) {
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
	case age.Before(time.Now()).Before(earliest):
		return config.Period{}, errTooEarly
	default:
		return age, nil
	}
}

// hasShortAge reports whether rows are kept for less than a day.
func (rule Rule) hasShortAge() bool {
	return rule.olderThan.Months() == 0 && rule.olderThan.Fixed() > 0 && rule.olderThan.Fixed() < day
}

// hashedAge is the age within a stored hash. Without months, it is only the
// nanoseconds, which is what the checkpoints of earlier releases hold.
func (rule Rule) hashedAge() string {
	if months := rule.olderThan.Months(); months > 0 {
		return fmt.Sprintf("%dmo%d", months, rule.olderThan.Fixed())
	}
	return fmt.Sprintf("%d", rule.olderThan.Fixed())
}

var (
	// In each of these the year comes first, so the month comes next.
	cutoffLayouts = []string{"2006-1-2", "2006/1/2", "2006.1.2", "20060102", time.RFC3339, "2006-01-02T15:04Z07:00"}
	yearLast      = regexp.MustCompile(`^\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}\b`)
	withoutZone   = regexp.MustCompile(`^\d{4}-\d\d-\d\dT[\d:.]+$`)
)

func parseCutoff(text string) (time.Time, error) {
	cutoff, err := parseMoment(text)
	switch {
	case err != nil:
		return time.Time{}, err
	case cutoff.After(time.Now()):
		return time.Time{}, errFuture
	case !cutoff.After(earliest):
		return time.Time{}, errTooEarly
	default:
		return cutoff, nil
	}
}

// parseMoment reads a date as its first instant in UTC, or a time with a zone.
func parseMoment(text string) (time.Time, error) {
	// RFC 3339 allows lower case, and a space for the T.
	tidy := strings.ReplaceAll(strings.Replace(strings.ToUpper(text), " ", "T", 1), " ", "")
	for _, layout := range cutoffLayouts {
		if moment, err := time.Parse(layout, tidy); err == nil {
			return moment.UTC(), nil
		}
	}
	switch {
	case yearLast.MatchString(text):
		return time.Time{}, errors.New("is ambiguous, since day and month can be read either way; write year-month-day, as in 2026-01-31")
	case withoutZone.MatchString(tidy):
		return time.Time{}, errors.New("is ambiguous without a time zone; end it with Z for UTC, or with an offset such as +01:00")
	default:
		return time.Time{}, errors.New("must be a date such as 2026-01-31, or an RFC 3339 time such as 2026-01-31T12:00:00Z")
	}
}
