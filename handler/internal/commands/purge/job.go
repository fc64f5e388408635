// Package purgecmd is the purge's commands and their text, and its functions.
package purgecmd

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sexton/functions/aggregator"
	"sexton/functions/deleter"
	"sexton/functions/fetcher"
	"sexton/handler/internal/cli"
	"sexton/handler/internal/job"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/setup"
	"sexton/shared/jobs/purge/status"
)

// Job deletes the payloads that the scheduler has tombstones for.
var Job = cli.Job{Job: narrowedTo(new("")), Commands: func(a *cli.App) []*cobra.Command {
	return []*cobra.Command{drainCommand(a), enableCommand(a), disableCommand(a), auditCommand(a), leftoversCommand(a), deletedCommand(a), restoreCommand(a)}
}}

// narrowedTo returns the job on the hub that --hub will name, or on all.
func narrowedTo(hub *string) job.Job {
	// --hub asks for the purge, so it must not be passed over as off.
	configured := func(settings config.Settings) bool { return setup.Configured(settings) || *hub != "" }
	return job.Job{
		Name: setup.Name, FunctionNames: []string{fetcher.Name, deleter.Name, aggregator.Name}, Settings: setup.Settings,
		Configured: configured, Places: places,
		WithFlags: func(flags *pflag.FlagSet) job.Job { return narrowedTo(hubFlag(flags)) },
		Open: func(settings config.Settings, log *slog.Logger) job.Parts {
			c := read(settings)
			c.Only = *hub
			s := session{Session: c.Open(log), configured: configured(settings), log: log}
			return job.Parts{Functions: s.Functions, Timers: s.Timers, Metrics: s.Metrics, Status: s.Status, Check: s.Check, Close: s.Close}
		},
	}
}

// hubFlag adds --hub. Give its value to [setup.Session.Select] or [setup.Session.RecordsOf].
func hubFlag(flags *pflag.FlagSet) *string {
	name := new("")
	flags.Var((*hubName)(name), "hub", "work only on the hub of this `NAME`")
	return name
}

// hubName refuses an empty name, as an unset shell variable gives, which would mean all hubs.
type hubName string

func (n *hubName) String() string { return string(*n) }
func (n *hubName) Type() string   { return "string" }

func (n *hubName) Set(name string) error {
	if *n = hubName(strings.TrimSpace(name)); *n == "" {
		return errors.New("name a hub, or leave the flag out")
	}
	return nil
}

// read leaves the problems to the session, whose methods return those that concern them.
func read(settings config.Settings) *setup.Config {
	c, _ := setup.Read(settings)
	return c
}

type session struct {
	*setup.Session
	configured bool
	log        *slog.Logger
}

// Status shows the app's purge to anyone who has its AzureWebJobsStorage,
// with or without the purge's own settings.
func (s session) Status(ctx context.Context) (job.Report, error) {
	shown, err := s.Session.Status(ctx)
	if !s.configured && (fault.Is(err, fault.Settings) || shown.State == status.NeverRun) {
		return nil, nil
	}
	return statusReport(shown), err
}

// withAdvice explains the error that only the scheduler's side can end.
func withAdvice(err error) error {
	if purge.Advice(err) != "" {
		return cli.FailBecause(err, purge.Advice(err))
	}
	return err
}
