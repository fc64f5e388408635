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
type Job struct{}

// Describe implements [job.Job].
func (Job) Describe() job.Description {
	return job.Description{Name: setup.Name, FunctionNames: []string{sweeper.Name}, Settings: setup.Settings, Section: config.SweepsSection}
}

// Configured implements [job.Job].
func (Job) Configured(settings config.Settings) bool { return setup.Configured(settings) }

// Commands implements [cli.Job].
func (Job) Commands(a *cli.App) []*cobra.Command { return []*cobra.Command{newCommand(a)} }

// Open implements [job.Job].
func (Job) Open(settings config.Settings, _ *slog.Logger) job.Session { return open(settings) }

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
