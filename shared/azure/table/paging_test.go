package table_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/table"
	"sexton/shared/core/fault"
	"sexton/shared/testbed/tableserver"
)

// scriptedPages answers the nth query with one row of partition "p", or none
// if row is empty, and with a continuation token. It ignores what was asked.
type scriptedPages struct {
	page    func(n int64, request *http.Request) (row, token string)
	queries atomic.Int64
}

func (s *scriptedPages) Do(request *http.Request) (*http.Response, error) {
	row, token := s.page(s.queries.Add(1), request)
	if row != "" {
		row = fmt.Sprintf(`{"PartitionKey":"p","RowKey":%q,"odata.etag":"W/1"}`, row)
	}
	header := http.Header{}
	header.Set("x-ms-continuation-NextPartitionKey", token)
	return &http.Response{StatusCode: http.StatusOK, Header: header, Request: request, Body: io.NopCloser(strings.NewReader(`{"value":[` + row + `]}`))}, nil
}

func (s *scriptedPages) table(t *testing.T) *table.Table {
	client, err := table.NewClient(tableserver.New(tableserver.Options{}).Account(), azcore.ClientOptions{Transport: s})
	require.NoError(t, err)
	return client.Table(name)
}

const stuck, outOfOrder = "storage: bad_reply (PagingStuck)", "storage: bad_reply (OutOfOrder)"

func debugFilter(t *testing.T) table.Filter {
	filter, err := table.ParseFilter("Level eq 'Debug'")
	require.NoError(t, err)
	return filter
}

func TestPagingThatDoesNotMoveEndsADeletion(t *testing.T) {
	for label, page := range map[string]func(int64, *http.Request) (string, string){
		"a repeated token":   func(int64, *http.Request) (string, string) { return "", "t" },
		"tokens in a circle": func(n int64, _ *http.Request) (string, string) { return "", fmt.Sprint(n % 3) },
		"the same page":      func(n int64, _ *http.Request) (string, string) { return "r", fmt.Sprint(n) },
		"pages in a circle":  func(n int64, _ *http.Request) (string, string) { return fmt.Sprint(n % 5), fmt.Sprint(n) },
		"the same page between empty ones": func(n int64, _ *http.Request) (string, string) {
			return []string{"r", "", ""}[n%3], fmt.Sprint(n)
		},
		"a split that finds the same key": func(n int64, r *http.Request) (string, string) {
			if r.URL.Query().Get("$top") == "1" {
				return "r", ""
			}
			return "", fmt.Sprint(n % 2)
		},
	} {
		for _, span := range []table.Span{{}, table.Partition("p")} {
			for _, filter := range []table.Filter{{}, debugFilter(t)} {
				synctest.Test(t, func(t *testing.T) {
					service := &scriptedPages{page: page}
					deletion := service.table(t).NewDeletion(table.Plan{Spans: []table.Span{span}, Filter: filter, DryRun: true})
					require.Contains(t, []string{stuck, outOfOrder}, fmt.Sprint(deletion.Run(t.Context())), label)
					assert.NotEmpty(t, deletion.Remaining(), label)
					assert.Less(t, service.queries.Load(), int64(1000), label)
				})
			}
		}
	}
}

func TestPagingThatDoesNotMoveIsNoProofOfAnEmptySpan(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	for circle, most := range map[int64]int64{1: 40, 3: 500, 1 << 60: 20_001} {
		service := &scriptedPages{page: func(n int64, _ *http.Request) (string, string) { return "", fmt.Sprint(n % circle) }}
		_, err := service.table(t).HasRows(t.Context(), table.Partition("p"), table.Filter{})
		require.EqualError(t, err, stuck)
		assert.LessOrEqual(t, service.queries.Load(), most)
	}
}

func TestAFilterMayGiveManyEmptyPagesAndAFewRepeatedTokens(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	service := &scriptedPages{page: func(n int64, _ *http.Request) (string, string) {
		if n > 21_000 {
			return "r", ""
		}
		return "", fmt.Sprint(n / 10)
	}}
	found, err := service.table(t).HasRows(t.Context(), table.Span{}, debugFilter(t))
	require.NoError(t, err)
	assert.True(t, found)
}

func TestDroppedErrorTextCanBeObserved(t *testing.T) {
	for text, failure := range map[string]tableserver.Fault{
		"EOF":                    {Damage: tableserver.Truncated},
		"1:AuthorizationFailure": {Status: 403, Code: "AuthorizationFailure", Row: new(1)},
	} {
		withHarness(t, tableserver.Options{}, func(t *testing.T, h harness) {
			h.fill("p", 3)
			h.Intercept(func(tableserver.Request) tableserver.Fault { return failure })
			if failure.Row != nil {
				h.failDeletes(always, failure)
			}
			_, err := h.run(t, table.Plan{})
			require.Error(t, err)
			assert.NotContains(t, err.Error(), text)
			cause, _ := fault.Reveal(err)
			assert.ErrorContains(t, cause, text)
		})
	}
}
