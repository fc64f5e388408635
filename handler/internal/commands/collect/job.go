// Package collectcmd is the collector's commands and their text. The job has no
// function: a person starts it.
package collectcmd

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"sexton/handler/internal/cli"
	"sexton/handler/internal/job"
	"sexton/shared/core/config"
	"sexton/shared/durable/hub"
	"sexton/shared/jobs/collect/setup"
)

// Job deletes the payloads that nothing refers to and no tombstone names.
var Job = cli.Job{Job: job.Job{Name: setup.Name, Settings: hub.SettingNames, Open: parts}, Commands: commands}

func parts(settings config.Settings, _ *slog.Logger) job.Parts {
	status := setup.OpenStatus(settings)
	return job.Parts{Close: status.Close, Status: func(ctx context.Context) (job.Report, error) {
		collections, err := status.Collections(ctx)
		if len(collections) == 0 {
			return nil, err
		}
		return statusReport{collections}, nil
	}}
}

func commands(a *cli.App) []*cobra.Command {
	cmd := &cobra.Command{
		Use:   "collect",
		Short: "Find and delete the orphaned payloads that have no tombstone",
		Long: `Collect finds payload blobs that no instance, history or entity refers to any more.
It reaches what the purge cannot: blobs retired before ` + "`sexton enable`" + `, and v1 tokens.

Plan changes nothing. A day later, apply scans again and deletes what both scans found.`,
		Example: `  sexton collect plan --out plan.jsonl --longest-signal-delay 0
  sexton collect list plan.jsonl
  sexton collect apply plan.jsonl --no-other-hubs`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(planCommand(a), listCommand(a), applyCommand(a))
	return []*cobra.Command{cmd}
}
