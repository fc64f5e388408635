// Package setup wires the sweep job: [Read] validates its settings, and
// [Config.Open] makes the clients that functions and commands share.
package setup

import (
	"slices"
	"time"

	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/jobs/sweep"
)

// Name is the job's name in results and in `sexton status`.
const Name = "sweep"

// Settings names what the job reads, apart from AzureWebJobsStorage and SEXTON_CONFIG.
var Settings = slices.Concat(
	storage.AccountSettings(table.Settings), storage.AccountSettings(table.Settings+"_*"),
	storage.AccountSettings(sweep.ArchiveSettings), storage.AccountSettings(sweep.ArchiveSettings+"_*"),
	[]string{sweep.BudgetSetting},
)

// Configured reports whether there is a rule, valid or not, or a setting of the job.
func Configured(settings config.Settings) bool { return sweep.Configured(settings) }

// Config is the job's settings, in parts that can be wrong independently.
type Config struct {
	// File is the path of sexton.yaml.
	File   string
	Rules  config.Part[[]sweep.Rule]
	Budget config.Part[time.Duration]
	// TableAccount has an error if it is not set. HasTableAccount tells that from a wrong value.
	TableAccount    config.Part[storage.Account]
	HasTableAccount bool
	// placeErr is why the rules have nowhere to keep their documents.
	placeErr error
	// settings gives the accounts that rules and flags name.
	settings config.Settings
}

// Read validates the settings and opens nothing. It always returns a Config.
// The error names every problem that keeps the scheduled job from running.
func Read(settings config.Settings) (*Config, error) {
	r := settings.Reader()
	c := &Config{
		settings:        settings,
		File:            r.File(),
		Rules:           config.ReadPart(settings, sweep.ReadRules),
		Budget:          config.ReadPart(settings, sweep.ReadBudget),
		TableAccount:    config.ReadPart(settings, table.ReadAccount),
		HasTableAccount: storage.HasAccount(r, table.Settings),
	}
	c.placeErr = sweep.CheckPlaces(settings, c.Rules.Value)
	return c, c.scheduleErr(c.TableAccount.Err, c.placeErr)
}

// scheduleErr leaves out the errors of the two accounts if no rule needs them,
// and that of the table account if a rule has another.
func (c *Config) scheduleErr(tableErr, placeErr error) error {
	if len(c.Rules.Value) == 0 {
		return config.Join(c.Rules.Err, c.Budget.Err)
	}
	if !sweep.NeedsTableAccount(c.Rules.Value) {
		tableErr = nil
	}
	return config.Join(c.Rules.Err, c.Budget.Err, tableErr, placeErr)
}
