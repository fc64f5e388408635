package pace

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWaitHoldsAnyNumberToTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		require.NoError(t, Wait(t.Context(), Limiter(0, 5), 1000))
		require.NoError(t, Wait(t.Context(), Limiter(100, 250), 1010))
		assert.Equal(t, 10*time.Second, time.Since(started))

		short, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, Wait(short, Limiter(1, 1), 10), context.DeadlineExceeded)
		assert.Equal(t, 11*time.Second, time.Since(started), "it waits out the deadline")
	})
}

func TestABudgetGivesNoMoreThanItHas(t *testing.T) {
	budget := NewBudget(5)
	assert.Equal(t, []int{3, 2, 0}, []int{budget.Take(3), budget.Take(3), budget.Take(3)})
	assert.True(t, budget.Spent())
	budget.Return(1)
	assert.Equal(t, 1, budget.Take(3))

	unlimited := NewBudget(0)
	assert.Equal(t, 9, unlimited.Take(9))
	assert.False(t, unlimited.Spent())
}
