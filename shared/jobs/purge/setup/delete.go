package setup

import (
	"context"
	"slices"
	"sync"

	"sexton/shared/core/fault"
	"sexton/shared/durable/deletions"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/purge"
)

// check is [payload.Store.Check], or one that lets fewer blobs pass.
type check func(ctx context.Context, token string) (*payload.Owned, purge.Outcome)

// deleteAll checks a batch's blobs, records those that are ours, and deletes them.
func (p *Pipeline) deleteAll(ctx context.Context, by string, tombstones []purge.Tombstone, check check) purge.Batch {
	var mu sync.Mutex
	owned := map[string]*payload.Owned{}
	batch := purge.Examine(ctx, tombstones, func(ctx context.Context, token string) purge.Outcome {
		blob, outcome := check(ctx, token)
		if blob != nil {
			mu.Lock()
			defer mu.Unlock()
			owned[token] = blob
		}
		return outcome
	})
	var places []int
	var going []purge.Tombstone
	for i, tombstone := range tombstones {
		if owned[tombstone.Token] != nil {
			places, going = append(places, i), append(going, tombstone)
		}
	}
	for i, outcome := range p.recordAndDelete(ctx, by, going, owned) {
		batch.Outcomes[places[i]] = outcome
	}
	return batch
}

// recordAndDelete sends no delete unless its blob is on record, if the settings ask for that.
func (p *Pipeline) recordAndDelete(ctx context.Context, by string, tombstones []purge.Tombstone, owned map[string]*payload.Owned) []purge.Outcome {
	ctx, cancel := context.WithTimeout(ctx, purge.DeleteDeadline)
	defer cancel()
	var page *deletions.Batch
	if p.Settings.RecordDeletes {
		blobs := make([]deletions.Proved, len(tombstones))
		for i, tombstone := range tombstones {
			blob := owned[tombstone.Token]
			blobs[i] = deletions.Proved{Blob: deletions.Blob(blob.Address), Bytes: blob.Bytes, ETag: blob.ETag, VersionID: blob.VersionID}
		}
		err := fault.Guard(func() (err error) {
			page, err = p.documents.record.Begin(ctx, p.hub.Record(), by, blobs)
			return err
		})
		if err != nil {
			unrecorded := purge.RecordFailed(err)
			unrecorded.DeleteSent = true
			return slices.Repeat([]purge.Outcome{unrecorded}, len(tombstones))
		}
	}
	deleted := purge.Examine(ctx, tombstones, func(ctx context.Context, token string) purge.Outcome { return owned[token].Delete(ctx) })
	outcomes := make([]deletions.Outcome, len(tombstones))
	for i, outcome := range deleted.Outcomes {
		outcomes[i] = deletions.OutcomeOf(outcome)
	}
	page.Confirm(outcomes)
	return deleted.Outcomes
}
