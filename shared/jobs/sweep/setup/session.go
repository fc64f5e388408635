package setup

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/core/doctor"
	"sexton/shared/core/result"
	"sexton/shared/jobs/sweep"
)

// Session is the job with its clients. Its methods may be called concurrently,
// and each fails only with the problems of the settings that it needs.
type Session struct {
	// Replicated is [sweep.Schedule.Replicated]. Set it before the first run.
	Replicated bool

	config  *Config
	clients *sweep.Clients
}

// Open returns a session that makes each client at its first use. It sends no request.
func (c *Config) Open() *Session {
	return &Session{config: c, clients: sweep.NewClients(c.settings)}
}

// Close closes the session's connections.
func (s *Session) Close() { s.clients.Close() }

// HasRules reports whether sexton.yaml has sweep rules. It is also true if they
// cannot be read, so that a broken file does not pass for a job that is off.
func (s *Session) HasRules() bool {
	return len(s.config.Rules.Value) > 0 || s.config.Rules.Err != nil
}

// Result is what one scheduled run did.
type Result struct {
	sweep.Totals
	Run result.Run `json:"run"`
}

// RunOnce runs the rules that are due, within the budget.
func (s *Session) RunOnce(ctx context.Context, log *slog.Logger) (Result, error) {
	c := s.config
	run := result.Start(Name, TableNames(c.Rules.Value))
	var totals sweep.Totals
	_, tableErr := s.Tables()
	err := c.scheduleErr(tableErr, c.placeErr)
	if err == nil && s.HasRules() {
		schedule := sweep.NewSchedule(c.Rules.Value, c.Budget.Value, s.clients)
		schedule.Replicated = s.Replicated
		totals, err = schedule.Run(ctx, log)
	}
	return Result{Totals: totals, Run: run.End(ctx, err, totals.Unfinished > 0)}, err
}

// TableNames returns the target of a run of those rules.
func TableNames(rules []sweep.Rule) string {
	var names []string
	for _, rule := range rules {
		names = append(names, rule.Table)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

// Status returns nil if there is nothing to tell. With AzureWebJobsStorage
// it needs no table account, and sexton.yaml may be absent but not broken.
func (s *Session) Status(ctx context.Context) (*sweep.Status, error) {
	if err := config.Join(s.config.Rules.Err, s.config.placeErr); err != nil {
		return nil, err
	}
	return sweep.LoadStatus(ctx, s.clients, s.config.Rules.Value)
}

// Check checks the settings, and each rule against its table. It only reads.
func (s *Session) Check(ctx context.Context) []doctor.Finding {
	c := s.config
	_, tableErr := s.Tables()
	settingsErr := c.scheduleErr(tableErr, nil)
	if c.HasTableAccount {
		// Sweeps by hand use the account even if there are no rules.
		settingsErr = config.Join(settingsErr, tableErr)
	}
	return sweep.Checks{File: c.File, Rules: c.Rules.Value, Clients: s.clients, SettingsErr: settingsErr}.Run(ctx)
}

// Tables returns the client of TABLE_STORAGE_*.
func (s *Session) Tables() (*table.Client, error) { return s.clients.Tables("") }

// Clients returns the accounts for a sweep or a restore by hand, which need no host storage.
func (s *Session) Clients() *sweep.Clients { return s.clients }

// RunOf returns the common result fields of a sweep by hand.
func RunOf(ctx context.Context, outcome sweep.Outcome) result.Run {
	var err error
	if outcome.Error != nil {
		err = outcome.Error
	}
	rowsLeft := outcome.Failed > 0 || outcome.Problem != nil || outcome.Ending == sweep.MaxDeletes && !outcome.DryRun
	run := result.Run{Job: Name, Target: outcome.Table, StartedAt: outcome.StartedAt}.End(ctx, err, rowsLeft)
	run.EndedAt = outcome.StartedAt.Add(time.Duration(outcome.DurationMS) * time.Millisecond)
	// A deadline can stop a run too, and such a run must not read as complete.
	if outcome.Ending == sweep.Stopped && run.Ending == result.Complete {
		run.Ending = result.Interrupted
	}
	return run
}
