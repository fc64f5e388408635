// Package erasecmd is the erase job's commands and their text, and its function.
package erasecmd

import (
	"context"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"sexton/functions/eraser"
	"sexton/handler/internal/cli"
	"sexton/handler/internal/job"
	"sexton/shared/azure/host"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/setup"
)

const withoutConfig = "No type of erasure is known here, so unfinished tasks show as waiting and none is run."

// Job erases what deleted tenants left behind.
var Job = cli.Job{
	Job: job.Job{
		Name: setup.Name, FunctionNames: []string{eraser.Name}, Settings: setup.Settings,
		Section: config.ErasuresSection, Switch: setup.DatabaseSetting, NoDocuments: true,
		Configured: setup.Configured, Places: places, Open: parts,
	},
	Commands: commands,
}

func parts(settings config.Settings, _ *slog.Logger) job.Parts {
	s := open(settings)
	return job.Parts{Functions: s.Functions, Timers: s.Timers, Metrics: s.Metrics, Status: s.Status, Check: s.Check, Close: s.Close}
}

type session struct {
	*setup.Session
	configured bool
	types      []string
	// settingsErr is what keeps the job from running.
	settingsErr error
}

func open(settings config.Settings) session {
	c, err := setup.Read(settings)
	return session{Session: c.Open(), configured: setup.Configured(settings), types: c.Types(), settingsErr: err}
}

func (s session) Functions() ([]host.Function, error) {
	if s.settingsErr != nil {
		return nil, s.settingsErr
	}
	return []host.Function{eraser.Function(s.Session)}, nil
}

func (s session) Status(ctx context.Context) (job.Report, error) {
	if !s.configured {
		return nil, nil
	}
	health, err := s.Health(ctx)
	return statusReport(health), err
}

func commands(a *cli.App) []*cobra.Command {
	erase := &cobra.Command{
		Use:   "erase",
		Short: "Erase deleted tenants' data through a task queue",
		Long: `Erase what a deleted tenant left in SQL tables, Table Storage and blobs.

A task is a row of sexton_erasure_task in the database of ERASE_DATABASE_URL.
What each type of task erases stands under erasures: in sexton.yaml.`,
		Example: "  sexton erase init\n  sexton erase preview events t1\n  sexton erase add events t1\n  sexton erase run\n  sexton erase show 1",
	}
	erase.AddCommand(initCommand(a), suggestCommand(a), previewCommand(a), addCommand(a), listCommand(a), showCommand(a), retryCommand(a), cancelCommand(a), runCommand(a))
	return []*cobra.Command{erase}
}

// withDesk runs a command's work on the open queue.
func withDesk(a *cli.App, work func(*setup.Desk) error) error {
	session := open(a.Settings)
	defer session.Close()
	desk, err := session.Desk()
	if err != nil {
		return err
	}
	a.WarnOfMissingConfig(withoutConfig)
	return withDatabaseFix(work(desk))
}

// withDatabaseFix adds what to do to a failure of the database.
func withDatabaseFix(err error) error {
	if failure, ok := errors.AsType[*fault.Error](err); ok && failure.Cause != fault.Internal {
		return cli.FailBecause(failure, failure.Error()+"; "+setup.DatabaseMend(failure))
	}
	return err
}
