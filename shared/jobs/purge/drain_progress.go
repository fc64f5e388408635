package purge

import (
	"sync"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge/dispositions"
)

const (
	// stallAfter is how long a drain goes on without meeting a new tombstone or resolving one.
	stallAfter = 3 * time.Second
	// extraRounds is how often the failing tombstones may all come round meanwhile.
	extraRounds = 2
)

// drainProgress tells a drain that gets somewhere from one that only meets the
// same failing tombstones again, or an outage.
type drainProgress struct {
	mu         sync.Mutex
	resolved   dispositions.Tally
	failing    *failingTombstones
	unreported int

	busy, busyFresh       int
	lastActive, lastFresh time.Time
	repeats               int // tombstones met again since the last fresh one

	answered    bool
	outage      *fault.Error
	outageBlobs int // tombstones in a row that were given up to an outage
	outageSince time.Time

	waitingFor *fault.Error
	waitedAt   time.Time
}

func newDrainProgress() *drainProgress {
	return &drainProgress{resolved: dispositions.NewTally(), failing: newFailingTombstones()}
}

// begin reports whether a batch holds a tombstone that has not failed before.
func (p *drainProgress) begin(tombstones []scheduler.Tombstone) (fresh bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.busy++
	if fresh = p.failing.anyFresh(tombstones); fresh {
		p.busyFresh++
	}
	return fresh
}

func (p *drainProgress) end(fresh bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.busy--
	p.lastActive = time.Now()
	if fresh {
		p.busyFresh--
		p.lastFresh, p.repeats = p.lastActive, 0
	}
}

// heard notes what one try of a batch shows of storage. A later try holds only
// the tombstones that failed, so only a first try can show that all do.
func (p *drainProgress) heard(batch dispositions.Batch, firstTry bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case batch.Outage() != nil:
		if firstTry && p.outageSince.IsZero() {
			p.outageSince = time.Now()
		}
	case batch.Answered():
		p.answered, p.outageBlobs, p.outageSince = true, 0, time.Time{}
	}
}

// outageBegan returns since when storage has not answered, or the zero time.
func (p *drainProgress) outageBegan() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.outageSince
}

// count takes the last outcomes of some tombstones.
func (p *drainProgress) count(batch dispositions.Batch, unreported int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unreported += unreported
	p.repeats += len(batch.Outcomes)
	for i, outcome := range batch.Outcomes {
		p.failing.note(batch.Tombstones[i], outcome)
		if dispositions.Of(outcome.Cause) == scheduler.Retry {
			continue
		}
		if p.resolved.Count(outcome); unreported == 0 {
			p.lastFresh, p.repeats = time.Now(), 0
		}
	}
}

// judge returns an error once a whole window has been given up to an outage:
// going on would only defer every tombstone of the ledger.
func (p *drainProgress) judge(batch dispositions.Batch) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if outage := batch.Outage(); outage != nil {
		_, failed := batch.Results()
		p.outage, p.outageBlobs = outage, p.outageBlobs+len(failed)
	}
	if p.outageBlobs >= scheduler.MaxWindow {
		return p.outage
	}
	return nil
}

// stalled judges only by a fetch that succeeded, so a slow or failing scheduler is never taken for the end.
func (p *drainProgress) stalled(fetchBegan time.Time, unpublished []scheduler.Tombstone) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failing.anyFresh(unpublished) {
		p.lastFresh = time.Now()
	}
	if p.busyFresh > 0 || fetchBegan.Sub(p.lastFresh) < stallAfter {
		return false
	}
	idle := len(unpublished) == 0 && p.busy == 0 && fetchBegan.Sub(p.lastActive) >= stallAfter
	return idle || p.repeats > extraRounds*p.failing.count()
}

// onlyOutage returns the failure if that is all that storage ever gave.
func (p *drainProgress) onlyOutage() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.answered || p.outage == nil {
		return nil
	}
	return p.outage
}

func (p *drainProgress) wait(failure *fault.Error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waitingFor, p.waitedAt = failure, time.Now()
}

// waitingOut returns the latest failure, unless a batch has ended since.
func (p *drainProgress) waitingOut() *fault.Error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waitedAt.Before(p.lastActive) {
		return nil
	}
	return p.waitingFor
}

func (p *drainProgress) summary() DrainSummary {
	p.mu.Lock()
	defer p.mu.Unlock()
	summary := DrainSummary{Tally: dispositions.NewTally(), Unreported: p.unreported, Approximate: p.failing.estimated}
	summary.Add(p.resolved)
	p.failing.addTo(&summary.Tally)
	return summary
}
