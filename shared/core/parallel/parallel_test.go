package parallel

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"sexton/shared/core/fault"
)

var errBad = errors.New("bad")

func TestMapKeepsTheOrderTheLimitAndEachItemsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		results, errs := Map([]int{1, 2, 3, 4, 5}, 2, func(n int) (int, error) {
			time.Sleep(time.Second)
			switch n {
			case 2:
				return 0, errBad
			case 3:
				panic("a defect")
			}
			return 10 * n, nil
		})
		assert.Equal(t, 3*time.Second, time.Since(started))
		assert.Equal(t, []int{10, 0, 0, 40, 50}, results)
		assert.Equal(t, errBad, errs[1])
		assert.True(t, fault.Is(errs[2], fault.Internal))
	})
}

func TestEachStopsAtTheFirstErrorAndIsNoSuccessIfCutShort(t *testing.T) {
	var started atomic.Int32
	err := Each(t.Context(), slices.Values(make([]int, 100)), 1, func(context.Context, int) error {
		started.Add(1)
		return errBad
	})
	assert.Equal(t, errBad, err)
	assert.LessOrEqual(t, started.Load(), int32(2))

	ended, end := context.WithCancel(t.Context())
	end()
	assert.ErrorIs(t, Each(ended, slices.Values([]int{1}), 1, func(context.Context, int) error { return nil }), context.Canceled)
}

func TestStreamGivesAListingsErrorLast(t *testing.T) {
	listing := func(yield func(int, error) bool) {
		_ = yield(1, nil) && yield(2, nil) && yield(3, nil) && yield(0, errBad)
	}
	var got []int
	var last error
	for n, err := range Stream(listing, 2, func(n int) (int, error) { return 10 * n, nil }) {
		got, last = append(got, n), err
	}
	assert.Equal(t, []int{10, 20, 30, 0}, got)
	assert.Equal(t, errBad, last)
}

func TestWorkersBoundAllCallersAndEndWhenClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workers, started := NewWorkers(2), time.Now()
		defer workers.Close()
		Map(make([]int, 2), 2, func(int) ([]int, error) {
			results, _ := MapOn(workers, make([]int, 4), 4, func(int) (int, error) {
				time.Sleep(time.Second)
				return 0, nil
			})
			return results, nil
		})
		assert.Equal(t, 4*time.Second, time.Since(started))
	})
}
