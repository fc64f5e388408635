package config

import (
	"flag"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xhit/go-str2duration/v2"
	"pgregory.net/rapid"
)

func TestDurationsInWords(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90 days": 90 * day, "1 Day": day, "6min": 6 * time.Minute, "6 MINS": 6 * time.Minute, "30 sec": 30 * time.Second, "2 weeks": 14 * day,
		"2 hours 30 minutes": 150 * time.Minute, "2 hrs, and 30 min": 150 * time.Minute, "1.5 hours": 90 * time.Minute, "90\u00a0days": 90 * day,
	} {
		got, err := ParseDuration(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"6mo", "3 months", "7y", "1.5y", "1 year 2 days"} {
		_, err := ParseDuration(text)
		assert.ErrorContains(t, err, "their length varies", text)
	}
}

func TestGoDurationsWithDaysMeanWhatTheyDid(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	ambiguous := regexp.MustCompile(`M($|\d)`)
	typed := rapid.StringMatching(`\+?( ?([0-9]{1,4}|[0-9]\.[0-9]?|\.[0-9]) ?(ns|us|µs|ms|MS|m s|[smhdwSMHDW])){1,3}`)
	rapid.Check(t, func(t *rapid.T) {
		text := typed.Draw(t, "text")
		compact := strings.ReplaceAll(text, " ", "")
		want, wantErr := str2duration.ParseDuration(strings.ToLower(compact))
		got, err := ParseDuration(text)
		if wantErr != nil || want < time.Second || ambiguous.MatchString(compact) {
			require.Error(t, err)
			return
		}
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestPeriodsInWords(t *testing.T) {
	for text, want := range map[string]string{
		"6mo": "6 months", "3 Months": "3 months", "7y": "7 years", "18mos": "1 year 6 months", "1 yr, 2 days": "1 year 2 days",
		"6m": "6 minutes", "36h": "36 hours", "90s": "90 seconds", "1500ms": "1.5s",
	} {
		period, err := ParsePeriod(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, period.String(), text)
	}
	for text, want := range map[string]string{
		"6M": "months or minutes", "6M, 2d": "months or minutes", "1y6m": "m is minutes", "1.5y": "whole numbers", "291y": "290 years",
		"99999999999999999999mo": "290 years", "0mo": "at least 1s", "-6mo": "at least 1s", "1,5 days": "with a unit", "1,095d": "with a unit",
		"months": "with a unit", "1y6": "with a unit", "2 days and": "with a unit", "6 moons": "with a unit", "1y-2d": "with a unit",
	} {
		_, err := ParsePeriod(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestPeriodsFollowTheCalendar(t *testing.T) {
	for _, c := range []struct{ period, from, before, after string }{
		{"1mo", "2026-03-31T12:00:00Z", "2026-02-28T12:00:00Z", "2026-04-30T12:00:00Z"},
		{"1mo", "2028-01-31T00:00:00Z", "2027-12-31T00:00:00Z", "2028-02-29T00:00:00Z"},
		{"1y", "2028-02-29T12:00:00Z", "2027-02-28T12:00:00Z", "2029-02-28T12:00:00Z"},
		{"1mo 1d", "2026-03-31T12:00:00Z", "2026-02-27T12:00:00Z", "2026-05-01T12:00:00Z"},
		{"1mo", "2026-04-01T01:00:00+02:00", "2026-02-28T23:00:00Z", "2026-04-30T23:00:00Z"},
	} {
		period, err := ParsePeriod(c.period)
		require.NoError(t, err)
		from, err := time.Parse(time.RFC3339, c.from)
		require.NoError(t, err)
		assert.Equal(t, c.before, period.Before(from).Format(time.RFC3339), c)
		assert.Equal(t, c.after, period.After(from).Format(time.RFC3339), c)
	}
}

func TestABareMIsWarnedOf(t *testing.T) {
	for text, warned := range map[string]bool{"6m": true, "6 m": true, "6m15d": true, "6min": false, "6mo": false, "1h6m": false, "6m30s": false, "6d": false} {
		period, err := ParsePeriod(text)
		require.NoError(t, err, text)
		if warned {
			assert.Contains(t, period.Warning(), "6mo", text)
		} else {
			assert.Empty(t, period.Warning(), text)
		}
	}
}
