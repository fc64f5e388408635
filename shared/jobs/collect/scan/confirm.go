package scan

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"time"

	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
)

// Plan is what the second pass must know of the first, beside its orphans.
type Plan struct {
	Account, Container string
	// Hubs is every hub that was scanned. Only their IDs are compared.
	Hubs   []hub.Ref
	Margin Margin
	// Made is when the first pass ended, by storage's clock.
	Made, Horizon time.Time
}

// Plan describes the pass.
func (p *Pass) Plan() Plan {
	return Plan{Account: p.source.Account, Container: p.source.ContainerName, Hubs: p.source.refs(), Margin: p.margin, Made: p.Ended, Horizon: p.Horizon}
}

func (s Source) refs() (refs []hub.Ref) {
	for _, hub := range s.Hubs {
		refs = append(refs, hub.Ref)
	}
	return refs
}

func sortedHubIDs(hubs []hub.Ref) (ids []string) {
	for _, hub := range hubs {
		ids = append(ids, hub.ID)
	}
	slices.Sort(ids)
	return ids
}

// Why a plan is refused.
var (
	ErrOtherContainer = errors.New("the plan is for another container")
	ErrOtherHubs      = errors.New("the plan is for other hubs")
)

// TooEarlyError says that the wait between the passes has not ended.
type TooEarlyError struct{ Now, Until time.Time }

func (*TooEarlyError) Error() string { return "the wait since the plan has not passed" }

// Admit fails unless the second pass may start now, on that source.
func (p Plan) Admit(ctx context.Context, source Source, wait time.Duration) error {
	if p.Account != source.Account || p.Container != source.ContainerName {
		return ErrOtherContainer
	}
	if !slices.Equal(sortedHubIDs(p.Hubs), sortedHubIDs(source.refs())) {
		return ErrOtherHubs
	}
	now, err := source.Container.Now(ctx)
	if err != nil {
		return err
	}
	if until := p.Made.Add(wait); now.Before(until) {
		return &TooEarlyError{Now: now, Until: until}
	}
	return nil
}

// Confirmation is the second pass. Its horizon is the earlier of the two passes',
// and its sample is of all blobs, not only the plan's.
type Confirmation struct {
	*Pass
	planned *keySet
}

// Confirm makes the second pass. A token that moved behind the back of one scan
// is found by the other.
func Confirm(ctx context.Context, source Source, plan Plan, orphans iter.Seq2[payload.Listed, error], wait time.Duration) (*Confirmation, error) {
	if err := plan.Admit(ctx, source, wait); err != nil {
		return nil, err
	}
	planned := &keySet{}
	for blob, err := range orphans {
		if err != nil {
			return nil, err
		}
		planned.add(keyOfVersion(blob))
	}
	planned.seal()
	pass, err := Run(ctx, source, plan.Margin)
	if err != nil {
		return nil, err
	}
	if plan.Horizon.Before(pass.Horizon) {
		pass.Horizon = plan.Horizon
	}
	return &Confirmation{pass, planned}, nil
}

// Verdicts yields the plan's blobs that are still there under the plan's ETag.
func (c *Confirmation) Verdicts() iter.Seq2[Judged, error] {
	return func(yield func(Judged, error) bool) {
		for blob, err := range c.Pass.Verdicts() {
			if (err != nil || c.planned.has(keyOfVersion(blob.Listed))) && !yield(blob, err) {
				return
			}
		}
	}
}

// Orphans yields what may be deleted, each blob only under its ETag.
func (c *Confirmation) Orphans() iter.Seq2[payload.Listed, error] {
	return func(yield func(payload.Listed, error) bool) {
		for blob, err := range c.Verdicts() {
			if (err != nil || blob.Verdict == Orphan) && !yield(blob.Listed, err) {
				return
			}
		}
	}
}

func keyOfVersion(blob payload.Listed) key {
	sum := sha256.Sum256([]byte(blob.ETag + "\n" + blob.Name))
	return key{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}
