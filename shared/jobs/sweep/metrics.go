package sweep

import (
	"sexton/shared/core/metrics"
)

// Metrics is what the schedule counts. The zero Metrics counts nothing.
type Metrics struct {
	// counters has one for each of runCounts.
	counters                               [len(runCounts)]metrics.Counter
	failures                               metrics.Counter
	dryRun, rules, due, unfinished, broken metrics.Gauge
}

var runCounts = [...]struct {
	name, help string
	of         func(Outcome) int64
}{
	{"rule_runs", "Runs of the rule.", func(Outcome) int64 { return 1 }},
	{"scanned", "Rows read.", func(o Outcome) int64 { return o.Scanned }},
	{"kept", "Rows read that are not old.", func(o Outcome) int64 { return o.Kept }},
	{"undated", "Kept rows without a usable time.", func(o Outcome) int64 { return o.Undated }},
	{"selected", "Rows that are old.", func(o Outcome) int64 { return o.Selected }},
	{"deleted", "Rows deleted.", func(o Outcome) int64 { return o.Deleted }},
	{"archived", "Rows archived.", func(o Outcome) int64 { return o.Archived }},
	{"dropped", "Tables dropped.", func(o Outcome) int64 { return int64(o.Dropped) }},
	{"changed", "Rows left because they were rewritten after the read.", func(o Outcome) int64 { return o.Changed }},
	{"gone", "Rows that were already absent.", func(o Outcome) int64 { return o.Gone }},
	{"failed", "Rows whose delete was refused.", func(o Outcome) int64 { return o.Failed }},
}

// DeclareMetrics starts the counters of each rule at zero.
func (c Config) DeclareMetrics(job *metrics.Job) Metrics {
	byRule := metrics.Label{Name: "rule"}
	for _, r := range c.Rules {
		byRule.Values = append(byRule.Values, r.Name)
	}
	m := Metrics{
		failures:   job.Counter("rule_failures", "Runs of the sweeper in which the rule met an error, was refused or had left work.", byRule),
		dryRun:     job.Gauge("dry_run", "1 if the rule's last run only counted.", byRule),
		rules:      job.Gauge("rules", "Rules in sexton.yaml."),
		due:        job.Gauge("rules_due", "Rules that had work in the last run."),
		unfinished: job.Gauge("rules_unfinished", "Rules that still had work after the last run."),
		broken:     job.Gauge("rules_failed", "Rules that met an error, were refused or had left work in the last run."),
	}
	for i, count := range runCounts {
		m.counters[i] = job.Counter(count.name, count.help, byRule)
	}
	return m
}

func (m Metrics) countRun(outcome Outcome) {
	for i, count := range runCounts {
		m.counters[i].Add(count.of(outcome), outcome.Rule)
	}
	m.dryRun.Set(metrics.OneIf(outcome.DryRun), outcome.Rule)
}

func (m Metrics) show(totals Totals) {
	m.rules.Set(int64(totals.Rules))
	m.due.Set(int64(totals.Due))
	m.unfinished.Set(int64(totals.Unfinished))
	m.broken.Set(int64(totals.Broken))
}
