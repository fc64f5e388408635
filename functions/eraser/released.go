package eraser

import (
	"context"

	"sexton/shared/azure/host"
	"sexton/shared/jobs/erase/setup"
)

// This file keeps names that an earlier release exported. Sexton no longer uses them.

// New is [Function] with a session of its own for each invocation.
func New(job *setup.Job) host.Function {
	return host.Function{Name: Name, Run: func(ctx context.Context, request *host.Request) (host.Summary, error) {
		session := job.Open()
		defer session.Close()
		return Function(session).Run(ctx, request)
	}}
}
