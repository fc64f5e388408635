package setup

import (
	"context"
	"iter"
	"log/slog"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/parallel"
	"sexton/shared/core/result"
	"sexton/shared/durable/deletes"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/collect"
	"sexton/shared/jobs/collect/internal/removal"
	"sexton/shared/jobs/collect/planfile"
)

const flushDeadline = 90 * time.Second

// Unprotected is the cause of an [UnprotectedError].
const Unprotected fault.Cause = "unprotected"

// UnprotectedError says that a delete could not be undone, or that nothing shows that it could.
type UnprotectedError struct{ payload.Protection }

func (e *UnprotectedError) Error() string { return e.Unwrap().Error() }
func (*UnprotectedError) Unwrap() error   { return &fault.Error{Service: "storage", Cause: Unprotected} }

// ApplyOptions is the operator's choices for the second pass.
type ApplyOptions struct {
	Wait   time.Duration
	Stated collect.Statement
	// MaxDeletes and DeleteRate, in blobs a second, are zero for no limit.
	MaxDeletes, DeleteRate int
	WithoutSoftDelete      bool
}

// Undo is the part of the record of deletes that holds every blob that a run may
// have deleted. It is zero if there is none.
type Undo struct {
	deletes.Span
	// RestoreHub is a hub whose settings give the container.
	RestoreHub string `json:"restore_hub,omitempty"`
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

// left counts the orphans that the run was to delete, and that may still be there.
func (r ApplyResult) left() int64 {
	left := r.NotTried + r.Unmarked()
	for _, count := range r.Failed {
		left += count
	}
	return left
}

// Admit makes the checks that need no scan, so that a refusal comes at once.
func (s *Session) Admit(ctx context.Context, plan *planfile.File, options ApplyOptions) error {
	if s.hub.Documents.Err != nil {
		return s.hub.Documents.Err
	}
	// Under a shorter retention than the plan's, the second pass judges anew.
	if plan.Recent.Few && options.Stated.Retention >= plan.Stated.Retention {
		return &FewReferencedError{plan.Recent, plan.Stated.Retention}
	}
	if err := plan.Admit(ctx, s.source, options.Wait); err != nil {
		return err
	}
	if err := s.checkProtection(ctx, plan, options); err != nil {
		return err
	}
	notice, err := s.stores[0].Prepare(ctx)
	if notice != "" {
		s.notify(notice)
	}
	if err != nil {
		return err
	}
	return s.checkRecord(ctx, options.Stated.RetiredHubs, time.Time{})
}

// checkProtection wants deleted blobs kept for the signal delay, since a mistake shows only when a token is read.
func (s *Session) checkProtection(ctx context.Context, plan *planfile.File, options ApplyOptions) error {
	if options.WithoutSoftDelete {
		return nil
	}
	if protection := s.payloads.VerifyProtection(ctx, 0, plan.Margin.SignalDelay); protection.UndoAfter(plan.Margin.SignalDelay) != payload.On {
		return &UnprotectedError{protection}
	}
	return nil
}

// Apply makes the second pass, and deletes what both passes found orphaned. Call [Session.Admit] first.
func (s *Session) Apply(ctx context.Context, plan *planfile.File, options ApplyOptions) (ApplyResult, error) {
	r := ApplyResult{
		Planned: payload.Sum{Blobs: plan.Blobs, Bytes: plan.Bytes}, NotTried: plan.Blobs, Failed: map[fault.Cause]int64{},
		Run: result.Start(Name, s.Target()),
	}
	r.Run.Ending = Running
	s.saveStatus(ctx, r)
	err := s.apply(ctx, plan, options, &r)
	r.Run = r.Run.End(ctx, err, r.left() > 0)
	s.saveStatus(ctx, r)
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
	recent, err := second.Sample(options.Stated.Retention)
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
	if recent.Few {
		return &FewReferencedError{recent, options.Stated.Retention}
	}
	// Hours may have passed since Admit.
	if err := s.checkRecord(ctx, options.Stated.RetiredHubs, plan.Made); err != nil {
		return err
	}
	if err := s.checkProtection(ctx, plan, options); err != nil {
		return err
	}
	// The record is the way back, so it too must outlast the signal delay.
	record := deletes.NewLog(s.stores[0], max(s.keepDays, int(plan.Margin.SignalDelay/day)+1), slog.New(slog.DiscardHandler))
	defer record.Close()
	err = s.remove(ctx, record, second.Orphans(), options, r)
	if err := record.Expire(ctx); err != nil {
		s.notify("The old pages of the record of deletes stay for now: " + fault.Of(err).Error())
	}
	return err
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

func (s *Session) remove(ctx context.Context, record *deletes.Log, orphans iter.Seq2[collect.Blob, error], options ApplyOptions, r *ApplyResult) error {
	toDelete := r.NotTried
	if options.MaxDeletes > 0 {
		toDelete = min(toDelete, int64(options.MaxDeletes))
	}
	s.Progress.Begin(collect.Deleting, toDelete)
	workers := parallel.NewWorkers(removal.Connections)
	defer workers.Close()
	removed, err := removal.Job{
		Delete: func(ctx context.Context, blobs []collect.Blob) []payload.Outcome {
			owned := make([]payload.Owned, len(blobs))
			for i, blob := range blobs {
				owned[i] = payload.Owned{Address: payload.Address{Account: s.source.Account, Container: s.source.ContainerName, Name: blob.Name}, Bytes: blob.Bytes, ETag: blob.ETag}
			}
			return deletes.Deleter{Storage: s.payloads, Log: record, By: deletes.ByCollect, Workers: workers}.Delete(ctx, owned)
		},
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
		r.Undo = Undo{Span: span, RestoreHub: s.hub.Name}
	}
	return err
}
