package deletes

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/state"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/durable/hub"
	"sexton/shared/testbed/blobserver"
)

var (
	prod  = hub.Ref{ID: "0123456789ab", Name: "prod"}
	noon  = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	blobs = []Proved{
		{Blob{"https://one.example", "payloads", "went"}, 5, `"0x1"`, "2026-01-01T00:00:00.0000000Z"},
		{Blob{"https://two.example", "payloads", "заказ 1/lost"}, 7, `"0x2"`, ""},
		{Blob{"https://one.example", "payloads", "stayed"}, 9, `"0x3"`, ""},
	}
	fates = []Outcome{Deleted, Unknown, NotDeleted}
)

func named(name string) Proved { return Proved{Blob: Blob{Name: name}} }

type harness struct {
	*testing.T
	server *blobserver.Server
	store  *state.Store
	log    *Log
}

func start(t *testing.T) harness {
	t.Parallel()
	server := blobserver.Start(blobserver.Options{})
	t.Cleanup(server.Close)
	store := state.Open(config.FromMap(map[string]string{"AzureWebJobsStorage": server.ConnectionString()}).Reader())
	t.Cleanup(store.Close)
	log := NewLog(store, 90, slog.New(slog.DiscardHandler))
	t.Cleanup(log.Close)
	return harness{t, server, store, log}
}

func (h harness) begin(hub hub.Ref, blobs ...Proved) *Batch {
	batch, err := h.log.Begin(h.Context(), hub, "drain", blobs)
	require.NoError(h, err)
	return batch
}

func (h harness) read(filter Filter) (entries []Entry) {
	for entry, err := range Read(h.Context(), h.store, filter) {
		require.NoError(h, err)
		entries = append(entries, entry)
	}
	return entries
}

func (h harness) names(filter Filter) (names []string) {
	for _, entry := range h.read(filter) {
		names = append(names, entry.Name)
	}
	return names
}

func (h harness) golden(name string) string {
	content, err := os.ReadFile("testdata/" + name + ".json")
	require.NoError(h, err)
	return string(content)
}

func (h harness) stored(batch *Batch) string {
	blob, _ := h.server.Get(state.Container, batch.name)
	return string(blob.Content)
}

func TestBothWritesKeepTheirFormat(t *testing.T) {
	h := start(t)
	batch := h.begin(prod, blobs...)
	assert.Regexp(t, `^deleted/\d{8}T\d{6}Z-[0-9a-f]{12}-[A-Z2-7]{26}\.90d\.json$`, batch.name)
	assert.JSONEq(t, h.golden("v1-begun-with-etags"), h.stored(batch))
	requests := h.server.Requests()
	batch.Confirm(fates)
	batch.Confirm(nil)
	require.NoError(t, h.log.Flush(t.Context()))
	assert.Equal(t, requests+1, h.server.Requests())
	assert.JSONEq(t, strings.Replace(h.golden("v1-confirmed"), noon.Format(time.RFC3339), batch.stamp.Written.Format(time.RFC3339), 1), h.stored(batch))
}

func TestVersionOneIsRead(t *testing.T) {
	h := start(t)
	later, confirmedAt := noon.Add(time.Hour), noon.Add(2*time.Second)
	h.server.Put(state.Container, "deleted/20260131T120000Z-d407ad901895-A.json", blobserver.Blob{Content: []byte(h.golden("v1-confirmed")), Modified: confirmedAt})
	h.server.Put(state.Container, "deleted/20260131T130000Z-d407ad901895-B.json", blobserver.Blob{Content: []byte(h.golden("v1-begun")), Modified: later})
	crashed := func(blob Proved) Entry { return Entry{Time: later, Hub: prod, By: "drain", Blob: blob.Blob} }
	assert.Equal(t, []Entry{
		{Time: noon, Hub: prod, By: "drain", Blob: blobs[0].Blob, Confirmed: true, ETag: `"0x1"`, Bytes: 5, VersionID: blobs[0].VersionID, ConfirmedAt: confirmedAt},
		{Time: noon, Hub: prod, By: "drain", Blob: blobs[1].Blob, ETag: `"0x2"`, Bytes: 7},
		crashed(blobs[0]), crashed(blobs[2]), crashed(blobs[1]),
	}, h.read(Filter{}))
}

func TestABatchIsOneWriteAndNoneWithoutBlobs(t *testing.T) {
	h := start(t)
	h.begin(prod).Confirm(nil)
	assert.Zero(t, h.server.Requests())
	h.begin(prod, blobs...)
	requests := h.server.Requests()
	h.begin(prod, blobs...)
	assert.Equal(t, requests+1, h.server.Requests())
}

func TestBeginFailsUnlessThePageIsStored(t *testing.T) {
	h := start(t)
	for _, status := range []int{http.StatusForbidden, http.StatusOK, http.StatusCreated} {
		h.server.SetHook(blobserver.Refusing(status, ""))
		batch, err := h.log.Begin(t.Context(), prod, "drain", blobs)
		require.Error(t, err, status)
		batch.Confirm(fates)
	}
}

func TestALostAnswerIsNoFailure(t *testing.T) {
	h := start(t)
	h.begin(prod, blobs[2]).Confirm(fates[2:])
	require.NoError(t, h.log.Flush(t.Context()))
	var writes atomic.Int32
	h.server.SetHook(func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		if r.Method == http.MethodPut && writes.Add(1)%2 == 1 {
			service.ServeHTTP(httptest.NewRecorder(), r)
			blobserver.Refuse(w, http.StatusInternalServerError, "InternalError")
			return
		}
		service.ServeHTTP(w, r)
	})
	h.begin(prod, blobs[0]).Confirm(fates[:1])
	require.NoError(t, h.log.Flush(t.Context()))
	entries := h.read(Filter{})
	require.Len(t, entries, 1)
	assert.True(t, entries[0].Confirmed)
}

func TestAFailedConfirmationIsToldAndLeavesTheNamesOnRecord(t *testing.T) {
	h := start(t)
	batch := h.begin(prod, blobs...)
	h.server.SetHook(blobserver.Refusing(http.StatusForbidden, "AuthorizationFailure"))
	batch.Confirm(fates)
	assert.Equal(t, fault.Denied, fault.Of(h.log.Flush(t.Context())).Cause)
	require.NoError(t, h.log.Flush(t.Context()))
	h.server.SetHook(nil)
	assert.JSONEq(t, h.golden("v1-begun-with-etags"), h.stored(batch))
}

func TestPagesAreFoundByStoragesClockWhateverTheMachinesSays(t *testing.T) {
	h := start(t)
	// Each step is within the skew that a name may have, or far beyond it.
	var times []time.Time
	for i, step := range []time.Duration{-3 * time.Hour, 4 * time.Minute, 24 * time.Hour, -4 * time.Minute} {
		h.server.Advance(step)
		times = append(times, h.begin(prod, named(fmt.Sprint(i))).stamp.Written)
	}
	require.NoError(t, h.log.Flush(t.Context()))
	for i, at := range times {
		assert.Equal(t, []string{fmt.Sprint(i)}, h.names(Filter{Since: at.Add(time.Millisecond), Until: at}))
	}
	assert.ElementsMatch(t, []string{"0", "1", "2", "3"}, h.names(Filter{}))
}

func TestFiltersAcrossManyPages(t *testing.T) {
	h := start(t)
	for i := range 2*state.ReadsAtOnce + 1 {
		h.begin(prod, named(fmt.Sprint("p", i)))
	}
	h.begin(hub.Ref{ID: "other", Name: "Test"}, named("t64"))
	assert.Len(t, h.names(Filter{By: "Drain"}), 2*state.ReadsAtOnce+2)
	assert.Empty(t, h.names(Filter{By: ByCollect}))
	assert.ElementsMatch(t, []string{"p64", "t64"}, h.names(Filter{Name: "64"}))
}

func TestABadPageCostsOnlyItselfButAnOutageEndsTheListing(t *testing.T) {
	h := start(t)
	h.server.Put(state.Container, Prefix+"1.json", blobserver.Blob{Content: []byte(`{"version":1,"containers":[`)})
	h.server.Put(state.Container, Prefix+"10.json", blobserver.Blob{Content: []byte(`{"version":2}`)})
	h.begin(prod, blobs[0])
	listed := func() (causes []fault.Cause) {
		for _, err := range Read(t.Context(), h.store, Filter{}) {
			if causes = append(causes, ""); err != nil {
				causes[len(causes)-1] = fault.Of(err).Cause
			}
		}
		return causes
	}
	assert.Equal(t, []fault.Cause{fault.Unreadable, state.NewerFormat, ""}, listed())
	h.server.SetHook(func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		if _, name := blobserver.Locate(r); name != "" {
			blobserver.Refuse(w, http.StatusForbidden, "AuthorizationFailure")
			return
		}
		service.ServeHTTP(w, r)
	})
	assert.Equal(t, []fault.Cause{fault.Denied}, listed())
}

func TestAPageExpiresAfterItsOwnDaysAndTheSettings(t *testing.T) {
	const day = 24 * time.Hour
	h := start(t)
	for _, days := range []int{10, 90, 365} {
		log := NewLog(h.store, days, slog.New(slog.DiscardHandler))
		defer log.Close()
		_, err := log.Begin(t.Context(), prod, "drain", []Proved{named(fmt.Sprint(days))})
		require.NoError(t, err)
	}
	released := namesFrom(time.Now()) + "-d407ad901895-A.json"
	h.server.Put(state.Container, released, blobserver.Blob{Content: []byte(h.golden("v1-begun"))})
	others := []string{Prefix + "1999-notes.json", "leftovers/2020-01-01/000000-A.json"}
	for _, name := range others {
		h.server.Put(state.Container, name, blobserver.Blob{Content: []byte(`{"version":1}`)})
	}
	leftAfter := func(wait time.Duration) []string {
		h.server.Advance(wait)
		log := NewLog(h.store, 90, slog.New(slog.DiscardHandler))
		defer log.Close()
		require.NoError(t, log.Expire(t.Context()))
		requests := h.server.Requests()
		require.NoError(t, log.Expire(t.Context()))
		assert.Equal(t, requests, h.server.Requests(), "once an hour is enough")
		return h.names(Filter{})
	}
	assert.Len(t, leftAfter(89*day), 6)
	assert.Equal(t, []string{"365"}, leftAfter(2*day))
	assert.Empty(t, leftAfter(275*day))
	for _, name := range others {
		_, exists := h.server.Get(state.Container, name)
		assert.True(t, exists, name)
	}
}
