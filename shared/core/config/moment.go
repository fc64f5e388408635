package config

import (
	"errors"
	"regexp"
	"strings"
	"time"
)

var (
	// In each of these the year comes first, so the month comes next.
	timeLayouts = []string{"2006-1-2", "2006/1/2", "2006.1.2", "20060102", time.RFC3339, "2006-01-02T15:04Z07:00"}
	yearLast    = regexp.MustCompile(`^\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}\b`)
	withoutZone = regexp.MustCompile(`^\d{4}-\d\d-\d\dT[\d:.]+$`)
)

// ParseTime reads a time with its zone, or a date as its start in UTC. Its error continues a sentence about the field.
func ParseTime(text string) (time.Time, error) {
	// RFC 3339 allows lower case, and a space for the T.
	tidy := strings.ReplaceAll(strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1), " ", "")
	for _, layout := range timeLayouts {
		if at, err := time.Parse(layout, tidy); err == nil {
			return at.UTC(), nil
		}
	}
	switch {
	case yearLast.MatchString(tidy):
		return time.Time{}, errors.New("is ambiguous, since day and month can be read either way; write year-month-day, as in 2026-01-31")
	case withoutZone.MatchString(tidy):
		return time.Time{}, errors.New("is ambiguous without a time zone; end it with Z for UTC, or with an offset such as +01:00")
	default:
		return time.Time{}, errors.New("must be a date such as 2026-01-31, or an RFC 3339 time such as 2026-01-31T12:00:00Z")
	}
}

// Moment is one end of a [TimeRange]: a time, or how long ago it was. The zero Moment is an open end.
type Moment struct {
	given bool
	at    time.Time
	ago   Period
}

// ParseMoment reads what --since and --until take.
func ParseMoment(text string) (Moment, error) {
	if at, err := ParseTime(text); err == nil {
		return Moment{given: true, at: at}, nil
	}
	ago, err := ParsePeriod(text)
	if err != nil {
		return Moment{}, errors.New("must be a time ago such as 3h or 7d, a date such as 2026-01-31, or a time with its zone such as 2026-01-31T12:00:00Z")
	}
	return Moment{given: true, ago: ago}, nil
}

// Warning says if the text could have meant something else.
func (m Moment) Warning() string { return m.ago.Warning() }

func (m Moment) from(now time.Time) time.Time {
	if m.ago.IsZero() {
		return m.at
	}
	return m.ago.Before(now)
}

// TimeRange is --since and --until. Both ends belong to it.
type TimeRange struct{ Since, Until Moment }

// Resolve counts back from storage's time, as the times in Sexton's records are storage's. The
// range ends there too, so that a command does not follow a job that is still writing.
// Since is zero if it was not given.
func (r TimeRange) Resolve(now time.Time) (since, until time.Time, err error) {
	// Two accounts' clocks can disagree by a second or two.
	latest := now.Add(2 * time.Second)
	since, until = r.Since.from(now), r.Until.from(now)
	switch {
	case since.After(latest):
		err = errors.New("--since lies in the future; check its time zone. By storage's clock it is " + now.Format(time.RFC3339))
	// Where months were meant, --until 6m would pick nearly everything.
	case r.Until.Warning() != "":
		err = errors.New("--until " + r.Until.Warning())
	case r.Until.given && until.Before(since):
		err = errors.New("--until is before --since")
	case !r.Until.given || until.After(latest):
		until = latest
	}
	return since, until, err
}
