package pace

import "sync"

// Budget is the deletes that --max-deletes still allows. A nil Budget allows any
// number. It is safe for concurrent use.
type Budget struct {
	mu   sync.Mutex
	left int64
}

// NewBudget returns a budget of that many deletes, or nil for 0.
func NewBudget(deletes int64) *Budget {
	if deletes == 0 {
		return nil
	}
	return &Budget{left: deletes}
}

// Take spends up to that many deletes before they are sent, and returns how many it got.
func (b *Budget) Take(wanted int) int {
	if b == nil {
		return wanted
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := min(int64(wanted), b.left)
	b.left -= taken
	return int(taken)
}

// Return gives back deletes that were taken, and are sure not to have happened.
func (b *Budget) Return(unused int) {
	if b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.left += int64(unused)
	}
}

// Spent reports whether no delete is left.
func (b *Budget) Spent() bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.left == 0
}
