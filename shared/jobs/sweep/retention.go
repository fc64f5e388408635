package sweep

// This file notices a rule that keeps less than half of what it did, as after a lost digit.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"sexton/shared/core/config"
	"sexton/shared/core/digest"
)

// retention is how far back a rule keeps rows: an age, or else a date. The zero retention is none.
type retention struct {
	olderThan config.Period
	before    time.Time
}

func (rule Rule) retention() retention { return retention{rule.olderThan, rule.before} }

// parseRetention reads what older_than or before would.
func parseRetention(text string) (retention, error) {
	if before, err := parseMoment(text); err == nil {
		return retention{before: before}, nil
	}
	age, err := parseAge(text)
	return retention{olderThan: age}, err
}

// length gives each month 30 days, so that 6mo is half of 1y on every date.
func (r retention) length(now time.Time) time.Duration {
	if r.olderThan.IsZero() {
		return now.Sub(r.before)
	}
	return time.Duration(r.olderThan.Months())*30*day + r.olderThan.Fixed()
}

// isAbout lets 1y stand for 365d, and for the days that an earlier release's checkpoint shows.
func (r retention) isAbout(other retention, now time.Time) bool {
	return r != retention{} && (r.length(now)-other.length(now)).Abs() <= other.length(now)/30
}

// String is what a rule would state.
func (r retention) String() string {
	switch months := r.olderThan.Months(); {
	case r.olderThan.IsZero():
		return strings.TrimSuffix(r.before.Format(time.RFC3339Nano), "T00:00:00Z")
	case months == 0:
		return spellDuration(r.olderThan.Fixed())
	case r.olderThan.Fixed() == 0:
		return fmt.Sprint(months, "mo")
	default:
		return fmt.Sprint(months, "mo", spellDuration(r.olderThan.Fixed()))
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

func (r retention) describe() string {
	if r.olderThan.IsZero() {
		return "since " + r.String()
	}
	return "for " + r.olderThan.String()
}

func (r retention) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r *retention) UnmarshalText(text []byte) (err error) {
	*r, err = parseRetention(string(text))
	return err
}

// retentions is what is stored of the rules that have deleted in one table account. It is apart
// from the checkpoints, so that neither an edit nor a new name makes a rule forget.
type retentions struct {
	Version int `json:"version"`
	// Rules has the latest last.
	Rules []applied `json:"rules"`
}

const retentionsVersion = 1

func (retentions) FormatVersion() int { return retentionsVersion }

// applied is the retention with which a rule last ran. A dry run and a refused one leave none.
type applied struct {
	Rule string `json:"rule"`
	// Table is a name or a pattern, as it was typed.
	Table string `json:"table"`
	// Selection is a hash of the prefix and the filter. It tells apart two apps' rules of one name.
	Selection     string    `json:"selection"`
	Keeps         retention `json:"keeps"`
	ShortenedFrom retention `json:"shortened_from,omitzero"`
}

func (rule Rule) applied() applied {
	return applied{
		Rule: rule.Name, Table: rule.Table, Selection: digest.V1(fmt.Sprintf("%q %q", rule.prefix, rule.filter)),
		Keeps: rule.retention(), ShortenedFrom: rule.shortenedFrom,
	}
}

// applied returns false if an earlier release's checkpoint shows no retention that took effect.
func (c checkpoint) applied(rule string) (applied, bool) {
	// The pass's times differ by the age, and by a little that the clocks differed.
	age := c.Pass.StartedAt.Sub(c.Pass.Cutoff)
	unit := time.Minute
	if age > 2*day {
		unit = day
	}
	period, err := config.ParsePeriod(spellDuration(age.Round(unit)))
	return applied{Rule: rule, Table: c.LastRun.Table, Keeps: retention{olderThan: period}}, err == nil && !c.LastRun.DryRun
}

func (a applied) isOf(rule Rule) bool {
	return a.Rule == rule.Name && strings.EqualFold(a.Table, rule.Table)
}

func (a applied) isSameRule(other applied) bool {
	return a.Rule == other.Rule && strings.EqualFold(a.Table, other.Table) && a.Selection == other.Selection
}

// isLongestOf reports whether a retention is among the others, and none of them is longer. It need not be stored
// again: as the latest, it would make another app's shorter rule on the same table look like a new cut at every run.
func (a applied) isLongestOf(others []applied, now time.Time) bool {
	isLonger := func(other applied) bool { return other.Keeps.length(now) > a.Keeps.length(now) }
	return slices.Contains(others, a) && !slices.ContainsFunc(others, isLonger)
}

// precedes reports whether a retention applied to a table of the target's, by a rule that the target may
// have replaced. Another rule that still stands in the file as it was has its own rows, and its own retention.
func (a applied) precedes(t Target, rules []Rule) bool {
	if !a.isOf(t.Rule) && slices.ContainsFunc(rules, func(other Rule) bool { return a.isOf(other) && !other.DryRun }) {
		return false
	}
	if strings.EqualFold(a.Table, t.Rule.Table) || t.Rule.takes(a.Table) {
		return true
	}
	pattern, err := parsePattern(a.Table)
	earlier := Rule{Table: a.Table, pattern: pattern}
	return err == nil && (earlier.takes(t.Rule.Table) || slices.ContainsFunc(t.Tables, earlier.takes))
}

// since returns what has applied to the target's tables from the rule's own last run on, and whether there was one.
func (r retentions) since(t Target, rules []Rule) (earlier []applied, hasRun bool) {
	own := t.Rule.applied()
	for _, a := range slices.Backward(r.Rules) {
		if a.precedes(t, rules) {
			earlier = append(earlier, a)
		}
		if a.isSameRule(own) {
			return earlier, true
		}
	}
	return earlier, false
}

// with returns the document after a run of the rule.
func (r retentions) with(rule Rule) retentions {
	own := rule.applied()
	return retentions{Version: retentionsVersion, Rules: append(slices.DeleteFunc(slices.Clone(r.Rules), own.isSameRule), own)}
}

// checkCut returns a [Problem] if the rule keeps less than half of the longest earlier retention, and does not say so.
func (rule Rule) checkCut(earlier []applied, now time.Time) error {
	if len(earlier) == 0 {
		return nil
	}
	longest := slices.MaxFunc(earlier, func(a, b applied) int { return cmp.Compare(a.Keeps.length(now), b.Keeps.length(now)) })
	was := longest.Keeps
	if rule.retention().length(now) >= was.length(now)/2 {
		return nil
	}
	fix := fmt.Sprintf("correct the rule or, if that is meant, add `shortened_from: %s` to it", was)
	if rule.shortenedFrom.isAbout(was, now) {
		if !longest.ShortenedFrom.isAbout(was, now) {
			return nil
		}
		fix = fmt.Sprintf("its shortened_from stood there before this cut, so it does not count: "+
			"correct the rule or, if the cut is meant, run it once with %s and without shortened_from first", was)
	}
	return &Problem{
		Cause:  RetentionCut,
		Detail: fmt.Sprintf("the rule waits, since it would keep rows %s where %s kept them %s, which is a cut by more than half", rule.retention().describe(), longest.describeRule(rule), was.describe()),
		Fix:    fix,
	}
}

func (a applied) describeRule(beside Rule) string {
	if a.Rule == beside.Name {
		return "it"
	}
	return "the rule " + a.Rule
}
