package removal

import (
	"context"
	"sync"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
	"sexton/shared/durable/deletions"
	"sexton/shared/jobs/collect"
	"sexton/shared/jobs/purge"
)

// attempt is one blob of a batch, and its latest outcome.
type attempt struct {
	blob    collect.Blob
	outcome purge.Outcome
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
			if retry.Transient(&a.outcome.Reason) {
				again = append(again, a)
			}
		}
		if pending = again; len(pending) == 0 {
			return nil
		}
		return &pending[0].outcome.Reason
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
	covered, cancel := context.WithTimeout(context.WithoutCancel(ctx), deletions.SendWithin)
	defer cancel()
	blobs := make([]collect.Blob, len(attempts))
	for i, a := range attempts {
		blobs[i] = a.blob
	}
	confirm, err := r.Record(covered, blobs)
	if err != nil {
		return err
	}
	fates := make([]deletions.Outcome, len(attempts))
	var deletes sync.WaitGroup
	deletes.Add(len(attempts))
	for i, a := range attempts {
		r.tasks <- func() {
			defer deletes.Done()
			fates[i] = deletions.NotDeleted
			switch {
			case ctx.Err() != nil:
			case covered.Err() != nil:
				a.outcome = purge.Outcome{Reason: fault.Error{Service: "storage", Cause: fault.Timeout}, Reach: purge.AccountFailed}
			default:
				if err := fault.Guard(func() error { a.outcome = r.Delete(covered, a.blob); return nil }); err != nil {
					a.outcome = purge.Outcome{Reason: *fault.Of(err), DeleteSent: true}
				}
				fates[i] = deletions.OutcomeOf(a.outcome)
				a.mayBeGone = a.mayBeGone || fates[i] != deletions.NotDeleted
			}
		}
	}
	deletes.Wait()
	confirm(fates)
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
		if a.outcome.Reach == purge.AccountFailed {
			accountFailed++
		}
		switch a.outcome.Reason.Cause {
		case "": // never sent
		case purge.BlobDeleted:
			r.result.Deleted++
			r.result.Bytes += a.blob.Bytes
		case purge.BlobAbsent, fault.Changed:
			r.result.MaybeDeleted++
		default:
			r.result.Failed[a.outcome.Reason.Cause]++
		}
	}
	// A lone blob's failure may be its own, and must not stop the others.
	r.inARow += accountFailed
	if accountFailed < len(attempts) {
		r.inARow = 0
	}
	if r.inARow >= outageAfter {
		return &attempts[0].outcome.Reason
	}
	return nil
}
