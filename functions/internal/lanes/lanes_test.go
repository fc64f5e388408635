package lanes

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"sexton/shared/azure/host"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/purge/queue"
)

func TestAHubThatHangsHoldsUpOneInvocationForASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var healthy, hung atomic.Int64
		recovered := make(chan struct{})
		lanes := New[int](100)
		lanes.Add("a", "healthy", func(_ context.Context, _ *slog.Logger, items []int) (host.Summary, error) {
			time.Sleep(10 * time.Millisecond)
			healthy.Add(int64(len(items)))
			return nil, nil
		})
		lanes.Add("b", "hung", func(_ context.Context, _ *slog.Logger, items []int) (host.Summary, error) {
			hung.Add(int64(len(items)))
			<-recovered
			return nil, nil
		})
		started := time.Now()
		for range 100 {
			lanes.Run(t.Context(), slog.New(slog.DiscardHandler), map[queue.Hub][]int{"a": make([]int, 50), "b": make([]int, 50)})
		}
		assert.Equal(t, maxWait+99*10*time.Millisecond, time.Since(started))
		assert.EqualValues(t, 5000, healthy.Load())
		assert.EqualValues(t, 100, hung.Load(), "no more than the lane's width is under way")
		close(recovered)
		synctest.Wait()
		assert.EqualValues(t, maxItems, hung.Load(), "the rest was dropped")
	})
}

func TestAPanicCostsOnlyItsHub(t *testing.T) {
	lanes, worked := New[int](1), false
	lanes.Add("a", "broken", func(context.Context, *slog.Logger, []int) (host.Summary, error) { panic("a defect") })
	lanes.Add("b", "healthy", func(context.Context, *slog.Logger, []int) (host.Summary, error) {
		worked = true
		return nil, nil
	})
	synctest.Test(t, func(t *testing.T) {
		errs := lanes.Run(t.Context(), slog.New(slog.DiscardHandler), map[queue.Hub][]int{"a": {1}, "b": {1}})
		assert.True(t, len(errs) == 1 && fault.Is(errs[0], fault.Internal), errs)
	})
	assert.True(t, worked)
}
