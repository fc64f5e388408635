package sweepcmd

import (
	"sexton/functions/sweeper"
	"sexton/handler/internal/job"
	"sexton/shared/core/metrics"
)

func (s session) Timers() ([]job.Timer, error) {
	if s.settingsErr == nil && !s.HasRules() {
		return nil, nil
	}
	s.Replicated = true
	return []job.Timer{job.EveryFiveMinutes(sweeper.Function(s.Session), s.settingsErr)}, nil
}

func (s session) Metrics(m *metrics.Job) {
	byRule := metrics.Label{Name: "rule"}
	for _, rule := range s.config.Rules.Value {
		byRule.Values = append(byRule.Values, rule.Name)
	}
	ran := m.Lines(sweeper.Name, byRule, "rule ran")
	ran.Count("rule_runs", "Runs of the rule.")
	ran.Last("dry_run", "1 if the rule's last run only counted.")
	ran.Sum("scanned", "Rows read.")
	ran.Sum("kept", "Rows read that are not old.")
	ran.Sum("undated", "Kept rows without a usable time.")
	ran.Sum("selected", "Rows that are old.")
	ran.Sum("deleted", "Rows deleted.")
	ran.Sum("archived", "Rows archived.")
	ran.Sum("dropped", "Tables dropped.")
	ran.Sum("changed", "Rows left because they were rewritten after the read.")
	ran.Sum("gone", "Rows that were already absent.")
	ran.Sum("failed", "Rows whose delete was refused.")
	m.Lines(sweeper.Name, byRule, "rule failed").Count("rule_failures", "Runs of the sweeper in which the rule met an error, was refused or had left work.")

	summary := m.Lines(sweeper.Name, metrics.Label{}, "summary")
	summary.Last("rules", "Rules in sexton.yaml.")
	summary.Last("rules_due", "Rules that had work in the last run.")
	summary.Last("rules_unfinished", "Rules that still had work after the last run.")
	summary.Last("rules_failed", "Rules that met an error, were refused or had left work in the last run.")
}
