package removal

import (
	"context"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/collect"
)

// attempt is one blob of a batch, and its latest outcome.
type attempt struct {
	blob    collect.Blob
	outcome payload.Outcome
	// mayBeGone says that some delete was sent, and no answer to it showed the blob to be there.
	mayBeGone bool
}

// deleteBatch fails if the record cannot be written, or storage fails for every blob.
func (r *run) deleteBatch(ctx context.Context, blobs []collect.Blob) error {
	if len(blobs) == 0 {
		return nil
	}
	attempts := make([]*attempt, len(blobs))
	for i, blob := range blobs {
		attempts[i] = &attempt{blob: blob}
	}
	pending := attempts
	var recordErr error
	_ = retry.Do(ctx, r.Retries, func() error { // the attempts hold each blob's error
		if recordErr = r.try(ctx, pending); recordErr != nil {
			return recordErr
		}
		var again []*attempt
		for _, a := range pending {
			if a.outcome.Transient() {
				again = append(again, a)
			}
		}
		if pending = again; len(pending) == 0 {
			return nil
		}
		return pending[0].outcome.Failure()
	})
	accountErr := r.count(attempts)
	if recordErr != nil {
		return recordErr
	}
	return accountErr
}

// try records the blobs and then deletes them. Each try is recorded anew, since
// the record only covers deletes that follow it closely.
func (r *run) try(ctx context.Context, attempts []*attempt) error {
	select {
	case <-time.After(r.pace.ReserveN(time.Now(), len(attempts)).Delay()):
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	blobs := make([]collect.Blob, len(attempts))
	for i, a := range attempts {
		blobs[i] = a.blob
	}
	for i, outcome := range r.Delete(context.WithoutCancel(ctx), blobs) {
		if outcome.Cause == payload.Unrecorded {
			return outcome.Err
		}
		attempts[i].outcome, attempts[i].mayBeGone = outcome, attempts[i].mayBeGone || !outcome.StillThere()
	}
	return nil
}

// count adds a batch to the result. It returns storage's error if that was every blob's.
func (r *run) count(attempts []*attempt) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Progress.Advance(len(attempts))
	accountFailed := 0
	for _, a := range attempts {
		if !a.mayBeGone {
			r.spent--
		}
		if a.outcome.Reach == payload.AccountFailed {
			accountFailed++
		}
		switch a.outcome.Cause {
		case "": // never sent
		case payload.Deleted:
			r.result.Deleted++
			r.result.Bytes += a.blob.Bytes
		case payload.Absent, payload.Cause(fault.Changed):
			r.result.MaybeDeleted++
		default:
			r.result.Failed[fault.Cause(a.outcome.Cause)]++
		}
	}
	// A lone blob's failure may be its own, and must not stop the others.
	r.inARow += accountFailed
	if accountFailed < len(attempts) {
		r.inARow = 0
	}
	if r.inARow >= outageAfter {
		return attempts[0].outcome.Failure()
	}
	return nil
}
