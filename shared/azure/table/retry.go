package table

import (
	"context"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
)

const (
	// requestTimeout is a little above the 30 seconds after which the service ends a request.
	requestTimeout = 35 * time.Second
	// maxFailures is how often one request may fail, not counting throttling.
	maxFailures = 8
	// maxThrottleTime is how long one request is retried while it is throttled.
	maxThrottleTime = 10 * time.Minute
)

// withRetries repeats a request while its failure is retryable. Once ctx has
// ended it sends nothing more, and returns the context's error. onThrottle may be nil.
func withRetries[T any](ctx context.Context, onThrottle func(), send func() (T, error)) (result T, err error) {
	failures := 0
	return retryWhile(ctx, send, func(failure *fault.Error) bool {
		if isThrottling(failure) {
			if onThrottle != nil {
				onThrottle()
			}
			return true
		}
		failures++
		return failures < maxFailures && isUnexplained(failure)
	})
}

// call is [withRetries] for a request without a result. It gives each try its deadline.
func call(ctx context.Context, onThrottle func(), send func(context.Context) error) error {
	_, err := withRetries(ctx, onThrottle, func() (struct{}, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return struct{}{}, send(ctx)
	})
	return err
}

func retryWhile[T any](ctx context.Context, send func() (T, error), retryable func(*fault.Error) bool) (result T, err error) {
	if ctx.Err() != nil {
		return result, ctx.Err()
	}
	result, err = retry.Value(ctx, retry.Policy{
		FirstPause: 40 * time.Millisecond, LongestPause: 4 * time.Second, MaxTime: maxThrottleTime,
		Retryable: func(err error) bool { return retryable(fault.Of(err)) },
	}, send)
	if err != nil && ctx.Err() != nil {
		return result, ctx.Err()
	}
	return result, err
}

// isUnexplained reports whether a request got no answer that says what is wrong:
// a 5xx, nothing in time, a broken connection or a damaged reply.
func isUnexplained(failure *fault.Error) bool {
	return failure.Cause != fault.Throttled && retry.Transient(failure) || failure.Cause == fault.BadReply
}

// isThrottling recognizes both ways in which the service says that it is too busy.
func isThrottling(failure *fault.Error) bool {
	return failure.Cause == fault.Throttled || failure.Code == "OperationTimedOut"
}
