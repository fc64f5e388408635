package table

import (
	"slices"
	"sync"

	"golang.org/x/time/rate"
)

// step is one unit of work on a span: reading its next page, or splitting it.
type step struct {
	span Span
	// splitsLeft is how many more times the span may be split while readers are idle.
	splitsLeft int
	// depth is the prefix length at which the span's keys differ, or 0 if unknown.
	depth int
	// partition limits the rate of a span that covers a single partition.
	partition *rate.Limiter
	// paging has seen the pages that led to this step.
	paging pagingGuard

	// rest covers what is left of the span after this step. The frontier's mutex
	// guards these three fields.
	rest           []*step
	visited        bool
	pendingBatches int
}

// frontier is the spans, in key order, that hold every row not yet dealt with.
// A step is replaced by its rest only when all batches of its own page are done,
// however far ahead the readers are. A resumed run therefore skips no row.
type frontier struct {
	mu    sync.Mutex
	steps []*step
}

// visit records what is left of a step's span, and how many batches its page gave.
func (f *frontier) visit(s *step, rest []*step, batches int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s.rest, s.visited, s.pendingBatches = rest, true, batches
	f.advance()
}

// markDone records that one of a step's batches is finished.
func (f *frontier) markDone(s *step) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.pendingBatches--; s.pendingBatches == 0 {
		f.advance()
	}
}

func (f *frontier) advance() {
	for i := 0; i < len(f.steps); {
		if s := f.steps[i]; s.visited && s.pendingBatches == 0 {
			f.steps = slices.Replace(f.steps, i, i+1, s.rest...)
			s.rest = nil // otherwise a reference to s would keep all later steps in memory
		} else {
			i++
		}
	}
}

func (f *frontier) spans() []Span {
	f.mu.Lock()
	defer f.mu.Unlock()
	spans := make([]Span, len(f.steps))
	for i, s := range f.steps {
		spans[i] = s.span
	}
	return spans
}
