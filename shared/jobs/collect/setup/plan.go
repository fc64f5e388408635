package setup

import (
	"context"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/result"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/collect"
	"sexton/shared/jobs/collect/planfile"
)

const day = 24 * time.Hour

// Kept sums the blobs that stay, by the reason.
type Kept map[collect.Verdict]payload.Sum

func add(sum payload.Sum, blob collect.Blob) payload.Sum {
	return payload.Sum{Blobs: sum.Blobs + 1, Bytes: sum.Bytes + blob.Bytes}
}

// AgeBand is the orphans last written from FromDays ago up to the next band.
type AgeBand struct {
	FromDays int `json:"from_days"`
	payload.Sum
}

// Scanned is what a complete pass read, and the horizon that follows.
type Scanned struct {
	Hubs    []collect.HubCount `json:"hubs"`
	Horizon time.Time          `json:"horizon"`
	HeldBy  *collect.Hold      `json:"held_by"`
	Kept    Kept               `json:"kept"`
	Recent  collect.Sample     `json:"recent"`
}

// Findings is what a plan holds, and why it holds no more.
type Findings struct {
	Scanned
	Orphans payload.Sum `json:"orphans"`
	ByAge   []AgeBand   `json:"by_age"`
	// UnmarkedByAge is the orphans that stay out of the plan for lack of a marker.
	UnmarkedByAge []AgeBand `json:"unmarked_by_age"`
	// Made is by storage's clock.
	Made time.Time `json:"made_at"`
}

// PlanResult is the result of the first pass. Findings is nil unless the plan was written.
type PlanResult struct {
	*Findings
	Run result.Run `json:"run"`
}

// Plan makes the first pass and writes its orphans to a file. It changes nothing else.
// After a [FewReferencedError] the plan is written too, and carries that sign.
func (s *Session) Plan(ctx context.Context, path string, margin collect.Margin, stated collect.Statement) (PlanResult, error) {
	run := result.Start(Name, s.Target())
	findings, err := s.plan(ctx, path, margin, stated)
	return PlanResult{Findings: findings, Run: run.End(ctx, err, false)}, err
}

func (s *Session) plan(ctx context.Context, path string, margin collect.Margin, stated collect.Statement) (*Findings, error) {
	// If this pass fails, nobody must apply an earlier plan in its place, with the terms that it was to correct.
	if err := planfile.Remove(path); err != nil {
		return nil, err
	}
	switch err := s.checkRecord(ctx, stated.RetiredHubs, time.Time{}); {
	case fault.Is(err, OtherHubDeletes), err != nil && ctx.Err() != nil:
		return nil, err
	case err != nil: // a plan needs no role there
		s.notify("The record of deletes cannot be read (" + fault.Of(err).Error() + "), so only apply will look there for other hubs.")
	}
	listing, err := newSpool()
	if err != nil {
		return nil, err
	}
	defer listing.close()
	source := s.source
	source.Spool = listing
	pass, err := collect.Run(ctx, source, margin)
	if err != nil {
		return nil, err
	}
	recent, err := pass.Sample(stated.Retention)
	if err != nil {
		return nil, err
	}
	file, err := planfile.Create(path, planfile.Header{Plan: pass.Plan(), Hub: s.hub.ID(), Recent: recent, Stated: stated})
	if err != nil {
		return nil, err
	}
	defer file.Discard()
	findings := &Findings{
		Scanned: Scanned{Hubs: pass.Hubs, Horizon: pass.Horizon, HeldBy: pass.HeldBy, Kept: Kept{}, Recent: recent}, Made: pass.Ended,
		ByAge: newAgeBands(), UnmarkedByAge: newAgeBands(),
	}
	for blob, err := range pass.Verdicts() {
		if err == nil && blob.Verdict == collect.Orphan {
			err = file.Add(blob.Blob)
		}
		if err != nil {
			return nil, err
		}
		findings.count(blob, int(pass.Started.Sub(blob.Modified)/day))
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := file.Commit(); err != nil {
		return nil, err
	}
	if recent.Few {
		return findings, &FewReferencedError{recent, stated.Retention}
	}
	return findings, nil
}

func (f *Findings) count(blob collect.Judged, days int) {
	if blob.Verdict == collect.Orphan {
		f.Orphans = add(f.Orphans, blob.Blob)
		addByAge(f.ByAge, blob.Blob, days)
		return
	}
	f.Kept[blob.Verdict] = add(f.Kept[blob.Verdict], blob.Blob)
	if blob.Verdict == collect.Unmarked {
		addByAge(f.UnmarkedByAge, blob.Blob, days)
	}
}

func newAgeBands() []AgeBand {
	return []AgeBand{{}, {FromDays: 7}, {FromDays: 30}, {FromDays: 90}, {FromDays: 365}}
}

func addByAge(bands []AgeBand, blob collect.Blob, days int) {
	band := len(bands) - 1
	for band > 0 && days < bands[band].FromDays {
		band--
	}
	bands[band].Sum = add(bands[band].Sum, blob)
}
