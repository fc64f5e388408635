package purge

import (
	"context"
	"strconv"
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
)

// drain gives the nth row the outcome of n, after two round trips.
func drain(ctx context.Context, ledger *fakeLedger, settings hub.Tuning, maxDeletes int, of func(n int) payload.Outcome) (DrainSummary, error) {
	settler := Settler{Reporter: ledger, Observe: func(dispositions.Batch) {}, Deleter: Deleter{Record: recordNowhere, Delete: func(_ context.Context, token string) payload.Outcome {
		time.Sleep(2 * roundTrip)
		n, _ := strconv.Atoi(token)
		return of(n)
	}}}
	return NewDrain(NewFetcher(ledger, settings), settler, quiet, maxDeletes).Run(ctx)
}

func allDeleted(int) payload.Outcome { return outcome(payload.Deleted, payload.Answered) }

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
				return allDeleted(n)
			})
			require.NoError(t, err)
			assert.Equal(t, map[fault.Cause]int64{payload.Leased: int64(c.failing), payload.Deleted: int64(8000 - c.failing)}, summary.Causes, c)
			assert.Equal(t, c.ending, summary.Ending, c)
			assert.Equal(t, c.failing, len(ledger.rows), c)
		})
	}
}

func TestDrainEndsThoughAResultIsAlwaysRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger := newLedger(1)
		ledger.refuseReport = func([]scheduler.Result) error { return failure(fault.BadRequest) }
		summary, err := drain(t.Context(), ledger, defaults, 0, allDeleted)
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
					return payload.Outcome{Reason: fault.Error{Cause: fault.Timeout}, Reach: payload.AccountFailed, ProvedOwned: true}
				}
				return allDeleted(n)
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
			return allDeleted(n)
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
			summary, err := drain(t.Context(), newLedger(rows), defaults, 0, func(int) payload.Outcome { return outcome(fault.Denied, payload.AccountFailed) })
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
			summary, err := drain(t.Context(), ledger, defaults, 0, allDeleted)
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
				return deleteDenied
			})
			assert.True(t, fault.Is(err, fault.Denied), err)
			assert.LessOrEqual(t, summary.With(scheduler.Retry), int64(mostTried))
		})
	}
}

func TestAnOutageIsWaitedOutForTheStatedTime(t *testing.T) {
	for _, cause := range []fault.Cause{fault.Throttled, fault.ServerError, fault.Network} {
		for outage, want := range map[time.Duration]Ending{3 * time.Second: NothingDue, 50 * time.Second: NothingDue, time.Hour: Failed} {
			synctest.Test(t, func(t *testing.T) {
				ledger, begins := newLedger(3000), time.Now().Add(120*time.Millisecond)
				summary, _ := drain(t.Context(), ledger, defaults, 0, func(n int) payload.Outcome {
					// The outage reaches the blobs of a batch one by one.
					if since := time.Since(begins); since > time.Duration(n%100)*time.Millisecond && since < outage {
						return outcome(cause, payload.AccountFailed)
					}
					return allDeleted(n)
				})
				assert.Equal(t, want, summary.Ending, cause, outage)
				assert.Equal(t, want == NothingDue, len(ledger.rows) == 0, cause, outage)
				assert.Less(t, time.Since(begins), DefaultMaxOutage+15*time.Second)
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
		summary, err := drain(t.Context(), ledger, defaults, 0, allDeleted)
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
				return outcome(fault.ServerError, payload.AccountFailed)
			}
			return allDeleted(n)
		})
		require.NoError(t, err)
		assert.Equal(t, map[fault.Cause]int64{payload.Deleted: 7950, fault.ServerError: 50}, summary.Causes)
		assert.Less(t, time.Since(started), DefaultMaxOutage)
	})
}

func TestFailingRowsAreCountedInBoundedMemory(t *testing.T) {
	const rows = 3 * maxRemembered
	failing, all := newFailingRows(), tombstones(rows)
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
			return allDeleted(n)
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
			shares, options := NewShares(defaults, make([]hub.Tuning, hubs)), DrainOptions{Limit: NewDeleteLimit(maxDeletes), MaxOutage: DefaultMaxOutage}
			drainOf := func(work func(context.Context, string) payload.Outcome) *Drain {
				ledger := newLedger(2000)
				settler := Settler{Reporter: ledger, Observe: func(dispositions.Batch) {}, Deleter: Deleter{Record: recordNowhere, Delete: work, Preview: work}}
				return NewDrainWith(shares.Fetcher(ledger, defaults), settler, quiet, options)
			}
			hanging, stop := context.WithCancel(t.Context())
			var others sync.WaitGroup
			for range hubs - 1 {
				others.Go(func() {
					_, _ = drainOf(func(ctx context.Context, _ string) payload.Outcome {
						<-ctx.Done()
						return outcome(fault.Timeout, payload.AccountFailed)
					}).Run(hanging)
				})
			}
			time.Sleep(time.Second / 2)
			started := time.Now()
			summary, err := drainOf(func(context.Context, string) payload.Outcome { return allDeleted(0) }).Run(t.Context())
			require.NoError(t, err)
			assert.EqualValues(t, 2000, summary.Causes[payload.Deleted])
			assert.Less(t, time.Since(started), 3*time.Second)
			stop()
			others.Wait()
		})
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
			settler := Settler{Reporter: ledger, Observe: func(dispositions.Batch) {}, Deleter: Deleter{
				Delete: func(_ context.Context, token string) payload.Outcome {
					if n, _ := strconv.Atoi(token); n%c.everyNth != 0 {
						return allDeleted(n)
					}
					return outcome(payload.Unmarked, payload.Answered)
				},
				Record: func(context.Context, []Leftover) error {
					if time.Since(started) < c.outage {
						return failure(c.cause)
					}
					return nil
				},
			}}
			_, err := NewDrain(NewFetcher(ledger, defaults), settler, quiet, 0).Run(t.Context())
			assert.Equal(t, !c.wantWaitOut, fault.Is(err, payload.Unrecorded), c)
			assert.Equal(t, c.wantWaitOut, len(ledger.rows) == 0, c)
			assert.Less(t, time.Since(started), DefaultMaxOutage+15*time.Second)
		})
	}
}

func TestWaitingForTheRecordDeletesNothingBeyondTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger, started := newLedger(10), time.Now()
		var gone atomic.Int64
		settler := Settler{Reporter: ledger, Observe: func(dispositions.Batch) {}, Deleter: Deleter{
			// The container is restored right after the reads.
			Preview: func(context.Context, string) payload.Outcome {
				return payload.Outcome{Reason: fault.Error{Cause: payload.Absent, Code: NoContainerCode}, Reach: payload.Answered}
			},
			Delete: func(context.Context, string) payload.Outcome { return allDeleted(int(gone.Add(1))) },
			Record: func(context.Context, []Leftover) error {
				if time.Since(started) < time.Second {
					return failure(fault.Throttled)
				}
				return nil
			},
		}}
		summary, err := NewDrain(NewFetcher(ledger, defaults), settler, quiet, 1).Run(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 10, summary.ContainerMissing)
		assert.Zero(t, gone.Load())
	})
}
