package runtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/harness"
	"sexton/shared/testbed/ledger"
	"sexton/shared/testbed/rig"
	"sexton/shared/testbed/tableserver"
)

// shown is the part of the status that is read here.
type shown struct {
	Purge struct {
		State   string
		LastRun struct {
			Ended     time.Time
			LateAfter time.Time `json:"late_after"`
		} `json:"last_run"`
		Totals struct{ Causes map[string]int }
	}
	Sweep struct {
		Rules []struct {
			LastRun struct{ Ending string } `json:"last_run"`
		}
	}
	Erase struct{ Tasks map[string]int }
}

func (h *fixture) status() shown {
	return harness.JSON[shown](h.Test, 0, "status")
}

func TestOneProcessDoesAllThreeJobs(t *testing.T) {
	h := newFixture(t, rig.Options{}, 2)
	h.Settings["SERVICEBUS_TOPIC"] = "another program's"
	r := h.run()
	r.ranAll()
	h.verify()

	bytes := 0
	for _, seeded := range h.seeded {
		if seeded.Kind == rig.Owned {
			bytes += seeded.Size
		}
	}
	series := r.scrape()
	assertSeries(t, series, map[string]int{
		`sexton_purge_deleted_total{hub="orders"}`:                     mix[rig.Owned],
		`sexton_purge_bytes_deleted_total{hub="orders"}`:               bytes,
		`sexton_purge_unmarked_total{hub="orders"}`:                    mix[rig.Foreign],
		`sexton_purge_causes_total{cause="leased", hub="orders"}`:      mix[rig.Leased],
		`sexton_purge_state{hub="orders", state="active"}`:             1,
		`sexton_purge_causes_total{cause="unsafe_name", hub="orders"}`: 0,
		`sexton_erase_abandoned_total{type="(other)"}`:                 0,
		`sexton_sweep_deleted_total{rule="logs"}`:                      oldRows,
		`sexton_sweep_rule_failures_total{rule="logs"}`:                0,
		`sexton_sweep_rules_unfinished`:                                0,
		`sexton_erase_completed_total{type="events"}`:                  2,
		`sexton_erase_deleted_total{type="events"}`:                    2 * (eventsOfATenant + rowsOfATenant),
		`sexton_failed_runs_total{function="fetcher", hub="orders"}`:   0,
	})
	assert.Positive(t, series[`sexton_erase_held_total{type="events"}`])
	assertEveryCountIsAMetric(t, r.Output(), series)
	_, text := r.get("/metrics")
	problems, err := promlint.New(strings.NewReader(text)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)

	code, _ := r.get("/healthz")
	assert.Equal(t, http.StatusOK, code)
	code, text = r.get("/api/status")
	assert.Equal(t, http.StatusOK, code)
	assert.Equal(t, 2, harness.Decode[shown](t, text).Erase.Tasks["completed"])

	r.stop()
	r.logged(line{Msg: "check the settings"})
	assert.Empty(t, r.Stderr.String())
	for text := range strings.Lines(r.Stdout.String()) {
		assert.True(t, json.Valid([]byte(text)), text)
	}
	purge := h.status().Purge
	assert.Equal(t, "active", purge.State)
	assert.Equal(t, mix[rig.Owned], purge.Totals.Causes["deleted"], "the status is written before the exit")
	assert.WithinRange(t, purge.LastRun.LateAfter, purge.LastRun.Ended.Add(3*time.Minute), purge.LastRun.Ended.Add(5*time.Minute))
}

func assertEveryCountIsAMetric(t *testing.T, logs string, series map[string]int) {
	names := map[string]bool{}
	for name := range series {
		name, _, _ = strings.Cut(name, "{")
		names[strings.TrimSuffix(name, "_total")] = true
	}
	jobs := map[any]string{"fetcher": "purge", "sweeper": "sweep", "eraser": "erase"}
	for fields := range cli.Lines[map[string]any](logs) {
		for field, value := range fields {
			// The duration is a metric of every run, and nothing overflows without a queue.
			if _, isText := value.(string); fields["msg"] == "summary" && !isText && !slices.Contains([]string{"duration_ms", "overflowed"}, field) {
				name := fmt.Sprintf("sexton_%s_%s", jobs[fields["function"]], field)
				assert.True(t, names[name], "declare %s in the job's timers.go", name)
			}
		}
	}
}

func TestSIGTERMFinishesWhatIsUnderWay(t *testing.T) {
	h := newFixture(t, rig.Options{}, 2)
	h.Settings["PURGE_BATCH_SIZE"], h.Settings["ERASE_CONCURRENCY"] = "20", "1"
	released, release := h.Gate()
	var deleting []chan struct{}
	hold := func() func() {
		arrived := make(chan struct{})
		deleting = append(deleting, arrived)
		arrive := sync.OnceFunc(func() { close(arrived) })
		return func() {
			arrive()
			<-released
		}
	}
	h.Blobs.SetHook(before(http.MethodDelete, hold()))
	holds := map[string]func(){"logs": hold(), "event": hold()}
	h.tables.Intercept(func(request tableserver.Request) tableserver.Fault {
		if request.Deletes != nil {
			holds[strings.ToLower(request.Table)]()
		}
		return tableserver.Fault{}
	})
	r := h.run()
	for _, arrived := range deleting {
		h.Await(arrived)
	}
	r.Signal(syscall.SIGTERM)
	r.logged(line{Msg: "stopping"})
	r.Signal(syscall.SIGTERM) // timeout(1) sends two
	release()
	r.exited()

	assert.Empty(t, r.Stderr.String())
	assert.Equal(t, 3, strings.Count(r.Output(), `"interrupted":true`))
	left, err := h.Listing(h.Ctx)
	require.NoError(t, err)
	states, deleted := map[string]ledger.State{}, 0
	for _, row := range h.Ledger.Rows() {
		states[row.Token] = row.State
	}
	for _, seeded := range h.seeded {
		if _, exists := left[seeded.Name]; seeded.Kind == rig.Owned && !exists {
			assert.Equal(t, ledger.Resolved, states[seeded.Token], "every delete is reported")
			deleted++
		}
	}
	assert.Positive(t, deleted)
	assert.Less(t, deleted, mix[rig.Owned], "no new work starts")
	status := h.status()
	assert.Equal(t, deleted, status.Purge.Totals.Causes["deleted"])
	assert.Equal(t, "active", status.Purge.State)
	assert.NotEqual(t, "running", status.Sweep.Rules[0].LastRun.Ending)
	assert.Equal(t, map[string]int{"held": 1, "pending": 2}, h.countBy("sexton_erasure_task", "state"), "no lease is kept")

	next := h.run()
	next.ranAll()
	h.verify()
	// The first process had deleted one tenant's events and rows.
	assertSeries(t, next.scrape(), map[string]int{
		`sexton_erase_completed_total{type="events"}`: 2,
		`sexton_erase_deleted_total{type="events"}`:   eventsOfATenant + rowsOfATenant,
	})
	next.stop()
}

func TestASecondCtrlCEndsItAtOnce(t *testing.T) {
	h := newFixture(t, rig.Options{}, 0)
	released, release := h.Gate()
	defer release()
	deleting, arrive := h.Gate()
	h.Blobs.SetHook(before(http.MethodDelete, func() { arrive(); <-released }))
	r := h.run()
	h.Await(deleting)
	// Nothing shows when the process has taken the first, so they are sent until it ends.
	for ticks := time.Tick(20 * time.Millisecond); ; {
		r.Signal(syscall.SIGINT)
		select {
		case <-ticks:
		case <-r.Done():
			assert.Equal(t, -1, r.Wait())
			return
		}
	}
}

func TestTheStateGaugeAgreesWithTheStatus(t *testing.T) {
	h := newFixture(t, rig.Options{}, 0)
	h.Settings["PAYLOAD_CONTAINER_NAME"] = "another"
	r := h.run()
	r.ran("fetcher")
	require.Equal(t, "stalled", h.status().Purge.State)
	assertSeries(t, r.scrape(), map[string]int{`sexton_purge_state{hub="orders", state="stalled"}`: 1, `sexton_purge_state{hub="orders", state="active"}`: 0})

	h.Expect(0, "disable", "--yes")
	assertSeries(t, r.scrape(), map[string]int{`sexton_purge_state{hub="orders", state="purge_off"}`: 1, `sexton_purge_state{hub="orders", state="stalled"}`: 0})
}

func TestTheStatusKeyIsAskedOnceItIsSet(t *testing.T) {
	h := newFixture(t, rig.Options{}, 0)
	h.Settings["SEXTON_STATUS_KEY"] = "s3cret"
	r := h.run()
	code, _ := r.get("/api/status")
	assert.Equal(t, http.StatusUnauthorized, code)
	code, _ = r.get("/api/status?code=s3cret")
	assert.Equal(t, http.StatusOK, code)
	r.stop()
	assert.NotRegexp(t, "s3cret|SEXTON_STATUS_KEY", r.Output())
}
