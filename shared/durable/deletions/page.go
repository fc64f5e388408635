// Package deletions owns the record of deletes: which blobs Sexton was about to
// delete, written before it does, and which of them went, written afterwards.
package deletions

import (
	"crypto/rand"
	"fmt"
	"time"

	"sexton/shared/core/digest"
	"sexton/shared/jobs/purge"
)

// Prefix starts the name of every page.
const Prefix = "deleted/"

const (
	// SendWithin is how long after the call to [Log.Begin] a batch's deletes may be sent.
	SendWithin = purge.DeleteDeadline

	// maxNameSkew is the most by which the time in a page's name differs from
	// storage's time of its first write.
	maxNameSkew    = 5 * time.Minute
	nameTimeLayout = "20060102T150405Z"
)

// ByCollect names the collector in the record. Its deletes belong to a container, and to no hub.
const ByCollect = "collect"

// Blob names a payload blob.
type Blob struct {
	// Account is the account's endpoint, without any secret.
	Account   string `json:"account"`
	Container string `json:"container"`
	Name      string `json:"name"`
}

// Proved is a blob that may be deleted, as it was when that was proved.
type Proved struct {
	Blob
	Bytes int64
	ETag  string
	// VersionID is empty where it is not known.
	VersionID string
}

// Outcome says whether a blob went.
type Outcome int

// The outcomes. The zero value is the one that claims nothing.
const (
	// Unknown means that a delete was sent, and may have taken effect. The blob stays unconfirmed.
	Unknown Outcome = iota
	Deleted
	// NotDeleted means that no delete was sent, or that storage showed the blob to be still there.
	NotDeleted
)

// OutcomeOf leaves a blob unconfirmed after any refusal that does not show it to be
// there: the SDK's second try may have met that, after a first that deleted.
func OutcomeOf(sent purge.Outcome) Outcome {
	switch sent.Reason.Cause {
	case purge.BlobDeleted:
		return Deleted
	case purge.Leased, purge.Immutable:
		return NotDeleted
	default:
		return Unknown
	}
}

// page is one batch. It is written before the deletes, and once more after them.
type page struct {
	Version int       `json:"version"`
	Hub     purge.Hub `json:"hub"`
	By      string    `json:"by"`
	// Begun is storage's time of the first write, which only the second can hold.
	Begun      time.Time       `json:"begun,omitzero"`
	Containers []containerPart `json:"containers"`
}

func (page) FormatVersion() int { return 1 }

type containerPart struct {
	Account   string `json:"account"`
	Container string `json:"container"`
	Blobs     []line `json:"blobs"`
}

type line struct {
	Name      string `json:"name"`
	Confirmed bool   `json:"confirmed,omitempty"`
	Bytes     int64  `json:"bytes,omitempty"`
	ETag      string `json:"etag,omitempty"`
	VersionID string `json:"version_id,omitempty"`
}

// newPage lists the blobs that went or may have gone. A blob without an outcome is [Unknown].
func newPage(hub purge.Hub, by string, blobs []Proved, outcomes []Outcome) page {
	p := page{Version: page{}.FormatVersion(), Hub: hub, By: by, Containers: []containerPart{}}
	parts := map[Blob]int{}
	for i, blob := range blobs {
		outcome := Unknown
		if i < len(outcomes) {
			outcome = outcomes[i]
		}
		if outcome == NotDeleted {
			continue
		}
		key := Blob{Account: blob.Account, Container: blob.Container}
		part, known := parts[key]
		if !known {
			part, parts[key] = len(p.Containers), len(p.Containers)
			p.Containers = append(p.Containers, containerPart{Account: blob.Account, Container: blob.Container})
		}
		p.Containers[part].Blobs = append(p.Containers[part].Blobs, line{
			Name: blob.Name, Confirmed: outcome == Deleted, Bytes: blob.Bytes, ETag: blob.ETag, VersionID: blob.VersionID,
		})
	}
	return p
}

// pageName sorts by time, and tells hubs apart in a listing. It ends in the days
// for which the page is kept, so that another app's shorter time does not expire it.
func pageName(at time.Time, hub purge.Hub, keepDays int) string {
	return fmt.Sprintf("%s-%s-%s.%dd.json", namesFrom(at), digest.V1(hub.ID), rand.Text(), keepDays)
}

func namesFrom(at time.Time) string { return Prefix + at.UTC().Format(nameTimeLayout) }
