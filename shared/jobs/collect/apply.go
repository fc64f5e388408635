package collect

import (
	"context"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/result"
	"sexton/shared/durable/deletes"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/collect/planfile"
	"sexton/shared/jobs/collect/scan"
)

// Unprotected is the cause of an [UnprotectedError].
const Unprotected fault.Cause = "unprotected"

// UnprotectedError says that a delete could not be undone, or that nothing shows that it could.
type UnprotectedError struct{ payload.Protection }

func (e *UnprotectedError) Error() string { return e.Unwrap().Error() }
func (*UnprotectedError) Unwrap() error   { return &fault.Error{Service: "storage", Cause: Unprotected} }

// ApplyOptions is the operator's choices for the second pass.
type ApplyOptions struct {
	Wait   time.Duration
	Stated scan.Statement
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
	return r.Kept[scan.Unmarked].Blobs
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
func (j *Job) Admit(ctx context.Context, plan *planfile.File, options ApplyOptions) error {
	if j.Hub.Documents.Err != nil {
		return j.Hub.Documents.Err
	}
	// Under a shorter retention than the plan's, the second pass judges anew.
	if plan.Recent.Few && options.Stated.Retention >= plan.Stated.Retention {
		return &FewReferencedError{plan.Recent, plan.Stated.Retention}
	}
	if err := plan.Admit(ctx, j.source, options.Wait); err != nil {
		return err
	}
	if err := j.checkProtection(ctx, plan, options); err != nil {
		return err
	}
	notice, err := j.stores[0].Prepare(ctx)
	if notice != "" {
		j.operator.Say(notice)
	}
	if err != nil {
		return err
	}
	return j.checkRecord(ctx, options.Stated.RetiredHubs, time.Time{})
}

// checkProtection wants deleted blobs kept for the signal delay, since a mistake shows only when a token is read.
func (j *Job) checkProtection(ctx context.Context, plan *planfile.File, options ApplyOptions) error {
	if options.WithoutSoftDelete {
		return nil
	}
	if protection := j.payloads.VerifyProtection(ctx, 0, plan.Margin.SignalDelay); protection.UndoAfter(plan.Margin.SignalDelay) != payload.On {
		return &UnprotectedError{protection}
	}
	return nil
}

// Apply makes the second pass, and deletes what both passes found orphaned. Call [Job.Admit] first.
func (j *Job) Apply(ctx context.Context, plan *planfile.File, options ApplyOptions) (ApplyResult, error) {
	r := ApplyResult{
		Planned: plan.Sum, NotTried: plan.Blobs, Failed: map[fault.Cause]int64{},
		Run: result.Start(Name, j.Target()),
	}
	r.Run.Ending = Running
	j.saveStatus(ctx, r)
	err := j.apply(ctx, plan, options, &r)
	r.Run = r.Run.End(ctx, err, r.left() > 0)
	j.saveStatus(ctx, r)
	return r, err
}

func (j *Job) apply(ctx context.Context, plan *planfile.File, options ApplyOptions, r *ApplyResult) error {
	source, closeSpool, err := withSpool(j.source)
	if err != nil {
		return err
	}
	defer closeSpool()
	second, err := scan.Confirm(ctx, source, plan.Plan, plan.Orphans(), options.Wait)
	if err != nil {
		return err
	}
	scanned, err := summarize(second.Pass, options.Stated.Retention)
	if err != nil {
		return err
	}
	gone, orphans := plan.Blobs, int64(0)
	for blob, err := range second.Verdicts() {
		if err != nil {
			return err
		}
		gone--
		if blob.Verdict == scan.Orphan {
			orphans++
		} else {
			scanned.Kept[blob.Verdict] = add(scanned.Kept[blob.Verdict], blob.Listed)
		}
	}
	r.Scanned, r.Gone, r.NotTried = scanned, gone, orphans
	if err := checkSample(scanned.Recent, options.Stated.Retention); err != nil {
		return err
	}
	// Hours may have passed since Admit.
	if err := j.checkRecord(ctx, options.Stated.RetiredHubs, plan.Made); err != nil {
		return err
	}
	if err := j.checkProtection(ctx, plan, options); err != nil {
		return err
	}
	return j.deleteOrphans(ctx, second.Orphans(), plan.Margin, options, r)
}
