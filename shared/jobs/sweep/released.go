package sweep

// These functions are part of a released API. New code uses package setup,
// which reuses its clients and can close them.

import (
	"context"

	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/core/doctor"
)

// ReadSchedule returns the schedule, or nil if there are no rules. It sends no request.
func ReadSchedule(settings config.Settings) (*Schedule, error) {
	r := settings.Reader()
	rules, budget := ReadRules(r), ReadBudget(r)
	if len(rules) == 0 {
		return nil, r.Err()
	}
	if NeedsTableAccount(rules) {
		table.Open(r)
	}
	if err := config.Join(r.Err(), CheckPlaces(settings, rules)); err != nil {
		return nil, err
	}
	return NewSchedule(rules, budget, NewClients(settings)), nil
}

// ReadStatus is [LoadStatus] for the rules and the store that the settings give.
func ReadStatus(ctx context.Context, settings config.Settings) (*Status, error) {
	r := settings.Reader()
	rules := ReadRules(r)
	if err := r.Err(); err != nil {
		return nil, err
	}
	clients := NewClients(settings)
	defer clients.Close()
	return LoadStatus(ctx, clients, rules)
}

// Diagnose checks the settings, and each rule against its table. It only reads.
func Diagnose(ctx context.Context, settings config.Settings) []doctor.Finding {
	r := settings.Reader()
	checks := Checks{File: r.File(), Rules: ReadRules(r), Clients: NewClients(settings)}
	defer checks.Clients.Close()
	ReadBudget(r)
	if NeedsTableAccount(checks.Rules) || storage.HasAccount(r, table.Settings) {
		table.Open(r)
	}
	checks.SettingsErr = r.Err()
	return checks.Run(ctx)
}
