package runtest

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/ledger"
	"sexton/shared/testbed/rig"
	"sexton/shared/testbed/tableserver"
)

// meeting returns a function whose first call waits for the second.
func (h *fixture) meeting() func() {
	met, meet := h.Gate()
	var calls atomic.Int64
	return func() {
		if calls.Add(1) == 2 {
			meet()
		}
		<-met
	}
}

func TestTwoReplicasAreSafeTogether(t *testing.T) {
	const tenants = 6
	h := newFixture(t, rig.Options{Ledger: ledger.Options{Backoff: time.Second}}, tenants)
	h.Settings["ERASE_CONCURRENCY"], h.Settings["PURGE_RECORD_DELETES"] = "1", "true"
	h.Settings["PURGE_SCHEDULE"] = "* * * * * *"
	// Both replicas get the same tombstones and the same checkpoint, and each holds a task at the same time.
	fetches, checkpoints, tasks := h.meeting(), h.meeting(), h.meeting()
	h.Ledger.SetHook(func(call, _ string) error {
		if call == ledger.FetchCall {
			fetches()
		}
		return nil
	})
	h.State.SetHook(func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "logs.json") {
			checkpoints()
		}
		service.ServeHTTP(w, r)
	})
	h.tables.Intercept(func(request tableserver.Request) tableserver.Fault {
		if request.Table == "event" && request.Deletes != nil {
			tasks()
		}
		return tableserver.Fault{}
	})
	h.Blobs.SetHook(sameBlobTwice(h))

	replicas := []replica{h.run(), h.run()}
	sum, completed, logs := map[string]int{}, map[int]int{}, ""
	for _, r := range replicas {
		r.ranAll()
	}
	// The replica that loses a race for a blob reports a retry, which a later run resolves.
	require.NoError(t, h.Ledger.Await(h.Ctx, func(stats ledger.Stats) bool { return stats.Pending == mix[rig.Leased]+mix[rig.OutOfScope] }))
	for _, r := range replicas {
		series := r.scrape()
		assert.Positive(t, series[`sexton_purge_published_total{hub="orders"}`])
		assert.Positive(t, series[`sexton_erase_completed_total{type="events"}`])
		for name, value := range series {
			sum[name] += value
		}
		r.stop()
		assert.Empty(t, r.Stderr.String(), "the other replica is no error")
		logs += r.Output()
	}
	h.verify()
	assertSeries(t, sum, map[string]int{
		`sexton_purge_deleted_total{hub="orders"}`:  mix[rig.Owned],
		`sexton_sweep_deleted_total{rule="logs"}`:   oldRows,
		`sexton_erase_deleted_total{type="events"}`: tenants * (eventsOfATenant + rowsOfATenant),
	})
	assert.Positive(t, sum[`sexton_purge_causes_total{cause="changed", hub="orders"}`], "both replicas sent the delete of one blob")
	assert.Contains(t, logs, "rule left to another replica")
	for logged := range cli.Lines[line](logs) {
		if logged.Msg == "task completed" {
			completed[logged.Task]++
		}
	}
	assert.Equal(t, map[int]int{2: 1, 3: 1, 4: 1, 5: 1, 6: 1, 7: 1}, completed)
	assert.Equal(t, mix[rig.Owned], h.status().Purge.Totals.Causes["deleted"])
	leftovers := h.Stdout(0, "leftovers", "--json")
	for _, seeded := range h.seeded {
		assert.Equal(t, seeded.Kind == rig.Foreign || seeded.Kind == rig.Legacy, strings.Contains(leftovers, seeded.Name), seeded.Kind)
	}
}

// sameBlobTwice holds the delete of one owned blob until both replicas have sent it.
func sameBlobTwice(h *fixture) blobserver.Hook {
	owned := h.seeded[slices.IndexFunc(h.seeded, func(seeded rig.Seeded) bool { return seeded.Kind == rig.Owned })]
	deletes := h.meeting()
	return func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, owned.Name) {
			deletes()
		}
		service.ServeHTTP(w, r)
	}
}
