package setup

import (
	"context"
	"iter"
	"log/slog"
	"time"

	"sexton/shared/collect"
	"sexton/shared/collect/internal/removal"
	"sexton/shared/collect/planfile"
	"sexton/shared/fault"
	"sexton/shared/payload"
	"sexton/shared/purge/deletions"
	"sexton/shared/result"
)

const flushDeadline = 90 * time.Second

// FewReferenced says that the second pass found a sign of another hub, of which the plan did not warn.
const FewReferenced fault.Cause = "few_referenced"

// Unprotected is the cause of an [UnprotectedError].
const Unprotected fault.Cause = "unprotected"

// UnprotectedError says that a delete could not be undone, or that nothing shows that it could.
type UnprotectedError struct{ payload.Protection }

func (e *UnprotectedError) Error() string { return e.Unwrap().Error() }
func (*UnprotectedError) Unwrap() error   { return &fault.Error{Service: "storage", Cause: Unprotected} }

// ApplyOptions is the operator's choices for the second pass.
type ApplyOptions struct {
	Wait time.Duration
	// MaxDeletes and DeleteRate, in blobs a second, are zero for no limit.
	MaxDeletes, DeleteRate int
	WithoutSoftDelete      bool
}

// Undo is the part of the record of deletes that holds every blob that a run may
// have deleted. It is zero if there is none.
type Undo struct {
	RestoreSince time.Time `json:"restore_since,omitzero"`
	RestoreUntil time.Time `json:"restore_until,omitzero"`
	RestoreHub   string    `json:"restore_hub,omitempty"`
}

// ApplyResult accounts for every blob of a plan.
type ApplyResult struct {
	Planned payload.Sum `json:"planned"`
	// Scanned is nil unless the second pass was complete.
	*Scanned
	Deleted payload.Sum `json:"deleted"`
	// MaybeDeleted is the blobs that a delete found absent or changed, perhaps after a try whose answer was lost.
	MaybeDeleted int64 `json:"maybe_deleted"`
	Undo
	// Gone is the blobs that were deleted or rewritten between the plan and the second listing.
	Gone   int64                 `json:"gone"`
	Failed map[fault.Cause]int64 `json:"failed"`
	// NotTried is the blobs that a cap, an error or an interruption left.
	NotTried int64 `json:"not_tried"`
	// Unconfirmed says that the record names some blobs without their outcome.
	Unconfirmed bool       `json:"record_unconfirmed"`
	Run         result.Run `json:"run"`
}

// Unmarked counts the plan's orphans that stay because they are no longer proved to be ours.
// A blob's metadata cannot change under its ETag, so the settings are not those of the plan.
func (r ApplyResult) Unmarked() int64 {
	if r.Scanned == nil {
		return 0
	}
	return r.Kept[collect.Unmarked].Blobs
}

// Admit makes the checks that need no scan, so that a refusal comes at once. It
// returns what the account keeps of a deleted blob, if the options ask for that.
func (s *Session) Admit(ctx context.Context, plan *planfile.File, options ApplyOptions) (payload.Protection, error) {
	if s.hubConfig.Documents.Err != nil {
		return payload.Protection{}, s.hubConfig.Documents.Err
	}
	if err := plan.Admit(ctx, s.source, options.Wait); err != nil {
		return payload.Protection{}, err
	}
	return s.checkProtection(ctx, options)
}

func (s *Session) checkProtection(ctx context.Context, options ApplyOptions) (payload.Protection, error) {
	if options.WithoutSoftDelete {
		return payload.Protection{}, nil
	}
	protection := s.payloads.VerifyProtection(ctx, 0)
	if protection.Undo() != payload.On {
		return protection, &UnprotectedError{protection}
	}
	return protection, nil
}

// Apply makes the second pass, and deletes what both passes found orphaned.
func (s *Session) Apply(ctx context.Context, plan *planfile.File, options ApplyOptions) (ApplyResult, error) {
	r := ApplyResult{
		Planned: payload.Sum{Blobs: plan.Blobs, Bytes: plan.Bytes}, NotTried: plan.Blobs, Failed: map[fault.Cause]int64{},
		Run: result.Start(Name, s.Target()),
	}
	err := s.apply(ctx, plan, options, &r)
	r.Run = r.Run.End(ctx, err, r.NotTried > 0 || len(r.Failed) > 0 || r.Unmarked() > 0)
	return r, err
}

func (s *Session) apply(ctx context.Context, plan *planfile.File, options ApplyOptions, r *ApplyResult) error {
	listing, err := newSpool()
	if err != nil {
		return err
	}
	defer listing.close()
	source := s.source
	source.Spool = listing
	second, err := collect.Confirm(ctx, source, plan.Plan, blobsOf(plan), options.Wait)
	if err != nil {
		return err
	}
	recent, err := second.Sample()
	if err != nil {
		return err
	}
	kept, gone, orphans := Kept{}, plan.Blobs, int64(0)
	for blob, err := range second.Verdicts() {
		if err != nil {
			return err
		}
		gone--
		if blob.Verdict == collect.Orphan {
			orphans++
		} else {
			kept[blob.Verdict] = add(kept[blob.Verdict], blob.Blob)
		}
	}
	r.Scanned = &Scanned{Hubs: second.Hubs, Horizon: second.Horizon, HeldBy: second.HeldBy, Kept: kept, Recent: recent}
	r.Gone, r.NotTried = gone, orphans
	// The operator agreed to a plan without this warning.
	if recent.Few && !plan.Recent.Few && orphans > 0 {
		return &fault.Error{Cause: FewReferenced}
	}
	// Hours may have passed since Admit.
	if _, err := s.checkProtection(ctx, options); err != nil {
		return err
	}
	return s.remove(ctx, second.Orphans(), options, r)
}

func blobsOf(plan *planfile.File) iter.Seq2[collect.Blob, error] {
	return func(yield func(collect.Blob, error) bool) {
		for entry, err := range plan.Entries() {
			if !yield(collect.Blob{Name: entry.Name, ETag: entry.ETag}, err) {
				return
			}
		}
	}
}

func (s *Session) remove(ctx context.Context, orphans iter.Seq2[collect.Blob, error], options ApplyOptions, r *ApplyResult) error {
	if s.hubConfig.Documents.Err != nil {
		return s.hubConfig.Documents.Err
	}
	store, err := s.hubConfig.Documents.Value.Open()
	if err != nil {
		return err
	}
	defer store.Close()
	record := deletions.NewLog(store, s.keepDays, slog.New(slog.DiscardHandler))
	defer record.Close()

	toDelete := r.NotTried
	if options.MaxDeletes > 0 {
		toDelete = min(toDelete, int64(options.MaxDeletes))
	}
	s.Progress.Begin(collect.Deleting, toDelete)
	removed, err := removal.Job{
		Record: func(ctx context.Context, blobs []collect.Blob) (func([]deletions.Outcome), error) {
			proved := make([]deletions.Proved, len(blobs))
			for i, blob := range blobs {
				proved[i] = deletions.Proved{Blob: deletions.Blob{Account: s.source.Account, Container: s.source.ContainerName, Name: blob.Name}, Bytes: blob.Bytes, ETag: blob.ETag}
			}
			batch, err := record.Begin(ctx, s.hub, deletions.ByCollect, proved)
			return batch.Confirm, err
		},
		Delete:     s.payloads.Inventory().Delete,
		MaxDeletes: options.MaxDeletes, Rate: options.DeleteRate, Retries: removal.Retries, Progress: &s.Progress,
	}.Run(ctx, orphans)

	r.Deleted, r.Failed = payload.Sum{Blobs: removed.Deleted, Bytes: removed.Bytes}, removed.Failed
	r.MaybeDeleted = removed.MaybeDeleted
	r.NotTried -= removed.Deleted + removed.MaybeDeleted
	for _, count := range removed.Failed {
		r.NotTried -= count
	}
	flushCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushDeadline)
	defer cancel()
	r.Unconfirmed = record.Flush(flushCtx) != nil
	if span := record.Written(); !span.Since.IsZero() {
		r.Undo = Undo{RestoreSince: span.Since, RestoreUntil: span.Until, RestoreHub: s.hub.Name}
	}
	return err
}
