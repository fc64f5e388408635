package deletes

import (
	"crypto/rand"
	"fmt"
	"time"

	"sexton/shared/core/digest"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
)

// Prefix starts the name of every page.
const Prefix = "deleted/"

const (
	// maxNameSkew is the most by which the time in a page's name differs from
	// storage's time of its first write.
	maxNameSkew    = 5 * time.Minute
	nameTimeLayout = "20060102T150405Z"
)

// ByCollect names the collector in the record. Its deletes belong to a container, and to no hub.
const ByCollect = "collect"

// page is one batch. It is written before the deletes, and once more after them.
type page struct {
	Version int     `json:"version"`
	Hub     hub.Ref `json:"hub"`
	By      string  `json:"by"`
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

// newPage lists the blobs that went or may have gone. Before the deletes there are no outcomes.
func newPage(hub hub.Ref, by string, blobs []payload.Owned, outcomes []payload.Outcome) page {
	p := page{Version: page{}.FormatVersion(), Hub: hub, By: by, Containers: []containerPart{}}
	parts := map[payload.Address]int{}
	for i, blob := range blobs {
		var outcome payload.Outcome
		if outcomes != nil {
			outcome = outcomes[i]
		}
		if outcome.StillThere() {
			continue
		}
		key := payload.Address{Account: blob.Account, Container: blob.Container}
		part, known := parts[key]
		if !known {
			part, parts[key] = len(p.Containers), len(p.Containers)
			p.Containers = append(p.Containers, containerPart{Account: blob.Account, Container: blob.Container})
		}
		p.Containers[part].Blobs = append(p.Containers[part].Blobs, line{
			Name: blob.Name, Confirmed: outcome.Cause == payload.Deleted, Bytes: blob.Bytes, ETag: blob.ETag, VersionID: blob.VersionID,
		})
	}
	return p
}

// pageName sorts by time, and tells hubs apart in a listing. It ends in the days
// for which the page is kept, so that another app's shorter time does not expire it.
func pageName(at time.Time, hub hub.Ref, keepDays int) string {
	return fmt.Sprintf("%s-%s-%s.%dd.json", namesFrom(at), digest.V1(hub.ID), rand.Text(), keepDays)
}

func namesFrom(at time.Time) string { return Prefix + at.UTC().Format(nameTimeLayout) }
