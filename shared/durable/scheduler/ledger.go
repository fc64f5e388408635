package scheduler

import (
	"context"

	"sexton/shared/core/fault"
	"sexton/shared/durable/scheduler/draftpb"
	"sexton/shared/durable/scheduler/releasedpb"
)

// Fetch returns up to limit due tombstones. It tries the released contract and
// falls back to the draft. It then stays with the one that answered, so that an
// idle tick is one call.
func (c *Client) Fetch(ctx context.Context, limit int) ([]Tombstone, error) {
	first, second := c.fetchReleased, c.fetchDraft
	draftFirst := c.draftFirst.Load()
	if draftFirst {
		first, second = second, first
	}
	tombstones, err := first(ctx, limit)
	if fault.Is(err, Unsupported) {
		if tombstones, err = second(ctx, limit); err == nil || fault.Is(err, PurgeOff) {
			c.draftFirst.Store(!draftFirst)
		}
	}
	return tombstones, err
}

// Contract returns the contract of the latest fetch that was answered.
func (c *Client) Contract() Contract {
	if c.draftFirst.Load() {
		return Draft
	}
	return Released
}

func (c *Client) fetchReleased(ctx context.Context, limit int) ([]Tombstone, error) {
	var response *releasedpb.FetchResponse
	err := c.call(ctx, func(ctx context.Context) (err error) {
		response, err = c.released.GetLargePayloadTombstones(ctx, &releasedpb.FetchRequest{Limit: int32(limit)})
		return err
	})
	if err != nil {
		return nil, err
	}
	tombstones := make([]Tombstone, 0, len(response.GetTombstones()))
	for _, row := range response.GetTombstones() {
		// A row without a key could never be reported.
		if key := row.GetTombstoneToken(); len(key) > 0 {
			tombstones = append(tombstones, Tombstone{
				ID:    TombstoneID{Contract: Released, Key: string(key)},
				Token: string(row.GetPayloadToken()),
			})
		}
	}
	// Draft rows under the released name decode without an error, as empty strings.
	if len(tombstones) == 0 && len(response.GetTombstones()) > 0 {
		return nil, &fault.Error{Service: serviceName, Cause: InterimContract}
	}
	return tombstones, nil
}

func (c *Client) fetchDraft(ctx context.Context, limit int) ([]Tombstone, error) {
	var response *draftpb.FetchResponse
	err := c.call(ctx, func(ctx context.Context) (err error) {
		response, err = c.draft.GetLargePayloadTombstones(ctx, &draftpb.FetchRequest{Limit: int32(limit)})
		return err
	})
	if err != nil {
		return nil, err
	}
	tombstones := make([]Tombstone, len(response.GetTombstones()))
	for i, row := range response.GetTombstones() {
		tombstones[i] = Tombstone{
			ID: TombstoneID{
				Contract: Draft, PartitionID: row.GetPartitionId(),
				InstanceKey: row.GetInstanceKey(), PayloadID: row.GetPayloadId(), Revision: row.GetRevision(),
			},
			Token: string(row.GetToken()),
		}
	}
	return tombstones, nil
}

// Both contracts number the dispositions alike.
var wireDispositions = map[Disposition]releasedpb.Disposition{
	Deleted:     releasedpb.Disposition_DELETED,
	Retry:       releasedpb.Disposition_RETRY,
	Quarantined: releasedpb.Disposition_QUARANTINED,
}

// Report sends results in one call of their contract.
func (c *Client) Report(ctx context.Context, contract Contract, results []Result) error {
	var released releasedpb.ReportRequest
	var draft draftpb.ReportRequest
	for _, result := range results {
		disposition, known := wireDispositions[result.Disposition]
		row := result.ID
		switch {
		case !known || row.Contract != contract:
			return &fault.Error{Cause: fault.BadRequest}
		case contract == Released:
			released.Results = append(released.Results, &releasedpb.Result{TombstoneToken: []byte(row.Key), Disposition: disposition})
		default:
			draft.Results = append(draft.Results, &draftpb.Result{
				PartitionId: row.PartitionID, InstanceKey: row.InstanceKey, PayloadId: row.PayloadID,
				Revision: row.Revision, Disposition: draftpb.Disposition(disposition),
			})
		}
	}
	return c.call(ctx, func(ctx context.Context) (err error) {
		if contract == Released {
			_, err = c.released.ReportLargePayloadPurgeResults(ctx, &released)
		} else {
			_, err = c.draft.ReportLargePayloadPurgeResults(ctx, &draft)
		}
		return err
	})
}
