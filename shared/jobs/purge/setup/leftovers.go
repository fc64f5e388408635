package setup

import (
	"context"
	"log/slog"
	"slices"

	"sexton/shared/core/fault"
	"sexton/shared/core/result"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/leftovers"
)

// Why a leftover is not put through the delete.
const (
	// Shortened is a token that lost a part when it was recorded, and may name another blob.
	Shortened fault.Cause = "shortened"
	// WrittenLater is a blob that is newer than its record, and so not the one that was tombstoned.
	WrittenLater fault.Cause = "written_later"
)

// ByLeftovers names `sexton leftovers purge` in the record of deletes.
const ByLeftovers = "leftovers purge"

// LeftoversResult is what became of the leftovers, or would in a dry run.
type LeftoversResult struct {
	DryRun bool `json:"dry_run"`
	purge.Tally
	// Remaining counts the entries that stay on the list.
	Remaining int64 `json:"remaining"`
	Omitted
	Recorded
	Run result.Run `json:"run"`
}

// LeftoversOptions says which leftovers to purge, and how.
type LeftoversOptions struct {
	Wanted func(leftovers.Entry) bool
	DryRun bool
	// OnBatch sees the counts so far.
	OnBatch func(LeftoversResult)
}

// PurgeLeftovers puts the record's entries through the checked delete under
// today's settings. Only a blob that storage says is gone leaves the list.
func (s *Session) PurgeLeftovers(ctx context.Context, record Leftovers, options LeftoversOptions) (LeftoversResult, error) {
	hubs, err := s.Selected()
	if err != nil {
		return LeftoversResult{}, err
	}
	pipelines, errs := eachHub(hubs, (*Hub).Pipeline)
	if !options.DryRun {
		if pipelines, errs, err = s.prepared(ctx, hubs); err != nil {
			return LeftoversResult{}, err
		}
	}
	run := leftoversRun{options: options, result: LeftoversResult{DryRun: options.DryRun, Tally: purge.NewTally(), Run: result.Start(Name, targetOf(hubs))}}
	for i, hub := range hubs {
		run.hubs = append(run.hubs, &leftoversHub{id: hub.ID(), pipeline: pipelines[i], err: errs[i]})
	}
	run.result.Omitted, err = record.Revisit(ctx, options.Wanted, run.visit)
	if !options.DryRun {
		run.result.Recorded = closeRecord(ctx, pipelines, slog.New(slog.DiscardHandler))
	}
	for _, hub := range run.hubs {
		if err == nil && (hub.err != nil || !hub.answered) {
			err = hub.failure()
		}
	}
	eachHub(hubs, func(hub *Hub) (struct{}, error) { return struct{}{}, hub.FlushStatus(ctx) }) // the totals are approximate
	run.result.Run = run.result.Run.End(ctx, err, (run.result.Remaining > 0 && !options.DryRun) || run.result.Any())
	return run.result, nil
}

type leftoversRun struct {
	options LeftoversOptions
	hubs    []*leftoversHub
	result  LeftoversResult
}

type leftoversHub struct {
	id       string
	pipeline *Pipeline
	// err, once set, is the outcome of all further entries.
	err        error
	answered   bool
	outage     *fault.Error
	outageRows int
}

func (h *leftoversHub) failure() error {
	if h.err == nil && h.outage != nil {
		return h.outage
	}
	return h.err
}

func (r *leftoversRun) visit(ctx context.Context, entries []leftovers.Entry) (gone []bool) {
	outcomes := make([]purge.Outcome, len(entries))
	places := map[*leftoversHub][]int{}
	for i, entry := range entries {
		hub := r.hubOf(entry)
		switch {
		case entry.Shortened:
			outcomes[i].Reason.Cause = Shortened
		case hub.err != nil:
			outcomes[i].Reason = *fault.Of(hub.err)
		default:
			places[hub] = append(places[hub], i)
		}
	}
	for hub, places := range places {
		own := make([]leftovers.Entry, len(places))
		for i, place := range places {
			own[i] = entries[place]
		}
		for i, outcome := range hub.purge(ctx, own, r.options.DryRun) {
			outcomes[places[i]] = outcome
		}
	}
	for _, outcome := range outcomes {
		if r.result.Count(outcome); !outcome.Gone() {
			r.result.Remaining++
		}
		gone = append(gone, outcome.Gone() && !r.options.DryRun)
	}
	r.options.OnBatch(r.result)
	return gone
}

// hubOf gives an entry that names no hub to the first one whose scope holds its blob.
func (r *leftoversRun) hubOf(entry leftovers.Entry) *leftoversHub {
	i := slices.IndexFunc(r.hubs, func(hub *leftoversHub) bool {
		if entry.Hub.ID != "" || hub.pipeline == nil {
			return hub.id != "" && hub.id == entry.Hub.ID
		}
		return hub.pipeline.Payloads.Covers(entry.Token)
	})
	return r.hubs[max(i, 0)]
}

func (h *leftoversHub) purge(ctx context.Context, entries []leftovers.Entry, dryRun bool) []purge.Outcome {
	if err := h.pipeline.Fetcher.Pace(ctx, len(entries)); err != nil {
		return slices.Repeat([]purge.Outcome{{Reason: *fault.Of(err)}}, len(entries))
	}
	tombstones, oldest := make([]purge.Tombstone, len(entries)), map[string]leftovers.Entry{}
	for i, entry := range slices.Backward(entries) {
		tombstones[i].Token, oldest[entry.Token] = entry.Token, entry
	}
	unlessNewer := func(ctx context.Context, token string) (*payload.Owned, purge.Outcome) {
		blob, outcome := h.pipeline.Payloads.Check(ctx, token)
		if blob != nil && (blob.Modified.IsZero() || blob.Modified.After(oldest[token].Recorded)) {
			return nil, purge.Outcome{Reason: fault.Error{Cause: WrittenLater}, Reach: purge.Answered}
		}
		return blob, outcome
	}
	preview := func(ctx context.Context, token string) purge.Outcome {
		_, outcome := unlessNewer(ctx, token)
		return outcome
	}
	// Ctrl-C lets the blobs under way finish, so that their outcomes are known.
	ctx = context.WithoutCancel(ctx)
	var batch purge.Batch
	if dryRun {
		batch = purge.Examine(ctx, tombstones, preview)
	} else {
		batch = h.pipeline.deleteAll(ctx, ByLeftovers, tombstones, unlessNewer)
		h.pipeline.hub.Status().Freed(batch.Tally())
		rereadChanged(ctx, batch, preview)
	}
	h.noteHealth(batch)
	return batch.Outcomes
}

// rereadChanged finds the blobs that another command deleted first. Storage may call that a failed condition.
func rereadChanged(ctx context.Context, batch purge.Batch, preview func(context.Context, string) purge.Outcome) {
	var places []int
	var changed []purge.Tombstone
	for i, outcome := range batch.Outcomes {
		if outcome.Reason.Cause == fault.Changed {
			places, changed = append(places, i), append(changed, batch.Tombstones[i])
		}
	}
	for i, outcome := range purge.Examine(ctx, changed, preview).Outcomes {
		if outcome.Reason.Cause == purge.BlobAbsent {
			batch.Outcomes[places[i]] = outcome
		}
	}
}

// noteHealth gives a hub up once a window's worth of blobs in a row has met an outage.
func (h *leftoversHub) noteHealth(batch purge.Batch) {
	outage := batch.Outage()
	if outage == nil {
		if slices.ContainsFunc(batch.Outcomes, func(o purge.Outcome) bool { return o.Reach == purge.Answered }) {
			h.answered, h.outageRows = true, 0
		}
		return
	}
	if h.outage, h.outageRows = outage, h.outageRows+len(batch.Outcomes); h.outageRows >= purge.MaxWindow {
		h.err = outage
	}
}
