package table_test

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/table"
	"sexton/shared/testbed/tableserver"
)

// hangUpTo gives no answer to a delete of any of the first rows of the partition p.
// It also returns the most requests that have hung at once.
func (h harness) hangUpTo(t *testing.T, rows int) (harness, *int) {
	h.Intercept(func(r tableserver.Request) tableserver.Fault {
		if slices.ContainsFunc(r.Deletes, func(k tableserver.Key) bool { return k.Partition == "p" && k.Row < key("p", rows).Row }) {
			return tableserver.Fault{Status: 500}
		}
		return tableserver.Fault{}
	})
	var mu sync.Mutex
	hanging, most := 0, 0
	count := func(more int) {
		mu.Lock()
		defer mu.Unlock()
		hanging += more
		most = max(most, hanging)
	}
	return h.through(t, func(request *http.Request) (*http.Response, error) {
		response, err := h.Do(request)
		if err != nil || response.StatusCode != 500 {
			return response, err
		}
		count(1)
		defer count(-1)
		<-request.Context().Done()
		return nil, request.Context().Err()
	}), &most
}

func TestAnyNumberOfRowsThatHangInABatchLeaveTimeForTheRest(t *testing.T) {
	for _, hanging := range []int64{9, 17, 100} {
		for _, slice := range []time.Duration{10 * time.Second, 4 * time.Minute} {
			withHarness(t, tableserver.Options{Latency: 25 * time.Millisecond}, func(t *testing.T, h harness) {
				h.fill("p", 150)
				h, _ = h.hangUpTo(t, int(hanging))
				ctx, cancel := context.WithTimeout(t.Context(), slice)
				defer cancel()
				deletion := h.table.NewDeletion(table.Plan{Spans: whole})
				assert.NoError(t, deletion.Run(ctx), "%d rows in %s", hanging, slice)
				assert.Equal(t, table.Counts{Scanned: 150, Selected: 150, Deleted: 150 - hanging, Failed: hanging}, deletion.Counts())
				assert.Empty(t, deletion.Remaining())
			})
		}
	}
}

func TestPagesOfRowsThatHangArePassedOneAtATime(t *testing.T) {
	withHarness(t, tableserver.Options{Latency: 25 * time.Millisecond}, func(t *testing.T, h harness) {
		h.fill("p", 1500)
		h, most := h.hangUpTo(t, 1500)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		deletion := h.table.NewDeletion(table.Plan{Spans: []table.Span{table.Partition("p")}})
		require.ErrorIs(t, deletion.Run(ctx), context.DeadlineExceeded)
		assert.Equal(t, []table.Span{{Partition: new("p"), AfterRow: new("00999")}}, deletion.Remaining())
		assert.LessOrEqual(t, *most, 1005, "a page of rows, and the next page's transactions")
	})
}
