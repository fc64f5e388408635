package status

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/state"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge/dispositions"
	"sexton/shared/testbed/blobserver"
)

var (
	quiet      = slog.New(slog.DiscardHandler)
	oneDeleted = dispositions.Batch{Outcomes: []payload.Outcome{{Cause: payload.Deleted, Reach: payload.Answered, Bytes: 10}}}
)

func start(t *testing.T) (*blobserver.Server, *state.Store) {
	server := blobserver.Start(blobserver.Options{})
	t.Cleanup(server.Close)
	return server, storeIn(t, server)
}

func TestFormatV1(t *testing.T) {
	golden, err := os.ReadFile("testdata/purge-v1.json")
	require.NoError(t, err)
	server, store := start(t)
	server.Put("sexton", "status/purge.json", blobserver.Blob{Content: golden})
	document, err := LoadHub(t.Context(), store, "")
	require.NoError(t, err)
	assert.EqualValues(t, 1<<53+1, document.Totals.Causes[payload.Deleted])
	written, err := json.Marshal(document)
	require.NoError(t, err)
	assert.JSONEq(t, string(golden), string(written))
}

func TestConcurrentWritersLoseNoCount(t *testing.T) {
	_, store := start(t)
	var writers sync.WaitGroup
	for range 6 {
		writers.Go(func() {
			recorder := NewRecorder(store, hub.Ref{}, Settings{}, quiet)
			for range 5 {
				recorder.Count("deleter", oneDeleted, time.Minute)
				assert.NoError(t, recorder.Flush(t.Context()))
			}
		})
	}
	writers.Wait()
	document, err := LoadHub(t.Context(), store, "")
	require.NoError(t, err)
	assert.Equal(t, dispositions.Tally{Causes: map[payload.Cause]int64{payload.Deleted: 30}, BytesDeleted: 300}, document.Totals)
}

func TestCountsWaitOutAFailure(t *testing.T) {
	server, store := start(t)
	server.SetHook(blobserver.Refusing(http.StatusForbidden, "AuthorizationFailure"))
	recorder := NewRecorder(store, hub.Ref{}, Settings{}, quiet)
	recorder.Count("deleter", oneDeleted, time.Minute)
	require.Error(t, recorder.Flush(t.Context()))
	server.SetHook(nil)
	require.NoError(t, recorder.Flush(t.Context()))
	document, err := LoadHub(t.Context(), store, "")
	require.NoError(t, err)
	assert.EqualValues(t, 10, document.Totals.BytesDeleted)
}

func TestLaterFormatIsNotOverwritten(t *testing.T) {
	const later = `{"version": 2, "totals": "of another shape"}`
	server, store := start(t)
	server.Put("sexton", documentName, blobserver.Blob{Content: []byte(later)})
	recorder := NewRecorder(store, hub.Ref{}, Settings{}, quiet)
	recorder.Ended(Run{Function: "fetcher"}, nil)
	assert.True(t, fault.Is(recorder.Flush(t.Context()), state.NewerFormat))
	blob, _ := server.Get("sexton", documentName)
	assert.Equal(t, later, string(blob.Content))
}

func TestStates(t *testing.T) {
	_, store := start(t)
	recorder := NewRecorder(store, hub.Ref{}, Settings{}, quiet)
	stateAfter := func(wait time.Duration) State {
		require.NoError(t, recorder.Flush(t.Context()))
		document, err := LoadHub(t.Context(), store, "")
		require.NoError(t, err)
		return document.StateAt(time.Now().Add(wait))
	}
	assert.Equal(t, NeverRun, stateAfter(0))
	for cause, want := range map[fault.Cause]State{scheduler.PurgeOff: PurgeOff, scheduler.Unsupported: Unsupported, scheduler.InterimContract: Unsupported, fault.Denied: Failing} {
		recorder.Ended(Run{Function: "fetcher"}, &fault.Error{Cause: cause})
		assert.Equal(t, want, stateAfter(0))
	}
	recorder.Ended(Run{Function: "fetcher"}, nil)
	recorder.Count("deleter", dispositions.Batch{Outcomes: []payload.Outcome{{Cause: payload.Cause(fault.Denied), Err: &fault.Error{Cause: fault.Denied}, Reach: payload.AccountFailed}}}, 5*time.Minute)
	assert.Equal(t, BackingOff, stateAfter(0))
	assert.Equal(t, Stalled, stateAfter(6*time.Minute))
	assert.Equal(t, NotRunning, stateAfter(time.Hour))
}

func TestHubFormatV1(t *testing.T) {
	for _, file := range []string{"hub-v1.json", "hub-v1-with-drains.json"} {
		golden, err := os.ReadFile("testdata/" + file)
		require.NoError(t, err)
		server, store := start(t)
		server.Put("sexton", "status/hubs/a1b2.json", blobserver.Blob{Content: golden})
		ids, err := HubIDs(t.Context(), store)
		require.NoError(t, err)
		require.Equal(t, []string{"a1b2"}, ids)
		document, err := LoadHub(t.Context(), store, ids[0])
		require.NoError(t, err)
		written, err := json.Marshal(document)
		require.NoError(t, err)
		assert.JSONEq(t, string(golden), string(written))
	}
}

func TestStateFollowsWhatHappenedLast(t *testing.T) {
	start := time.Now()
	at := func(minute int) time.Time { return start.Add(time.Duration(minute) * time.Minute) }
	ran := func(minute int, run Run) Purge {
		run.Function, run.Ended, run.State = cmp.Or(run.Function, "fetcher"), at(minute), cmp.Or(run.State, Active)
		return Purge{Since: at(minute), LastRun: run}
	}
	counted := func(minute int, outcomes ...payload.Outcome) Purge {
		batch := dispositions.Batch{Tombstones: make([]scheduler.Tombstone, len(outcomes)), Outcomes: outcomes}
		return Purge{Since: at(minute), Progress: progressOf(batch, Settings{}, at(minute), at(minute))}
	}
	of := func(cause payload.Cause, reach payload.Reach, deleteSent bool) payload.Outcome {
		return payload.Outcome{Cause: cause, Reach: reach, ProvedOwned: deleteSent}
	}
	deleted, absent := of(payload.Deleted, payload.Answered, true), of(payload.Absent, payload.Answered, false)
	outside, leased, denied := of(payload.OutOfScope, payload.Inconclusive, false), of(payload.Leased, payload.Answered, true), of(payload.Cause(fault.Denied), payload.AccountFailed, true)
	switched := func(minute int, enabled bool) Purge { return Purge{OptIn: OptIn{At: at(minute), Enabled: enabled}} }
	for name, c := range map[string]struct {
		changes []Purge
		minute  int
		want    State
	}{
		"all out of scope":         {[]Purge{counted(0, deleted), counted(1, outside), ran(1, Run{})}, 2, Stalled},
		"one out of scope":         {[]Purge{counted(1, deleted), counted(1, outside), ran(1, Run{})}, 2, Active},
		"scope corrected":          {[]Purge{counted(0, outside), counted(1, deleted), ran(1, Run{})}, 2, Active},
		"deletes denied":           {[]Purge{counted(0, denied, absent), counted(1, absent), ran(1, Run{})}, 2, Stalled},
		"role given":               {[]Purge{counted(0, denied, absent), counted(1, deleted), ran(1, Run{})}, 2, Active},
		"a long backoff":           {[]Purge{counted(0, outside), ran(3000, Run{})}, 3001, Stalled},
		"a lease":                  {[]Purge{counted(1, leased), ran(1, Run{})}, 2, Active},
		"leases fill the window":   {[]Purge{counted(0, deleted), counted(2, leased), ran(2, Run{FullSince: at(1)})}, 2, Stalled},
		"a backlog":                {[]Purge{counted(2, deleted), ran(2, Run{FullSince: at(1)})}, 2, Active},
		"a drain hides no fetcher": {[]Purge{ran(0, Run{State: Failing}), ran(1, Run{Function: Drain})}, 2, Failing},
		"a drain alone":            {[]Purge{ran(1, Run{Function: Drain, State: Failing})}, 2, Failing},
		"daily, in time":           {[]Purge{ran(0, Run{LateAfter: at(1444)})}, 1400, Active},
		"every minute, late":       {[]Purge{ran(0, Run{LateAfter: at(5)})}, 6, NotRunning},
		"disabled":                 {[]Purge{ran(0, Run{}), switched(1, false)}, 2, PurgeOff},
		"enabled":                  {[]Purge{ran(0, Run{State: PurgeOff}), switched(1, true)}, 2, Active},
		"enabled before any run":   {[]Purge{switched(1, true)}, 2, NeverRun},
		"switched off elsewhere":   {[]Purge{switched(0, true), ran(1, Run{State: PurgeOff})}, 2, PurgeOff},
	} {
		var forwards, backwards Purge
		for i, change := range c.changes {
			forwards.Merge(change)
			backwards.Merge(c.changes[len(c.changes)-1-i])
		}
		assert.Equal(t, c.want, forwards.StateAt(at(c.minute)), name)
		assert.Equal(t, forwards, backwards, name)
	}
}

func TestTimesFromTheFutureFreezeNothing(t *testing.T) {
	_, store := start(t)
	future := time.Now().AddDate(1, 0, 0)
	stored := Purge{
		Version: 1, Since: future, BackoffUntil: future,
		LastRun: Run{Ended: future, State: Failing}, LastError: Failure{At: future, Function: "skewed"},
	}
	assert.Equal(t, NotRunning, stored.StateAt(time.Now()))
	_, err := state.Save(t.Context(), store, documentName, stored, "")
	require.NoError(t, err)

	recorder := NewRecorder(store, hub.Ref{}, Settings{}, quiet)
	defer recorder.Close()
	recorder.Ended(Run{Function: "fetcher", Published: 7}, nil)
	recorder.Failed("deleter", &fault.Error{Cause: fault.Denied})
	require.NoError(t, recorder.Flush(t.Context()))
	document, err := LoadHub(t.Context(), store, "")
	require.NoError(t, err)
	assert.Equal(t, Active, document.StateAt(time.Now()))
	assert.Equal(t, 7, document.LastRun.Published)
	assert.Equal(t, "deleter", document.LastError.Function)
	assert.True(t, document.Since.Before(future))
}

func TestOnlyADamagedDocumentIsReplaced(t *testing.T) {
	server, store := start(t)
	server.Put("sexton", documentName, blobserver.Blob{Content: []byte(`{"version": 1, "tot`)})
	recorder := NewRecorder(store, hub.Ref{}, Settings{}, quiet)
	defer recorder.Close()
	recorder.Count("deleter", oneDeleted, 0)
	require.NoError(t, recorder.Flush(t.Context()))

	// A proxy's empty page says nothing of the document.
	server.SetHook(func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		if r.Method != http.MethodGet {
			service.ServeHTTP(w, r)
		}
	})
	recorder.Count("deleter", oneDeleted, 0)
	assert.True(t, fault.Is(recorder.Flush(t.Context()), fault.BadReply))
	server.SetHook(nil)
	require.NoError(t, recorder.Flush(t.Context()))
	document, err := LoadHub(t.Context(), store, "")
	require.NoError(t, err)
	assert.EqualValues(t, 2, document.Totals.Causes[payload.Deleted])
}

func storeIn(t *testing.T, server *blobserver.Server) *state.Store {
	store, err := state.ReadPlace(config.FromMap(map[string]string{"AzureWebJobsStorage": server.ConnectionString()}).Reader(), state.Place{}).Open()
	require.NoError(t, err)
	t.Cleanup(store.Close)
	return store
}
