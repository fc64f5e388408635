package erasecmd

import (
	"sexton/functions/eraser"
	"sexton/handler/internal/job"
	"sexton/shared/core/metrics"
	"sexton/shared/jobs/erase"
)

var outcomeHelp = map[erase.Outcome]string{
	erase.OutcomeCompleted: "Tasks completed.",
	erase.OutcomeRetained:  "Tasks that ended with data that soft delete still keeps.",
	erase.OutcomeHeld:      "Attempts that a guard or a grace period held back.",
	erase.OutcomePaused:    "Attempts that ran out of time.",
	erase.OutcomeFailed:    "Attempts that failed, and will be repeated.",
	erase.OutcomeAbandoned: "Tasks given up.",
	erase.OutcomeLost:      "Attempts whose result could not be stored.",
	erase.OutcomeLocked:    "Tasks passed over because their row was locked.",
}

func (s session) Timers() ([]job.Timer, error) {
	if !s.configured {
		return nil, nil
	}
	return []job.Timer{job.EveryFiveMinutes(eraser.Function(s.Session), s.settingsErr)}, nil
}

func (s session) Metrics(m *metrics.Job) {
	// The application may enqueue a type that sexton.yaml lacks.
	byType := metrics.Label{Name: "type", Values: append([]string{metrics.Other}, s.types...)}
	var messages []string
	for outcome, help := range outcomeHelp {
		message := "task " + string(outcome)
		m.Lines(eraser.Name, byType, message).Count(string(outcome), help)
		messages = append(messages, message)
	}
	// A line's "deleted" is that of all the task's attempts.
	attempts := m.Lines(eraser.Name, byType, messages...)
	attempts.SumAs("deleted", "attempt_deleted", "Rows and blobs deleted.")
	attempts.SumAs("anonymised", "attempt_anonymised", "Rows anonymised.")

	summary := m.Lines(eraser.Name, metrics.Label{}, "summary")
	summary.Last("overdue", "Tasks that were overdue after the last run.")
	summary.Last("out_of_time", "1 if the last run ended with work left that was due.")
}
