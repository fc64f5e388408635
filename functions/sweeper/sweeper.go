// Package sweeper is the timer function that runs the sweep rules of sexton.yaml.
package sweeper

import (
	"context"
	"log/slog"

	"sexton/shared/azure/host"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/sweep"
	"sexton/shared/jobs/sweep/setup"
)

// Name is the function's folder.
const Name = "sweeper"

// Function returns the function. Without rules it does nothing, and with wrong
// settings every invocation fails.
func Function(session *setup.Session) host.Function {
	return host.Function{Name: Name, Run: func(ctx context.Context, request *host.Request) (host.Summary, error) {
		result, err := session.RunOnce(ctx, request.Log)
		switch {
		case fault.Is(err, fault.Settings) && result.Rules == 0:
			return nil, err
		case !session.HasRules():
			return host.Off(Name).Run(ctx, request)
		default:
			return summary(result.Totals), err
		}
	}}
}

func summary(totals sweep.Totals) host.Summary {
	return append(sweep.CountAttrs(totals.Counts),
		slog.Int("rules", totals.Rules), slog.Int("rules_due", totals.Due),
		slog.Int("rules_unfinished", totals.Unfinished), slog.Int("rules_failed", totals.Broken))
}
