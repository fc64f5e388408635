package scan

import (
	"context"
	"time"

	"sexton/shared/durable/scheduler"
)

const (
	// DefaultRetention is how long a hub is taken to refer to a payload, unless the operator states another time.
	DefaultRetention = 7 * 24 * time.Hour
	// smallestSample is the fewest recent blobs that tell anything.
	smallestSample = 20
)

// Statement is what the operator states about the hubs, where the signs of another hub mislead.
type Statement struct {
	// Retention is the shortest time for which the hubs refer to most payloads.
	Retention time.Duration
	// RetiredHubs is the ids of hubs that have used the container, and need none of its blobs any more.
	RetiredHubs []string
}

// Sample is the payloads that are so recent that their hub should still refer to them.
type Sample struct {
	Blobs      int64 `json:"blobs"`
	Referenced int64 `json:"referenced"`
	// Tombstoned is not part of Blobs: a configured hub has let go of these, and the purge is still to delete them.
	Tombstoned int64 `json:"tombstoned,omitempty"`
	// Backlog says that a hub has more pending tombstones than it shows.
	Backlog bool `json:"tombstone_backlog,omitempty"`
	// Few says that so few are referenced that a hub may be missing from the settings.
	Few bool `json:"few_referenced"`
}

// readTombstones notes the blobs that the container's hubs have pending tombstones for.
func (p *Pass) readTombstones(ctx context.Context) {
	for _, hub := range p.source.Hubs {
		if !hub.WritesHere {
			continue
		}
		tokens := hub.Tombstones(ctx)
		p.backlog = p.backlog || len(tokens) >= scheduler.MaxWindow
		for _, token := range tokens {
			to, _ := referenceIn(p.source.ContainerName, token)
			if name, isPayload := keyOfName(to.name); isPayload {
				p.tombstoned[name] = true
			}
		}
	}
}

// Sample counts the payloads that are younger than the hubs' retention. It reads the listing through once.
func (p *Pass) Sample(retention time.Duration) (sample Sample, err error) {
	if retention == 0 {
		return Sample{}, nil
	}
	since := p.Started.Add(-retention)
	for blob, err := range p.source.Spool.All() {
		if err != nil {
			return Sample{}, err
		}
		if !blob.Modified.After(since) {
			continue
		}
		name, _ := keyOfName(blob.Name)
		switch verdict := p.judge(blob); {
		case verdict == NotPayload || verdict == OtherOwner:
		case verdict == Referenced:
			sample.Blobs++
			sample.Referenced++
		case p.tombstoned[name]:
			sample.Tombstoned++
		default:
			sample.Blobs++
		}
	}
	sample.Backlog = p.backlog
	sample.Few = sample.Blobs >= smallestSample && 2*sample.Referenced < sample.Blobs
	return sample, nil
}
