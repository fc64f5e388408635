package purge

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge/dispositions"
	"sexton/shared/jobs/purge/leftovers"
)

const maxOutage = time.Minute

// drain gives the nth tombstone the outcome of n, after two round trips.
func drain(ctx context.Context, ledger *fakeLedger, settings hub.Tuning, maxDeletes int, of func(n int) payload.Outcome) (DrainSummary, error) {
	return drainHub(ctx, hubOf(ledger, settings, allDeleted, func(_ context.Context, n int) payload.Outcome {
		time.Sleep(2 * roundTrip)
		return of(n)
	}), newDeleteLimit(int64(maxDeletes)))
}

func drainHub(ctx context.Context, h *Hub, limit *deleteLimit) (DrainSummary, error) {
	return (&hubDrain{hub: h, log: quiet, maxOutage: maxOutage, limit: limit, progress: newDrainProgress()}).run(ctx)
}

func deleted(int) payload.Outcome { return outcome(payload.Deleted, payload.Answered) }

func TestDrainEndsThoughRowsAlwaysFail(t *testing.T) {
	for _, c := range []struct {
		failing, maxRate int
		backoff          time.Duration
		ending           Ending
	}{
		{10, 0, 0, OnlyFailing},
		{700, 0, 0, OnlyFailing},
		{3000, 0, 10 * time.Second, NothingDue},
		{3000, 400, 10 * time.Second, NothingDue},
		{3000, 0, time.Hour, NothingDue},
	} {
		synctest.Test(t, func(t *testing.T) {
			ledger, settings := newLedger(8000), defaults
			ledger.backoff, settings.MaxRate = c.backoff, c.maxRate
			summary, err := drain(t.Context(), ledger, settings, 0, func(n int) payload.Outcome {
				if n < c.failing {
					return outcome(payload.Leased, payload.Answered)
				}
				return deleted(n)
			})
			require.NoError(t, err)
			assert.Equal(t, map[payload.Cause]int64{payload.Leased: int64(c.failing), payload.Deleted: int64(8000 - c.failing)}, summary.Causes, c)
			assert.Equal(t, c.ending, summary.Ending, c)
			assert.Equal(t, c.failing, len(ledger.rows), c)
		})
	}
}

func TestDrainEndsThoughAResultIsAlwaysRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger := newLedger(1)
		ledger.refuseReport = func([]scheduler.Result) error { return failure(fault.BadRequest) }
		summary, err := drain(t.Context(), ledger, defaults, 0, deleted)
		require.NoError(t, err)
		assert.Equal(t, OnlyFailing, summary.Ending)
		assert.Equal(t, 1, summary.Unreported)
	})
}

func TestMaxDeletesIsReachedAndNeverPassed(t *testing.T) {
	for _, limit := range []int{1, 249, 1234} {
		synctest.Test(t, func(t *testing.T) {
			var tried [9000]atomic.Bool
			var gone atomic.Int64
			summary, err := drain(t.Context(), newLedger(9000), defaults, limit, func(n int) payload.Outcome {
				if n%3 == 0 {
					return outcome(payload.Unmarked, payload.Answered)
				}
				if !tried[n].Swap(true) {
					gone.Add(1)
				}
				if n%7 == 0 {
					return deleteFailed(fault.Timeout)
				}
				return deleted(n)
			})
			require.NoError(t, err)
			assert.Equal(t, LimitReached, summary.Ending)
			assert.EqualValues(t, limit, gone.Load())
		})
	}
}

func TestInterruptedDrainReportsWhatItDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		ledger := newLedger(9000)
		var gone atomic.Int64
		summary, err := drain(ctx, ledger, defaults, 0, func(n int) payload.Outcome {
			if gone.Add(1) == 1500 {
				interrupt()
			}
			return deleted(n)
		})
		require.NoError(t, err)
		assert.Equal(t, Interrupted, summary.Ending)
		assert.Equal(t, gone.Load(), summary.Causes[payload.Deleted])
		assert.Len(t, ledger.rows, 9000-int(gone.Load()))
		assert.LessOrEqual(t, gone.Load(), int64(1500+MaxBlobsAtOnce), "no new batch starts")
	})
}

func TestOutageStopsADrainEarly(t *testing.T) {
	for _, rows := range []int{5, 50_000} {
		synctest.Test(t, func(t *testing.T) {
			summary, err := drain(t.Context(), newLedger(rows), defaults, 0, func(int) payload.Outcome { return readFailed(fault.Denied) })
			assert.True(t, fault.Is(err, fault.Denied), err)
			assert.Equal(t, Failed, summary.Ending)
			assert.LessOrEqual(t, summary.With(scheduler.Retry), int64(2*scheduler.MaxWindow))
		})
	}
}

func TestSlowOrFailingSchedulerIsNotTakenForTheEnd(t *testing.T) {
	for fetchErr, want := range map[error]Ending{nil: NothingDue, failure(fault.Network): Failed} {
		synctest.Test(t, func(t *testing.T) {
			ledger, fetches := newLedger(3000), 0
			ledger.refuse = func(int) error {
				if fetches++; fetches == 1 {
					return nil
				}
				time.Sleep(7 * time.Second)
				return fetchErr
			}
			summary, err := drain(t.Context(), ledger, defaults, 0, deleted)
			assert.Equal(t, fetchErr, err)
			assert.Equal(t, want, summary.Ending)
		})
	}
}

func TestRoleThatOnlyReadsStopsADrainEarly(t *testing.T) {
	for limit, mostTried := range map[int]int{0: 2 * scheduler.MaxWindow, 1: 2} {
		synctest.Test(t, func(t *testing.T) {
			summary, err := drain(t.Context(), newLedger(9000), defaults, limit, func(n int) payload.Outcome {
				if n%50 == 0 {
					return outcome(payload.Absent, payload.Answered)
				}
				return deleteFailed(fault.Denied)
			})
			assert.True(t, fault.Is(err, fault.Denied), err)
			assert.LessOrEqual(t, summary.With(scheduler.Retry), int64(mostTried))
		})
	}
}

func TestALeasedBlobDoesNotHideARoleThatOnlyReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hubOf(newLedger(20), defaults, func(_ context.Context, n int) payload.Outcome {
			if n%2 == 0 {
				return outcome(payload.Leased, payload.Answered)
			}
			return deleted(n)
		}, func(context.Context, int) payload.Outcome { return deleteFailed(fault.Denied) })
		_, err := drainHub(t.Context(), h, newDeleteLimit(5))
		assert.True(t, fault.Is(err, fault.Denied), err)
	})
}

func TestAnOutageIsWaitedOutForTheStatedTime(t *testing.T) {
	for _, cause := range []fault.Cause{fault.Throttled, fault.ServerError, fault.Network} {
		for outage, want := range map[time.Duration]Ending{3 * time.Second: NothingDue, 50 * time.Second: NothingDue, time.Hour: Failed} {
			synctest.Test(t, func(t *testing.T) {
				ledger, begins := newLedger(3000), time.Now().Add(120*time.Millisecond)
				summary, _ := drain(t.Context(), ledger, defaults, 0, func(n int) payload.Outcome {
					// The outage reaches the blobs of a batch one by one.
					if since := time.Since(begins); since > time.Duration(n%100)*time.Millisecond && since < outage {
						return readFailed(cause)
					}
					return deleted(n)
				})
				assert.Equal(t, want, summary.Ending, cause, outage)
				assert.Equal(t, want == NothingDue, len(ledger.rows) == 0, cause, outage)
				assert.Less(t, time.Since(begins), maxOutage+15*time.Second)
			})
		}
	}
}

func TestASchedulerThatIsBrieflyDownIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger, begins := newLedger(5000), time.Now().Add(300*time.Millisecond)
		down := func() error {
			if since := time.Since(begins); since > 0 && since < 45*time.Second {
				return failure(fault.Network)
			}
			return nil
		}
		ledger.refuse, ledger.refuseReport = func(int) error { return down() }, func([]scheduler.Result) error { return down() }
		summary, err := drain(t.Context(), ledger, defaults, 0, deleted)
		require.NoError(t, err)
		assert.Equal(t, NothingDue, summary.Ending)
		assert.Zero(t, summary.Unreported)
	})
}

func TestBlobsThatAlwaysFailDoNotHoldADrainUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		summary, err := drain(t.Context(), newLedger(8000), defaults, 0, func(n int) payload.Outcome {
			if n%160 == 7 {
				return readFailed(fault.ServerError)
			}
			return deleted(n)
		})
		require.NoError(t, err)
		assert.Equal(t, map[payload.Cause]int64{payload.Deleted: 7950, payload.Cause(fault.ServerError): 50}, summary.Causes)
		assert.Less(t, time.Since(started), maxOutage)
	})
}

func TestFailingRowsAreCountedInBoundedMemory(t *testing.T) {
	const rows = 3 * maxRemembered
	failing, all := newFailingTombstones(), tombstones(rows)
	counted := func() int64 {
		tally := dispositions.NewTally()
		failing.addTo(&tally)
		return tally.Causes[payload.Leased]
	}
	for round := range 2 {
		assert.Equal(t, round == 0, failing.anyFresh(all))
		for _, tombstone := range all {
			failing.note(tombstone, outcome(payload.Leased, payload.Answered))
		}
		assert.LessOrEqual(t, len(failing.sample), maxRemembered)
		assert.Equal(t, round == 1, failing.estimated)
		assert.InDelta(t, rows, counted(), float64(round*rows/20))
	}
}

func TestRowsThatSucceedOnASecondTryKeepADrainGoing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger, settings := newLedger(2000), defaults
		ledger.backoff, settings.MaxRate = 9*time.Second, 200
		var tries [2000]atomic.Int32
		summary, err := drain(t.Context(), ledger, settings, 0, func(n int) payload.Outcome {
			if tries[n].Add(1) == 1 {
				return outcome(payload.Leased, payload.Answered)
			}
			return deleted(n)
		})
		require.NoError(t, err)
		assert.Equal(t, NothingDue, summary.Ending)
		assert.Empty(t, ledger.rows)
	})
}

func TestHubsThatHangHoldUpNoOther(t *testing.T) {
	for _, maxDeletes := range []int{0, 2000} {
		synctest.Test(t, func(t *testing.T) {
			const hubs = 7
			shares, limit := newShares(defaults, make([]hub.Tuning, hubs)), newDeleteLimit(int64(maxDeletes))
			drainWith := func(ctx context.Context, work script) (DrainSummary, error) {
				h := hubOf(newLedger(2000), defaults, work, work)
				h.fetcher = shares.Fetcher(h.Scheduler, defaults)
				return drainHub(ctx, h, limit)
			}
			hanging, stop := context.WithCancel(t.Context())
			var others sync.WaitGroup
			for range hubs - 1 {
				others.Go(func() {
					_, _ = drainWith(hanging, func(ctx context.Context, _ int) payload.Outcome {
						<-ctx.Done()
						return readFailed(fault.Timeout)
					})
				})
			}
			time.Sleep(time.Second / 2)
			started := time.Now()
			summary, err := drainWith(t.Context(), allDeleted)
			require.NoError(t, err)
			assert.EqualValues(t, 2000, summary.Causes[payload.Deleted])
			assert.Less(t, time.Since(started), 3*time.Second)
			stop()
			others.Wait()
		})
	}
}

func failingUntil(end time.Time, cause fault.Cause) fakeJournal {
	return func([]leftovers.Leftover) error {
		if time.Now().Before(end) {
			return failure(cause)
		}
		return nil
	}
}

func TestABusyRecordIsWaitedOutForTheStatedTime(t *testing.T) {
	for _, c := range []struct {
		cause       fault.Cause
		outage      time.Duration
		everyNth    int
		wantWaitOut bool
	}{
		{fault.Throttled, 3 * time.Second, 1, true},
		{fault.Network, 50 * time.Second, 1, true},
		{fault.ServerError, 50 * time.Second, 2, true},
		{fault.Throttled, time.Hour, 1, false},
		{fault.Denied, 3 * time.Second, 1, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			ledger, started := newLedger(3000), time.Now()
			h := hubOf(ledger, defaults, func(_ context.Context, n int) payload.Outcome {
				if n%c.everyNth != 0 {
					return deleted(n)
				}
				return outcome(payload.Unmarked, payload.Answered)
			}, allDeleted)
			h.leftovers = failingUntil(started.Add(c.outage), c.cause)
			_, err := drainHub(t.Context(), h, nil)
			assert.Equal(t, !c.wantWaitOut, fault.Is(err, fault.Cause(payload.Unrecorded)), c)
			assert.Equal(t, c.wantWaitOut, len(ledger.rows) == 0, c)
			assert.Less(t, time.Since(started), maxOutage+15*time.Second)
		})
	}
}

func TestWaitingForTheRecordDeletesNothingBeyondTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads, gone atomic.Int64
		h := hubOf(newLedger(10), defaults, func(_ context.Context, n int) payload.Outcome {
			// The container is restored right after the first reads.
			if reads.Add(1) > 10 {
				return deleted(n)
			}
			return payload.Outcome{Cause: payload.Absent, Err: &fault.Error{Cause: fault.NotFound}, Reach: payload.Answered}
		}, func(context.Context, int) payload.Outcome { return deleted(int(gone.Add(1))) })
		h.leftovers = failingUntil(time.Now().Add(time.Second), fault.Throttled)
		summary, err := drainHub(t.Context(), h, newDeleteLimit(1))
		require.NoError(t, err)
		assert.EqualValues(t, 10, summary.ContainerMissing)
		assert.Zero(t, gone.Load())
	})
}
