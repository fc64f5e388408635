// Package deletes owns the one way in which Sexton deletes a payload, and its record: the
// blobs that were about to go, written before they do, and which of them went, written afterwards.
package deletes

import (
	"cmp"
	"context"
	"slices"
	"time"

	"sexton/shared/core/parallel"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
)

// Deadline is the time for recording a batch's blobs and deleting them.
const Deadline = 7 * time.Second

// Storage is [payload.Store].
type Storage interface {
	Delete(context.Context, payload.Owned) payload.Outcome
}

// Deleter is the recorded delete, which the purge and the collector share.
type Deleter struct {
	Storage Storage
	// Record is nil if the operator has turned the record off.
	Record *Record
	// Hub and By, a function or command, are whom the record names.
	Hub     hub.Ref
	By      string
	Workers *parallel.Workers
}

// Delete writes the blobs as one page into the record, under deleted/ in the container sexton, and then
// deletes each under its ETag. If the page cannot be written, it sends no delete. The outcomes
// go into the same page in the background: [Record.Flush] waits for that.
// Once running ends it sends no further delete, but awaits those that it has sent.
func (d Deleter) Delete(running context.Context, blobs []payload.Owned) []payload.Outcome {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(running), Deadline)
	defer cancel()
	if d.Record == nil || len(blobs) == 0 {
		return d.send(ctx, running, blobs)
	}
	recorded, err := d.Record.begin(ctx, d.Hub, d.By, blobs)
	if err != nil {
		unrecorded := payload.RecordFailed(err)
		unrecorded.ProvedOwned = true
		return slices.Repeat([]payload.Outcome{unrecorded}, len(blobs))
	}
	outcomes := d.send(ctx, running, blobs)
	recorded.confirm(outcomes)
	return outcomes
}

func (d Deleter) send(ctx, running context.Context, blobs []payload.Owned) []payload.Outcome {
	outcomes, defects := parallel.MapOn(d.Workers, blobs, len(blobs), func(blob payload.Owned) (payload.Outcome, error) {
		if err := cmp.Or(running.Err(), ctx.Err()); err != nil {
			unsent := payload.Failed(err)
			unsent.Reach, unsent.ProvedOwned, unsent.Unsent = payload.AccountFailed, true, true
			return unsent, nil
		}
		return d.Storage.Delete(ctx, blob), nil
	})
	for i, defect := range defects {
		if defect != nil {
			outcomes[i] = payload.Failed(defect)
			outcomes[i].ProvedOwned = true
		}
	}
	return outcomes
}
