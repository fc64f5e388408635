package retry

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"sexton/shared/core/fault"
)

func TestCauseDecides(t *testing.T) {
	for cause, want := range map[fault.Cause]int{
		fault.Network: 3, fault.Timeout: 3, fault.Throttled: 3, fault.ServerError: 3,
		fault.Denied: 1, fault.BadRequest: 1, fault.LocalIO: 1, fault.Internal: 1,
	} {
		calls := 0
		err := Do(t.Context(), Policy{MaxTries: 3}, func() error {
			calls++
			return &fault.Error{Cause: cause}
		})
		assert.True(t, fault.Is(err, cause), cause)
		assert.Equal(t, want, calls, cause)
	}
}

func TestLastFailureOutlivesTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		err := Do(ctx, Policy{FirstPause: time.Second, LongestPause: time.Minute}, func() error { return &fault.Error{Cause: fault.Throttled} })
		assert.True(t, fault.Is(err, fault.Throttled))
		assert.Error(t, ctx.Err(), "a policy without limits goes on until the context ends")
	})
}
