package purge

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/durable/payload"
)

func TestFailingRowsStarveADrainOnlyIfTheyFillTheClampedWindow(t *testing.T) {
	for name, c := range map[string]struct {
		clamp, rows, failing int
		backoff              time.Duration
		starved              bool
	}{
		"they come straight back":    {500, 2000, 500, 0, true},
		"they take turns":            {50, 3000, 2000, time.Second, true},
		"they leave room":            {500, 2000, 400, 0, false},
		"a steady handful":           {0, 20, 20, 0, false},
		"many, after a longer reply": {0, 301, 300, 0, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			ledger := newLedger(c.rows)
			ledger.clamp, ledger.backoff = c.clamp, c.backoff
			summary, err := drain(t.Context(), ledger, defaults, 0, func(n int) payload.Outcome {
				if n < c.failing {
					return outcome(payload.Leased, payload.Answered)
				}
				return deleted(n)
			})
			require.NoError(t, err)
			assert.Equal(t, OnlyFailing, summary.Ending, name)
			assert.Equal(t, c.starved, summary.Starved, name)
			assert.Equal(t, c.starved, len(ledger.rows) > c.failing, name)
		})
	}
}

func TestAClampedWindowThatDoesNotMoveIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger := newLedger(2000)
		ledger.clamp = 500
		summary, err := runFor(t, time.Minute, ledger, defaults, ignore)
		require.NoError(t, err)
		assert.True(t, summary.Stuck)
		assert.Equal(t, 500, summary.Clamp)
	})
}

func TestAClampedBacklogOverflows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger, settings := newLedger(50_000), defaults
		ledger.clamp, settings.MaxRate, settings.OverflowRate = 500, 400, 1000
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		summary, err := fetcherOf(ledger, settings).Run(ctx, ledger.resolve, ledger.resolve)
		require.NoError(t, err)
		assert.Greater(t, summary.Overflowed, 5000)
	})
}
