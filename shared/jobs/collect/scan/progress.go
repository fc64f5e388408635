package scan

import (
	"math"
	"sync"
	"time"

	"sexton/shared/durable/payload"
)

// Stage is what a command is doing.
type Stage int

// The stages. Those from FindingInstances to ReadingEntities come once for each hub.
const (
	Listing Stage = iota
	FindingInstances
	ReadingHistories
	ReadingEntities
	Deleting
)

// Position is how far a command has come.
type Position struct {
	Stage Stage
	Hub   string
	// Since is when the stage began, by this machine's clock.
	Since time.Time
	// Done and Total count the stage's items. Total is zero while it is unknown,
	// and an estimate during the listing.
	Done, Total int64
}

// Progress holds a Position. It has no part in any decision, and is safe for concurrent use.
type Progress struct {
	mu  sync.Mutex
	now Position
	// covered is the share of all possible names that the listed pages span.
	covered float64
}

// Position returns the latest position.
func (p *Progress) Position() Position {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.now
}

// Begin starts a stage.
func (p *Progress) Begin(stage Stage, hub string, total int64) {
	p.update(func() { p.now = Position{Stage: stage, Hub: hub, Since: time.Now(), Total: total} })
}

// Advance counts items of the stage as done.
func (p *Progress) Advance(items int) { p.update(func() { p.now.Done += int64(items) }) }

func (p *Progress) found(items int) { p.update(func() { p.now.Done = int64(items) }) }

func (p *Progress) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// listed estimates the total from how densely the names lie, since they are random.
func (p *Progress) listed(page []payload.Listed) {
	lowest, highest := uint64(math.MaxUint64), uint64(0)
	for _, blob := range page {
		if len(blob.Name) != nameDigits {
			continue
		}
		if name, isPayload := keyOfName(blob.Name); isPayload {
			lowest, highest = min(lowest, name.high), max(highest, name.high)
		}
	}
	p.update(func() {
		p.now.Done += int64(len(page))
		if highest > lowest {
			p.covered += float64(highest-lowest) / math.MaxUint64
		}
		const enoughToTell = 0.001
		if p.covered > enoughToTell {
			p.now.Total = int64(float64(p.now.Done) / min(p.covered, 1))
		}
	})
}
