package purge

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/core/pace"
	"sexton/shared/durable/scheduler"
)

func results(n int) (all []scheduler.Result) {
	for _, tombstone := range tombstones(n) {
		all = append(all, scheduler.Result{ID: tombstone.ID, Disposition: scheduler.Deleted})
	}
	return all
}

func TestDeletedWinsAmongDuplicates(t *testing.T) {
	a, b, newerB := scheduler.TombstoneID{Contract: scheduler.Draft, PayloadID: 1}, scheduler.TombstoneID{Contract: scheduler.Draft, PayloadID: 2}, scheduler.TombstoneID{Contract: scheduler.Draft, PayloadID: 2, Revision: 1}
	ledger := newLedger(0)
	summary, err := report(t.Context(), quiet, ledger, []scheduler.Result{{ID: a, Disposition: scheduler.Retry}, {ID: a, Disposition: scheduler.Deleted}, {ID: a, Disposition: scheduler.Quarantined}, {ID: b, Disposition: scheduler.Deleted}, {ID: b, Disposition: scheduler.Retry}, {ID: newerB, Disposition: scheduler.Retry}})
	require.NoError(t, err)
	assert.Equal(t, [][]scheduler.Result{{{ID: a, Disposition: scheduler.Deleted}, {ID: b, Disposition: scheduler.Deleted}, {ID: newerB, Disposition: scheduler.Retry}}}, ledger.reports)
	assert.Equal(t, ReportSummary{Reported: 3, Duplicates: 3, Calls: 1}, summary)
}

func TestCallsAreBoundedAndOfOneContract(t *testing.T) {
	all := results(2300)
	for i := range 3 {
		all = append(all, scheduler.Result{ID: scheduler.TombstoneID{Contract: scheduler.Released, Key: strconv.Itoa(i) + strings.Repeat("k", 900<<10)}, Disposition: scheduler.Retry})
	}
	ledger := newLedger(0)
	_, err := report(t.Context(), quiet, ledger, all)
	require.NoError(t, err)
	var sizes []int
	for _, call := range ledger.reports {
		sizes = append(sizes, len(call))
	}
	assert.Equal(t, []int{2, 1, 1000, 1000, 300}, sizes)
}

func TestOneRefusedResultCostsOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger := newLedger(1000)
		ledger.refuseReport = func(results []scheduler.Result) error {
			if slices.ContainsFunc(results, func(r scheduler.Result) bool { return r.ID.PayloadID == 617 }) {
				return failure(fault.BadRequest)
			}
			return nil
		}
		summary, err := report(t.Context(), quiet, ledger, results(1000))
		require.NoError(t, err)
		assert.Equal(t, ReportSummary{Reported: 999, Refused: 1, Calls: 21}, summary)
		assert.Equal(t, tombstones(1000)[617:618], ledger.rows)
	})
}

func TestBadResultsAreFoundWithinSecondsWhateverTheCode(t *testing.T) {
	for _, cause := range []fault.Cause{fault.ServerError, fault.Network, fault.Timeout, fault.Throttled, fault.Denied, fault.NotFound, scheduler.PurgeOff, scheduler.Unsupported} {
		for _, c := range []struct {
			rows int
			bad  []int64
		}{{1000, []int64{617}}, {1000, []int64{0, 500, 999}}, {1, []int64{0}}, {2, []int64{0, 1}}} {
			synctest.Test(t, func(t *testing.T) {
				ledger, started := newLedger(c.rows), time.Now()
				ledger.refuseReport = func(results []scheduler.Result) error {
					if slices.ContainsFunc(results, func(r scheduler.Result) bool { return slices.Contains(c.bad, r.ID.PayloadID) }) {
						return failure(cause)
					}
					return nil
				}
				summary, err := report(t.Context(), quiet, ledger, results(c.rows))
				require.NoError(t, err)
				assert.Equal(t, []int{c.rows - len(c.bad), len(c.bad)}, []int{summary.Reported, summary.Refused})
				assert.Len(t, ledger.rows, len(c.bad))
				assert.Less(t, time.Since(started), 5*time.Second)
			})
		}
	}
}

func TestASchedulerThatGoesDownIsNotHammeredAndBlamesNoResult(t *testing.T) {
	for _, downAfter := range []time.Duration{0, 500 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			ledger, started := newLedger(1000), time.Now()
			ledger.refuseReport = func(results []scheduler.Result) error {
				if time.Since(started) > downAfter || len(results) > 10 {
					return failure(fault.ServerError)
				}
				return nil
			}
			summary, err := report(t.Context(), quiet, ledger, results(1000))
			assert.True(t, fault.Is(err, fault.ServerError), err)
			assert.Zero(t, summary.Refused)
			assert.Less(t, summary.Calls, 70)
		})
	}
}

func TestReportIsRetriedWithBackoffInsideItsDeadline(t *testing.T) {
	for outage, succeeds := range map[time.Duration]bool{10 * time.Second: true, time.Hour: false} {
		synctest.Test(t, func(t *testing.T) {
			ledger, started := newLedger(1), time.Now()
			ledger.refuseReport = func([]scheduler.Result) error {
				if time.Since(started) < outage {
					return failure(fault.Network)
				}
				return nil
			}
			summary, err := report(t.Context(), quiet, ledger, results(1))
			assert.Equal(t, succeeds, len(ledger.rows) == 0)
			assert.Equal(t, !succeeds, fault.Is(err, fault.Network))
			assert.Less(t, summary.Calls, 40)
			assert.LessOrEqual(t, time.Since(started), ReportDeadline+roundTrip)
		})
	}
}

// slowLedger answers as the scheduler's client does: after a call's time, or at its deadline of 15 s.
type slowLedger struct {
	*fakeLedger
	takes func([]scheduler.Result) time.Duration
}

func (l slowLedger) Report(ctx context.Context, contract scheduler.Contract, results []scheduler.Result) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	if pace.Sleep(ctx, l.takes(results)) != nil {
		return failure(fault.Timeout)
	}
	return l.fakeLedger.Report(ctx, contract, results)
}

func hangingOn(bad int64, rows int, others time.Duration) slowLedger {
	return slowLedger{newLedger(rows), func(results []scheduler.Result) time.Duration {
		if slices.ContainsFunc(results, func(r scheduler.Result) bool { return r.ID.PayloadID == bad }) {
			return time.Hour
		}
		return others
	}}
}

func TestAResultThatHangsItsReportIsFound(t *testing.T) {
	for _, rows := range []int{1, 2, 1000} {
		synctest.Test(t, func(t *testing.T) {
			ledger := hangingOn(0, rows, 0)
			summary, err := report(t.Context(), quiet, ledger, results(rows))
			// Once in 1,000 times the control call picks the bad result.
			for tries := 0; rows > fewResults && err != nil && summary.Reported == 0 && tries < 2; tries++ {
				summary, err = report(t.Context(), quiet, ledger, results(rows))
			}
			require.NoError(t, err)
			assert.Equal(t, 1, summary.Refused)
			assert.Equal(t, tombstones(1), ledger.rows)
		})
	}
}

func TestRedeliveriesGetPastAHangingResultOnASlowScheduler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger := hangingOn(0, 1000, time.Second)
		for range 10 {
			_, _ = report(t.Context(), quiet, ledger, results(1000)) // the search outlasts each deadline
		}
		assert.Less(t, len(ledger.rows), 5)
	})
}

func TestASlowSchedulerGetsOneCallAndAHungOneTwo(t *testing.T) {
	for takes, want := range map[time.Duration]ReportSummary{14 * time.Second: {Reported: 1000, Calls: 1}, time.Hour: {Calls: 2}} {
		synctest.Test(t, func(t *testing.T) {
			summary, err := report(t.Context(), quiet, slowLedger{newLedger(1000), func([]scheduler.Result) time.Duration { return takes }}, results(1000))
			assert.Equal(t, want, summary)
			assert.Equal(t, want.Reported == 0, fault.Is(err, fault.Timeout))
		})
	}
}

func TestASlowSchedulerThatHangsOnceBlamesNoResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		ledger := slowLedger{newLedger(1000), func([]scheduler.Result) time.Duration {
			if time.Since(started) == 0 {
				return time.Hour
			}
			return 4 * time.Second
		}}
		summary, err := report(t.Context(), quiet, ledger, results(1000))
		require.NoError(t, err)
		assert.Equal(t, ReportSummary{Reported: 1000, Calls: 4}, summary)
	})
}
