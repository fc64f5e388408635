package sweeper

import (
	"context"

	"sexton/shared/azure/host"
	"sexton/shared/jobs/sweep"
)

// New is [Function] for a schedule from [sweep.ReadSchedule]. With none it does nothing.
func New(schedule *sweep.Schedule) host.Function {
	if schedule == nil {
		return host.Off(Name)
	}
	return host.Function{Name: Name, Run: func(ctx context.Context, request *host.Request) (host.Summary, error) {
		totals, err := schedule.Run(ctx, request.Log)
		return summary(totals), err
	}}
}
