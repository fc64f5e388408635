package table

import (
	"context"
	"sync"
	"time"
)

// catchUp is how much unused time a limiter makes up for. It covers late timers
// and the round trip after which a short page gives back what it did not use.
const catchUp = 50 * time.Millisecond

// limiter spaces requests evenly by the rows that they cost. Unlike a
// rate.Limiter it takes corrections, since a query's cost is known only afterwards.
type limiter struct {
	// head is held by the one request that waits for its time. The others queue for it.
	head     chan struct{}
	refunded chan struct{}

	mu sync.Mutex
	// perSecond is zero for no limit.
	perSecond int
	next      time.Time
}

func newLimiter(perSecond int) *limiter {
	return &limiter{head: make(chan struct{}, 1), refunded: make(chan struct{}, 1), perSecond: perSecond, next: time.Now()}
}

// limitTo lowers the rate, if it is higher.
func (l *limiter) limitTo(perSecond int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.perSecond == 0 || l.perSecond > perSecond {
		l.perSecond, l.next = perSecond, time.Now().Add(catchUp)
	}
}

// wait returns when the earlier requests have been paid for, and charges this one.
func (l *limiter) wait(ctx context.Context, rows int) error {
	if rows == 0 {
		return ctx.Err()
	}
	select {
	case l.head <- struct{}{}:
		defer func() { <-l.head }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for delay := l.delay(); delay > 0; delay = l.delay() {
		select {
		case <-time.After(delay):
		case <-l.refunded:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	l.charge(rows)
	return ctx.Err()
}

func (l *limiter) delay() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Until(l.next)
}

// charge delays later requests by the time of that many rows. A negative number gives time back.
func (l *limiter) charge(rows int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.perSecond == 0 {
		return
	}
	if rows < 0 {
		select {
		case l.refunded <- struct{}{}:
		default:
		}
	} else if earliest := time.Now().Add(-catchUp); l.next.Before(earliest) {
		l.next = earliest
	}
	l.next = l.next.Add(time.Duration(rows) * time.Second / time.Duration(l.perSecond))
}
