// Package pace is Sexton's one way to hold work to a rate, and to wait.
package pace

import (
	"context"
	"time"

	"golang.org/x/time/rate"
)

// Limiter allows that many items a second, or any number for 0. It lets a tenth of a
// second's worth through at a time, up to maxBurst, which keeps every second near the rate.
func Limiter(perSecond, maxBurst int) *rate.Limiter {
	if perSecond == 0 {
		return rate.NewLimiter(rate.Inf, maxBurst)
	}
	return rate.NewLimiter(rate.Limit(perSecond), min(maxBurst, max(1, perSecond/10)))
}

// Wait returns when it is the turn of that many items, or with the error of ctx. Unlike the
// limiter's own wait, it takes any number, and does not fail early for a deadline that is near.
func Wait(ctx context.Context, limiter *rate.Limiter, items int) error {
	for limiter.Limit() != rate.Inf && items > 0 && ctx.Err() == nil {
		next := min(items, max(1, limiter.Burst()))
		turn := limiter.ReserveN(time.Now(), next)
		if Sleep(ctx, turn.Delay()) != nil {
			turn.Cancel()
		}
		items -= next
	}
	return ctx.Err()
}

// Sleep returns after that long, or when ctx ends, and then with its error.
func Sleep(ctx context.Context, duration time.Duration) error {
	if duration > 0 {
		select {
		case <-time.After(duration):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
