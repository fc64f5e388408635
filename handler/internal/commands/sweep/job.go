// Package sweepcmd is the sweep's command and its text, and its function.
package sweepcmd

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"sexton/functions/sweeper"
	"sexton/handler/internal/cli"
	"sexton/handler/internal/job"
	"sexton/shared/azure/host"
	"sexton/shared/core/config"
	"sexton/shared/jobs/sweep/setup"
)

// Job deletes Table Storage rows past their retention.
var Job = cli.Job{
	Job: job.Job{
		Name: setup.Name, FunctionNames: []string{sweeper.Name}, Settings: setup.Settings, Section: config.SweepsSection,
		Configured: setup.Configured, Places: places, Open: parts,
	},
	Commands: func(a *cli.App) []*cobra.Command { return []*cobra.Command{newCommand(a)} },
}

func parts(settings config.Settings, _ *slog.Logger) job.Parts {
	s := open(settings)
	return job.Parts{Functions: s.Functions, Timers: s.Timers, Metrics: s.Metrics, Status: s.Status, Check: s.Check, Close: s.Close}
}

type session struct {
	*setup.Session
	config *setup.Config
	// settingsErr is what keeps the scheduled job from running.
	settingsErr error
}

func open(settings config.Settings) session {
	c, err := setup.Read(settings)
	return session{Session: c.Open(), config: c, settingsErr: err}
}

func (s session) Functions() ([]host.Function, error) {
	if s.settingsErr != nil {
		return nil, s.settingsErr
	}
	return []host.Function{sweeper.Function(s.Session)}, nil
}

func (s session) Status(ctx context.Context) (job.Report, error) {
	status, err := s.Session.Status(ctx)
	if status == nil {
		return nil, err
	}
	return statusReport{status}, nil
}
