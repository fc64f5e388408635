package setup

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"sexton/shared/core/fault"
	"sexton/shared/core/result"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/purge"
)

// Preview is what a drain would do to each hub's first window of tombstones.
type Preview struct {
	DryRun bool `json:"dry_run"`
	purge.Tally
	// MoreMayBeDue says that a window may have been full, and hide what is behind it.
	MoreMayBeDue bool                 `json:"more_may_be_due"`
	Tombstones   []PreviewedTombstone `json:"rows"`
	Run          result.Run           `json:"run"`
	Hubs         []HubResult          `json:"hubs"`
}

// PreviewedTombstone is the outcome that one tombstone would have.
type PreviewedTombstone struct {
	Hub         string            `json:"hub"`
	Token       string            `json:"token"`
	Disposition purge.Disposition `json:"disposition"`
	fault.Error
	Bytes int64 `json:"bytes"`
}

// Preview only reads. It fails if no hub gave its tombstones. Any other failure
// is the error of the preview's Run.
func (s *Session) Preview(ctx context.Context) (Preview, error) {
	hubs, err := s.Selected()
	if err != nil {
		return Preview{}, err
	}
	preview := Preview{DryRun: true, Tally: purge.NewTally(), Tombstones: []PreviewedTombstone{}, Run: result.Start(Name, targetOf(hubs))}
	var more atomic.Bool
	batches, errs := eachHub(hubs, func(hub *Hub) (purge.Batch, error) {
		p, err := hub.Pipeline()
		if err != nil {
			return purge.Batch{}, err
		}
		due, mayBeFull, err := p.Fetcher.Peek(ctx)
		batch := p.Fetcher.Examine(ctx, due, p.Payloads.Preview)
		if mayBeFull || len(batch.Tombstones) < len(due) {
			more.Store(true)
		}
		return batch, err
	})
	if !slices.Contains(errs, nil) {
		return Preview{}, errs[0]
	}
	for i, batch := range batches {
		if outage := batch.Outage(); outage != nil {
			errs[i] = outage
		}
		preview.Hubs = append(preview.Hubs, hubResult(hubs[i], purge.DrainSummary{Tally: batch.Tally()}, errs[i]))
		preview.Hubs[i].SentBack, _ = hubs[i].sentBack(ctx) // a dry run needs no right to Sexton's documents
		preview.Add(batch.Tally())
		for j, outcome := range batch.Outcomes {
			preview.Tombstones = append(preview.Tombstones, PreviewedTombstone{
				Hub: hubs[i].Name(), Token: payload.Redact(batch.Tombstones[j].Token), Disposition: outcome.Disposition(), Error: outcome.Reason, Bytes: outcome.Bytes,
			})
		}
	}
	preview.MoreMayBeDue, preview.Run = more.Load(), preview.Run.End(ctx, cmp.Or(errs...), false)
	return preview, nil
}
