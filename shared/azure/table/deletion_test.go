package table_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/table"
	"sexton/shared/core/fault"
	"sexton/shared/core/pace"
	"sexton/shared/testbed/tableserver"
)

const name = "Logs"

var whole = []table.Span{{}}

// harness is a server and its table, on the fake clock.
type harness struct {
	*tableserver.Server
	table *table.Table
}

func withHarness(t *testing.T, options tableserver.Options, test func(*testing.T, harness)) {
	synctest.Test(t, func(t *testing.T) {
		server := tableserver.New(options)
		server.Put(name)
		client, err := table.NewClient(server.Account(), azcore.ClientOptions{Transport: server})
		require.NoError(t, err)
		test(t, harness{Server: server, table: client.Table(name)})
		time.Sleep(time.Minute) // the fake clock, for the timers of ended requests
	})
}

func key(partition string, row int) tableserver.Key {
	return tableserver.Key{Partition: partition, Row: fmt.Sprintf("%05d", row)}
}

func (h harness) fill(partition string, rows int) {
	for i := range rows {
		h.Put(name, tableserver.Entity{Key: key(partition, i)})
	}
}

func (h harness) run(t *testing.T, plan table.Plan) (*table.Deletion, error) {
	if plan.Spans == nil {
		plan.Spans = whole
	}
	deletion := h.table.NewDeletion(plan)
	return deletion, deletion.Run(t.Context())
}

func (h harness) mustRun(t *testing.T, plan table.Plan) table.Counts {
	deletion, err := h.run(t, plan)
	require.NoError(t, err)
	require.Empty(t, deletion.Remaining())
	return deletion.Counts()
}

// failDeletes makes the first deletes fail.
func (h harness) failDeletes(times int64, failure tableserver.Fault) {
	var seen atomic.Int64
	h.Intercept(func(r tableserver.Request) tableserver.Fault {
		if len(r.Deletes) > 0 && seen.Add(1) <= times {
			return failure
		}
		return tableserver.Fault{}
	})
}

// refuseRow refuses every request that holds a row, as the service would.
func (h harness) refuseRow(row tableserver.Key, status int, code string) {
	h.Intercept(func(r tableserver.Request) tableserver.Fault {
		index := slices.Index(r.Deletes, row)
		switch {
		case index < 0:
			return tableserver.Fault{}
		case len(r.Deletes) == 1:
			return tableserver.Fault{Status: status, Code: code}
		default:
			return tableserver.Fault{Status: status, Code: code, Row: &index}
		}
	})
}

const always = 1 << 60

func TestAPartitionGoesAndItsNeighboursStay(t *testing.T) {
	withHarness(t, tableserver.Options{PageSize: 70, EmptyPageEvery: 2}, func(t *testing.T, h harness) {
		for _, partition := range []string{"t", "t1", "t1 ", "t10", "T1", "t1' or PartitionKey ne '"} {
			h.fill(partition, 150)
		}
		for _, partition := range []string{"t1' or PartitionKey ne '", "t1"} {
			before := len(h.Keys(name))
			assert.Equal(t, table.Counts{Scanned: 150, Selected: 150, Deleted: 150}, h.mustRun(t, table.Plan{Spans: []table.Span{table.Partition(partition)}}))
			assert.Len(t, h.Keys(name), before-150)
			left, err := h.table.HasRows(t.Context(), table.Partition(partition), table.Filter{})
			require.NoError(t, err)
			assert.False(t, left)
		}
		for range 2 { // one of the two meets an empty page
			left, err := h.table.HasRows(t.Context(), table.Partition("t10"), table.Filter{})
			require.NoError(t, err)
			assert.True(t, left)
		}
	})
}

func TestTransientFailuresLoseNothing(t *testing.T) {
	for label, c := range map[string]struct {
		fault         tableserver.Fault
		times         int64
		deleted, gone int64
	}{
		"throttled for minutes":      {tableserver.Fault{Status: 503, Code: "ServerBusy"}, 60, 50, 0},
		"throttled inside the reply": {tableserver.Fault{Status: 503, Code: "ServerBusy", Row: new(0)}, 20, 50, 0},
		"timed out on the server":    {tableserver.Fault{Status: 500, Code: "OperationTimedOut"}, 20, 50, 0},
		"a bad gateway":              {tableserver.Fault{Status: 502}, 3, 50, 0},
		"an empty 202 and no effect": {tableserver.Fault{Status: 202, Damage: tableserver.Emptied}, 2, 50, 0},
		"a refusal that is cut off":  {tableserver.Fault{Status: 412, Code: "UpdateConditionNotSatisfied", Row: new(3), Damage: tableserver.Truncated}, 1, 50, 0},
		"the wrong row is reported":  {tableserver.Fault{Status: 404, Code: "ResourceNotFound", Row: new(7)}, 1, 50, 0},
		"a row beyond the end":       {tableserver.Fault{Status: 404, Code: "ResourceNotFound", Row: new(99)}, 1, 50, 0},
		// The rows went, but nothing confirmed it.
		"a lost reply":      {tableserver.Fault{Damage: tableserver.Lost}, 1, 0, 50},
		"a truncated reply": {tableserver.Fault{Damage: tableserver.Truncated}, 1, 0, 50},
		"an emptied reply":  {tableserver.Fault{Damage: tableserver.Emptied}, 1, 0, 50},
	} {
		t.Run(label, func(t *testing.T) {
			withHarness(t, tableserver.Options{}, func(t *testing.T, h harness) {
				h.fill("p", 50)
				h.failDeletes(c.times, c.fault)
				assert.Equal(t, table.Counts{Scanned: 50, Selected: 50, Deleted: c.deleted, Gone: c.gone}, h.mustRun(t, table.Plan{}))
				assert.Empty(t, h.Keys(name))
			})
		})
	}
}

func TestADamagedPageIsNotTheEndOfTheTable(t *testing.T) {
	for _, failure := range []tableserver.Fault{{Damage: tableserver.Emptied}, {Damage: tableserver.Truncated}, {Status: 200, Code: "NoValue"}} {
		withHarness(t, tableserver.Options{}, func(t *testing.T, h harness) {
			h.fill("p", 3)
			h.Intercept(func(tableserver.Request) tableserver.Fault { return failure })
			deletion, err := h.run(t, table.Plan{})
			assert.True(t, fault.Is(err, fault.BadReply), err)
			assert.Equal(t, whole, deletion.Remaining())
		})
	}
}

func TestARowThatCannotBeDeletedCostsOnlyItself(t *testing.T) {
	for status, code := range map[int]string{400: "InvalidInput", 500: "InternalError"} {
		withHarness(t, tableserver.Options{}, func(t *testing.T, h harness) {
			h.fill("p", 250)
			h.refuseRow(key("p", 137), status, code)
			var failed []string
			counts := h.mustRun(t, table.Plan{OnFailure: func(k table.Key, failure *fault.Error) { failed = append(failed, k.Row+" "+failure.Code) }})
			assert.Equal(t, table.Counts{Scanned: 250, Selected: 250, Deleted: 249, Failed: 1}, counts)
			assert.Equal(t, []string{"00137 " + code}, failed)
			assert.Equal(t, []tableserver.Key{key("p", 137)}, h.Keys(name))
		})
	}
}

func TestTheRestOfATransactionIsSentAgainAsOne(t *testing.T) {
	withHarness(t, tableserver.Options{}, func(t *testing.T, h harness) {
		h.fill("p", 100)
		var sizes []int
		h.Intercept(func(r tableserver.Request) tableserver.Fault {
			if sizes = append(sizes, len(r.Deletes)); len(r.Deletes) == 100 {
				h.Put(name, tableserver.Entity{Key: key("p", 37)})
				h.Remove(name, key("p", 80))
			}
			return tableserver.Fault{}
		})
		assert.Equal(t, table.Counts{Scanned: 100, Selected: 100, Deleted: 98, Changed: 1, Gone: 1}, h.mustRun(t, table.Plan{}))
		assert.Equal(t, []int{0, 100, 1, 99, 1, 98}, sizes)
		assert.Equal(t, []tableserver.Key{key("p", 37)}, h.Keys(name))
	})
}

func TestAnOutageEndsTheRunAndPassesNoRow(t *testing.T) {
	for cause, failure := range map[fault.Cause]tableserver.Fault{
		fault.Denied:      {Status: 403, Code: "AuthorizationPermissionMismatch"},
		fault.ServerError: {Status: 500, Code: "InternalError"},
		fault.Throttled:   {Status: 503, Code: "ServerBusy"},
		fault.Network:     {Status: 503, Damage: tableserver.Lost},
		fault.NotFound:    {Status: 404},
		fault.Conflict:    {Status: 409, Code: "TableBeingDeleted"},
		table.Missing:     {Status: 404, Code: "TableNotFound"},
	} {
		t.Run(string(cause), func(t *testing.T) {
			withHarness(t, tableserver.Options{PageSize: 40}, func(t *testing.T, h harness) {
				h.fill("a", 60)
				h.fill("b", 60)
				h.failDeletes(always, failure)
				deletion, err := h.run(t, table.Plan{})
				require.Error(t, err)
				assert.Equal(t, cause, fault.Of(err).Cause)
				assert.Zero(t, deletion.Counts().Deleted)

				h.Intercept(nil)
				h.mustRun(t, table.Plan{Spans: deletion.Remaining()})
				assert.Empty(t, h.Keys(name))
			})
		})
	}
}

func TestRemainingWaitsForTheSlowestRow(t *testing.T) {
	withHarness(t, tableserver.Options{PageSize: 10}, func(t *testing.T, h harness) {
		for _, partition := range []string{"a", "b", "c"} {
			h.fill(partition, 30)
		}
		h.refuseRow(key("a", 15), http.StatusServiceUnavailable, "ServerBusy")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		deletion := h.table.NewDeletion(table.Plan{Spans: whole})
		require.ErrorIs(t, deletion.Run(ctx), context.DeadlineExceeded)
		assert.Equal(t, []table.Span{{Partition: new("a"), AfterRow: new("00009")}}, deletion.Remaining())
		assert.EqualValues(t, 80, deletion.Counts().Deleted)
	})
}

func TestDeletesUnderWayAreCountedAfterAStop(t *testing.T) {
	withHarness(t, tableserver.Options{Latency: time.Second}, func(t *testing.T, h harness) {
		h.fill("p", 1500)
		ctx, cancel := context.WithCancel(t.Context())
		h.Intercept(func(r tableserver.Request) tableserver.Fault {
			if len(r.Deletes) > 0 {
				cancel()
			}
			return tableserver.Fault{}
		})
		deletion := h.table.NewDeletion(table.Plan{Spans: whole})
		require.ErrorIs(t, deletion.Run(ctx), context.Canceled)
		assert.Positive(t, deletion.Counts().Deleted)
		assert.EqualValues(t, 1500-len(h.Keys(name)), deletion.Counts().Deleted)
	})
}

func TestMaxDeletesTakesTheFirstRowsDryOrNot(t *testing.T) {
	withHarness(t, tableserver.Options{PageSize: 25, EmptyPageEvery: 4}, func(t *testing.T, h harness) {
		for partition := range 10 {
			h.fill(fmt.Sprint(partition), 40)
		}
		var want []table.Key
		for i := range 73 {
			k := key(fmt.Sprint(i/20), i%20*2)
			want = append(want, table.Key(k))
		}
		for _, dry := range []bool{true, false} {
			var selected []table.Key
			deletion, err := h.run(t, table.Plan{
				Budget: pace.NewBudget(73), DryRun: dry,
				OnSelect: func(row table.Row) { selected = append(selected, row.Key) },
				Judge: func(row table.Row) table.Verdict {
					if strings.ContainsAny(row.Row[4:], "02468") {
						return table.Delete
					}
					return table.Keep
				},
			})
			require.NoError(t, err)
			assert.Equal(t, want, selected)
			assert.NotEmpty(t, deletion.Remaining())
			assert.Len(t, h.Keys(name), map[bool]int{true: 400, false: 327}[dry])
		}
	})
}

// On the fake clock, time passes only where the code waits.
func TestRatesAreKept(t *testing.T) {
	for label, c := range map[string]struct {
		maxRate, partitions, rows int
		least, most               time.Duration
	}{
		"one row a second":          {1, 2, 5, 20 * time.Second, 25 * time.Second},
		"a low rate":                {200, 10, 50, 5 * time.Second, 6 * time.Second},
		"a partition's limit":       {0, 1, 4000, 3500 * time.Millisecond, 4200 * time.Millisecond},
		"half of it at the default": {table.AccountLimit / 2, 1, 4000, 7 * time.Second, 8500 * time.Millisecond},
	} {
		t.Run(label, func(t *testing.T) {
			withHarness(t, tableserver.LikeAzure(), func(t *testing.T, h harness) {
				for partition := range c.partitions {
					h.fill(fmt.Sprint(partition), c.rows)
				}
				started := time.Now()
				h.mustRun(t, table.Plan{MaxRate: c.maxRate})
				assert.WithinRange(t, time.Now(), started.Add(c.least), started.Add(c.most))
				assert.Empty(t, h.Keys(name))
			})
		})
	}
}

func TestKeysAreSplitWhateverTheyLookLike(t *testing.T) {
	nothing, err := table.ParseFilter("Level eq 'none'")
	require.NoError(t, err)
	for _, format := range []string{"%03d", "a-very-long-prefix-that-all-keys-share-%03d", "устройство-%03d"} {
		for _, filter := range []table.Filter{{}, nothing} {
			withHarness(t, tableserver.Options{PageSize: 4, Latency: time.Second}, func(t *testing.T, h harness) {
				for i := range 1000 {
					h.fill(fmt.Sprintf(format, i), 1)
				}
				started := time.Now()
				counts := h.mustRun(t, table.Plan{DryRun: true, Filter: filter})
				if filter != nothing {
					assert.EqualValues(t, 1000, counts.Scanned)
				}
				assert.Less(t, time.Since(started), 125*time.Second, "one reader needs 250 round trips (%s, %s)", format, filter)
			})
		}
	}
}

func TestAFilteredScanResumesFromItsToken(t *testing.T) {
	withHarness(t, tableserver.Options{PageSize: 10, Latency: time.Second}, func(t *testing.T, h harness) {
		h.fill("p", 300)
		h.Put(name, tableserver.Entity{Key: key("p", 300), Properties: map[string]tableserver.Value{"Level": tableserver.String("Debug")}})
		filter, err := table.ParseFilter("Level eq 'Debug'")
		require.NoError(t, err)
		spans := whole
		for runs := 0; len(spans) > 0; runs++ {
			require.Less(t, runs, 10, "no run gets beyond the one before")
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			deletion := h.table.NewDeletion(table.Plan{Spans: spans, Filter: filter})
			_ = deletion.Run(ctx) // all but the last run out of time
			cancel()
			spans = deletion.Remaining()
		}
		assert.Len(t, h.Keys(name), 300)
	})
}

func TestAPanicBecomesAFault(t *testing.T) {
	withHarness(t, tableserver.Options{}, func(t *testing.T, h harness) {
		h.fill("p", 1)
		deletion, err := h.run(t, table.Plan{Judge: func(row table.Row) table.Verdict { panic(row.Row) }})
		assert.True(t, fault.Is(err, fault.Internal), err)
		assert.Equal(t, whole, deletion.Remaining())
	})
}

func TestABudgetThatAnotherRunHasSpentPassesNoRow(t *testing.T) {
	withHarness(t, tableserver.Options{}, func(t *testing.T, h harness) {
		h.fill("p", 3)
		budget := pace.NewBudget(2)
		deletion, err := h.run(t, table.Plan{Budget: budget, Judge: func(table.Row) table.Verdict {
			budget.Take(2)
			return table.Delete
		}})
		require.NoError(t, err)
		assert.Len(t, h.Keys(name), 3)
		assert.Equal(t, whole, deletion.Remaining())
	})
}
