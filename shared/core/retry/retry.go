// Package retry is Sexton's one retry policy: pauses that double, with jitter,
// for as long as the cause of the failure may go away by itself.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"

	"sexton/shared/core/fault"
)

// Policy bounds the retries of one call.
type Policy struct {
	FirstPause, LongestPause time.Duration
	// MaxTries counts the first try too. Zero is no limit, for MaxTime as well.
	MaxTries uint
	MaxTime  time.Duration
	// Retryable sees each failure once. Nil stands for [Transient].
	Retryable func(error) bool
}

// Transient reports whether the same call may succeed a moment later.
func Transient(err error) bool {
	switch fault.Of(err).Cause {
	case fault.Network, fault.Timeout, fault.Throttled, fault.ServerError:
		return true
	default:
		return false
	}
}

// Do makes the call until it succeeds, the policy gives up or ctx ends. It
// returns the last call's error, which says more than the context's.
func Do(ctx context.Context, policy Policy, call func() error) error {
	retryable := policy.Retryable
	if retryable == nil {
		retryable = Transient
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier, pauses.MaxInterval = policy.FirstPause, 2, policy.LongestPause
	var last error
	_, _ = backoff.Retry(ctx, func() (struct{}, error) {
		if last = call(); last != nil && !retryable(last) {
			return struct{}{}, backoff.Permanent(last)
		}
		return struct{}{}, last
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(policy.MaxTries), backoff.WithMaxElapsedTime(policy.MaxTime))
	return last
}

// Value is [Do] for a call that has a result.
func Value[T any](ctx context.Context, policy Policy, call func() (T, error)) (result T, err error) {
	err = Do(ctx, policy, func() (err error) {
		result, err = call()
		return err
	})
	return result, err
}
