// Package result owns the fields that the result of every job has in common.
package result

import (
	"context"
	"time"

	"sexton/shared/core/fault"
)

// Ending says how a run ended. Each has its own exit code.
type Ending string

// The endings.
const (
	// Complete means that the run did all that it was asked to.
	Complete Ending = "complete"
	// Incomplete means that it ran to its end, but some items are still there.
	Incomplete  Ending = "incomplete"
	Interrupted Ending = "interrupted"
	Failed      Ending = "failed"
)

// Run describes one run of a job.
type Run struct {
	Job string `json:"job"`
	// Target is what the run worked on, by names from the operator's settings.
	Target    string    `json:"target"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at"`
	Ending    Ending    `json:"ending"`
	// Error is set if the ending is Failed.
	Error *fault.Error `json:"error,omitempty"`
}

// Start begins a run now.
func Start(job, target string) Run {
	return Run{Job: job, Target: target, StartedAt: now()}
}

// End ends the run now. Err is what stopped it, and itemsLeft says that
// something which it was asked to delete is still there.
func (r Run) End(ctx context.Context, err error, itemsLeft bool) Run {
	r.EndedAt = now()
	switch {
	case ctx.Err() == context.Canceled:
		r.Ending = Interrupted
	case err != nil:
		r.Ending, r.Error = Failed, fault.Of(err)
	case itemsLeft:
		r.Ending = Incomplete
	default:
		r.Ending = Complete
	}
	return r
}

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }
