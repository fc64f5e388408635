package blob

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
)

func page(name, marker string) string {
	if name != "" {
		name = "<Blob><Name>" + name + "</Name></Blob>"
	}
	return "<EnumerationResults><Blobs>" + name + "</Blobs><NextMarker>" + marker + "</NextMarker></EnumerationResults>"
}

// list lists a server whose reply depends on the number of the request.
func list(t *testing.T, reply func(n int) string) (names []string, requests int, failure error) {
	var count atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/xml")
		fmt.Fprint(w, reply(int(count.Add(1))))
	}))
	defer server.Close()
	client, err := container.NewClientWithNoCredential(server.URL+"/account/files", nil)
	require.NoError(t, err)
	for items, err := range Pages(t.Context(), client, Query{Prefix: "a/"}) {
		failure = err
		for _, item := range items {
			names = append(names, *item.Name)
		}
	}
	return names, int(count.Load()), failure
}

func TestEmptyPagesAreNoEnd(t *testing.T) {
	pages := []string{page("a/1", "m1"), page("", "m2"), page("", "m3"), page("a/2", "")}
	names, _, err := list(t, func(n int) string { return pages[n-1] })
	require.NoError(t, err)
	assert.Equal(t, []string{"a/1", "a/2"}, names)
}

func TestRepliesThatAreNoListing(t *testing.T) {
	for name, c := range map[string]struct {
		reply    func(n int) string
		code     string
		requests int
	}{
		"empty":           {func(int) string { return "" }, "NoListing", 1},
		"a proxy's page":  {func(int) string { return "<html><body>Sign in</body></html>" }, "NoListing", 1},
		"cut off":         {func(int) string { return page("a/1", "")[:40] }, "", 1},
		"another prefix":  {func(int) string { return page("b/1", "") }, "ForeignBlob", 1},
		"the same marker": {func(int) string { return page("", "m") }, "PagingStuck", 2},
		"a circle":        {func(n int) string { return page("", fmt.Sprint(n%3)) }, "PagingStuck", 4},
		"the same page":   {func(n int) string { return page("a/1", fmt.Sprint(n)) }, "PagingStuck", 2},
	} {
		_, requests, err := list(t, c.reply)
		require.Error(t, err, name)
		assert.EqualExportedValues(t, &fault.Error{Service: "storage", Cause: fault.BadReply, Code: c.code}, fault.Of(err), name)
		assert.Equal(t, c.requests, requests, name)
	}
}
