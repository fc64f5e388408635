package purge

import (
	"sync"
	"time"
)

// window remembers which rows of the latest fetch are published. A row that
// leaves the fetch is forgotten, so its size never passes one fetch.
type window struct {
	redeliverAfter time.Duration

	mu          sync.Mutex
	publishedAt map[Row]time.Time
	spare       map[Row]time.Time
	totals      sendTotals
	// newErr is a failure that takeSendErr has not passed on yet.
	newErr error
}

type sendTotals struct {
	published, unpublished int
	// lastErr is how the latest send ended.
	lastErr error
}

func newWindow(redeliverAfter time.Duration) *window {
	return &window{redeliverAfter: redeliverAfter, publishedAt: map[Row]time.Time{}, spare: map[Row]time.Time{}}
}

// advance moves to a new fetch and returns the rows to publish: those that are
// new, whose send failed, or that are due for redelivery. Turnover is the share
// of the published rows that have left the window.
func (w *window) advance(due []Tombstone) (unpublished []Tombstone, turnover float64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	next := w.spare
	clear(next)
	stayed := 0
	for _, tombstone := range due {
		at, known := w.publishedAt[tombstone.Row]
		if known {
			stayed++
		}
		if !known || now.Sub(at) >= w.redeliverAfter {
			at = now
			unpublished = append(unpublished, tombstone)
		}
		next[tombstone.Row] = at
	}
	if before := len(w.publishedAt); stayed < before {
		turnover = float64(before-stayed) / float64(before)
	}
	w.publishedAt, w.spare = next, w.publishedAt
	return unpublished, turnover
}

// takeSendErr returns the error of any send that failed since the last call.
func (w *window) takeSendErr() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.newErr
	w.newErr = nil
	return err
}

// sent records how a send ended.
func (w *window) sent(tombstones []Tombstone, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.totals.lastErr = err
	if err == nil {
		w.totals.published += len(tombstones)
		return
	}
	w.totals.unpublished += len(tombstones)
	w.newErr = err
	for _, tombstone := range tombstones {
		delete(w.publishedAt, tombstone.Row)
	}
}

func (w *window) sends() sendTotals {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.totals
}
