// Package sweeper is the timer function that runs the sweep rules of sexton.yaml.
package sweeper

import (
	"context"
	"log/slog"

	"sexton/shared/azure/host"
	"sexton/shared/jobs/sweep"
)

// Name is the function's folder.
const Name = "sweeper"

// Function returns the function. Without rules it does nothing.
func Function(schedule *sweep.Schedule) host.Function {
	return host.Function{Name: Name, Run: func(ctx context.Context, request *host.Request) (host.Summary, error) {
		totals, err := schedule.Run(ctx, request.Log)
		if totals.Rules == 0 {
			return host.Off(Name).Run(ctx, request)
		}
		return append(sweep.CountAttrs(totals.Counts),
			slog.Int("rules", totals.Rules), slog.Int("rules_due", totals.Due),
			slog.Int("rules_unfinished", totals.Unfinished), slog.Int("rules_failed", totals.Broken)), err
	}}
}
