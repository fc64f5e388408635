package collect

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"time"
)

// Plan is what the second pass must know of the first, beside its orphans.
type Plan struct {
	Account, Container string
	// Hubs is every hub that was scanned.
	Hubs   []HubName
	Margin Margin
	// Made is when the first pass ended, by storage's clock.
	Made, Horizon time.Time
}

// HubName names a hub in a plan. Only the ID is compared.
type HubName struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// Plan describes the pass.
func (p *Pass) Plan() Plan {
	plan := Plan{Account: p.source.Account, Container: p.source.ContainerName, Margin: p.margin, Made: p.Ended, Horizon: p.Horizon}
	for _, hub := range p.source.Hubs {
		plan.Hubs = append(plan.Hubs, HubName{ID: hub.ID, Name: hub.Name})
	}
	return plan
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
	var planned, declared []string
	for _, hub := range p.Hubs {
		planned = append(planned, hub.ID)
	}
	for _, hub := range source.Hubs {
		declared = append(declared, hub.ID)
	}
	slices.Sort(planned)
	slices.Sort(declared)
	if !slices.Equal(planned, declared) {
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

// Confirmation is the second pass.
type Confirmation struct {
	// Horizon is the earlier of the two passes' horizons.
	Horizon time.Time
	// Ended, HeldBy and Hubs are the second pass's.
	Ended  time.Time
	HeldBy *Hold
	Hubs   []HubCount

	pass    *Pass
	planned *keySet
}

// Confirm makes the second pass. A token that moved behind the back of one scan
// is found by the other.
func Confirm(ctx context.Context, source Source, plan Plan, orphans iter.Seq2[Blob, error], wait time.Duration) (*Confirmation, error) {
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
	return &Confirmation{Horizon: pass.Horizon, Ended: pass.Ended, HeldBy: pass.HeldBy, Hubs: pass.Hubs, pass: pass, planned: planned}, nil
}

// Sample is the second pass's, of all blobs and not only the plan's.
func (c *Confirmation) Sample(retention time.Duration) (Sample, error) {
	return c.pass.Sample(retention)
}

// Verdicts yields the plan's blobs that are still there under the plan's ETag.
func (c *Confirmation) Verdicts() iter.Seq2[Judged, error] {
	return func(yield func(Judged, error) bool) {
		for blob, err := range c.pass.Verdicts() {
			if (err != nil || c.planned.has(keyOfVersion(blob.Blob))) && !yield(blob, err) {
				return
			}
		}
	}
}

// Orphans yields what may be deleted, each blob only under its ETag.
func (c *Confirmation) Orphans() iter.Seq2[Blob, error] {
	return func(yield func(Blob, error) bool) {
		for blob, err := range c.Verdicts() {
			if (err != nil || blob.Verdict == Orphan) && !yield(blob.Blob, err) {
				return
			}
		}
	}
}

func keyOfVersion(blob Blob) key {
	sum := sha256.Sum256([]byte(blob.ETag + "\n" + blob.Name))
	return key{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}
