// Package restore brings back the blobs in the record of deletes, from what soft
// delete or versioning has kept. It restores only what Sexton itself deleted.
package restore

import (
	"slices"
	"strings"
	"time"

	"sexton/shared/durable/deletes"
	"sexton/shared/durable/payload"
)

const (
	// clockSlack allows for times in whole seconds, from the clocks of two accounts.
	clockSlack = 2 * time.Second
	// slowestDelete is how long after its batch began a delete can take effect. Storage gives a request 30 seconds.
	slowestDelete = 45 * time.Second
)

// Verdict is what became of a recorded blob.
type Verdict string

// The verdicts.
const (
	// Restored means, in a dry run, that the blob can be restored.
	Restored Verdict = "restored"
	// Present means that a blob of that name exists. It is left as it is.
	Present Verdict = "present"
	Failed  Verdict = "failed"
	// Superseded means that the name was written or deleted again after Sexton's delete.
	Superseded Verdict = "superseded"
	// Unproven means that the line has no ETag, and today's settings do not prove the copy ours.
	Unproven Verdict = "unproven"
	// PastSaving means that storage keeps no copy.
	PastSaving Verdict = "past_saving"
	OutOfScope Verdict = "out_of_scope"
	// NotOurs means that the line has no ETag, and Sexton cannot have deleted the copy.
	NotOurs Verdict = "not_ours"
)

// Verdicts lists them all. A blob with several lines in the record counts under the first that applies.
var Verdicts = []Verdict{Restored, Present, Failed, Superseded, Unproven, PastSaving, OutOfScope, NotOurs}

// Missing reports whether a blob that Sexton may have deleted is still gone.
func (v Verdict) Missing() bool { return v != Restored && v != Present && v != NotOurs }

// decide is the one place that picks the copy to restore. The copy counts only with [Restored].
func decide(entry deletes.Entry, copies []payload.Copy) (Verdict, payload.Copy) {
	if len(copies) == 0 {
		return PastSaving, payload.Copy{}
	}
	if slices.ContainsFunc(copies, func(c payload.Copy) bool { return c.Live }) {
		return Present, payload.Copy{}
	}
	last := slices.MaxFunc(copies, byAge)
	switch {
	case entry.ETag == "":
		return decideWithoutETag(entry, last), last
	case last.VersionID != "" && last.VersionID < entry.VersionID:
		return PastSaving, last
	case !isRecorded(entry, last):
		return Superseded, last
	// Storage had confirmed the delete by then, so the blob came back and went again.
	case entry.Confirmed && deletedAt(last).After(entry.ConfirmedAt.Add(clockSlack)):
		return Superseded, last
	default:
		return Restored, last
	}
}

// decideWithoutETag is for a killed batch of release 8fb9796, which recorded the
// names of its blobs before it had checked them.
func decideWithoutETag(entry deletes.Entry, kept payload.Copy) Verdict {
	latest, went := entry.Time.Add(slowestDelete), deletedAt(kept)
	switch {
	case kept.OtherOwner, kept.Modified.After(latest), went.After(latest), !went.IsZero() && went.Before(entry.Time.Add(-clockSlack)):
		return NotOurs
	// The settings may have changed since, so they can prove a copy ours but never foreign.
	case !kept.Ours:
		return Unproven
	default:
		return Restored
	}
}

// deletedAt is zero for a version, whose own soft delete is a later event than the blob's.
func deletedAt(kept payload.Copy) time.Time {
	if kept.VersionID != "" {
		return time.Time{}
	}
	return kept.DeletedAt
}

// byAge orders copies by their write. Version ids sort by time, and are finer.
func byAge(a, b payload.Copy) int {
	if a.VersionID != "" && b.VersionID != "" {
		return strings.Compare(a.VersionID, b.VersionID)
	}
	return a.Modified.Compare(b.Modified)
}

// isRecorded reports whether a copy is the blob that the entry's delete was sent for.
func isRecorded(entry deletes.Entry, kept payload.Copy) bool {
	if entry.VersionID != "" && kept.VersionID != "" {
		return entry.VersionID == kept.VersionID
	}
	if strings.Trim(entry.ETag, `"`) == strings.Trim(kept.ETag, `"`) {
		return true
	}
	// Azure does not promise that a delete keeps the ETag. The last write before the batch is the same blob.
	return kept.Bytes == entry.Bytes && !kept.Modified.IsZero() && kept.Modified.Before(entry.Time.Add(-clockSlack))
}
