package purge

import (
	"context"
	"slices"
	"sync/atomic"

	"sexton/shared/core/parallel"
	"sexton/shared/core/result"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge/dispositions"
)

// Preview is what a drain would do to each hub's first window of tombstones.
type Preview struct {
	DryRun bool `json:"dry_run"`
	dispositions.Tally
	// MoreMayBeDue says that a window may have been full, and hide what is behind it.
	MoreMayBeDue bool                 `json:"more_may_be_due"`
	Tombstones   []PreviewedTombstone `json:"rows"`
	Run          result.Run           `json:"run"`
	Hubs         []HubResult          `json:"hubs"`
}

// PreviewedTombstone is the outcome that one tombstone would have.
type PreviewedTombstone struct {
	Hub         string                `json:"hub"`
	Token       string                `json:"token"`
	Disposition scheduler.Disposition `json:"disposition"`
	Service     string                `json:"service,omitempty"`
	Cause       payload.Cause         `json:"cause"`
	Status      int                   `json:"status,omitempty"`
	Code        string                `json:"code,omitempty"`
	Bytes       int64                 `json:"bytes"`
}

// Preview only reads. It fails if no hub gave its tombstones. Any other failure
// is the error of the preview's Run.
func (j *Job) Preview(ctx context.Context) (Preview, error) {
	preview := Preview{DryRun: true, Tally: dispositions.NewTally(), Tombstones: []PreviewedTombstone{}, Run: result.Start(Name, j.target())}
	var more atomic.Bool
	batches, errs := parallel.Map(j.Hubs, len(j.Hubs), func(h *Hub) (dispositions.Batch, error) {
		due, mayBeFull, err := h.fetcher.Peek(ctx)
		batch := h.fetcher.Preview(ctx, due, h.payloads.Check)
		if mayBeFull || len(batch.Tombstones) < len(due) {
			more.Store(true)
		}
		return batch, err
	})
	anyFetched := slices.Contains(errs, nil)
	for i, batch := range batches {
		settings := j.Hubs[i].Config
		if outage := batch.Outage(); outage != nil {
			errs[i] = outage
		}
		preview.Hubs = append(preview.Hubs, hubResult(settings, DrainSummary{Tally: batch.Tally()}, errs[i]))
		preview.Hubs[i].SentBack, _ = j.documents.SentBack(ctx, settings) // a dry run needs no right to Sexton's documents
		preview.Add(batch.Tally())
		for n, outcome := range batch.Outcomes {
			call := outcome.Failure()
			preview.Tombstones = append(preview.Tombstones, PreviewedTombstone{
				Hub: settings.Name, Token: payload.Redact(batch.Tombstones[n].Token), Disposition: dispositions.Of(outcome.Cause),
				Cause: outcome.Cause, Service: call.Service, Status: call.Status, Code: call.Code, Bytes: outcome.Bytes,
			})
		}
	}
	var err error
	if preview.Hubs, err = j.withRefused(preview.Hubs, ""); !anyFetched {
		return Preview{}, err
	}
	preview.MoreMayBeDue, preview.Run = more.Load(), preview.Run.End(ctx, err, false)
	return preview, nil
}
