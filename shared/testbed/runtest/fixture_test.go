package runtest

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/database"
	"sexton/shared/testbed/erasetest"
	"sexton/shared/testbed/harness"
	"sexton/shared/testbed/rig"
	"sexton/shared/testbed/tableserver"
)

const rules = `sweeps:
  logs: {table: Logs, older_than: 90d}
erasures:
  events:
    - guard: {table: Organization, column: Id}
    - sql: {table: Event, column: OrganizationId}
    - table: {name: event, partition_key: "{tenant}"}
`

// What each tenant has, and the table Logs.
const (
	eventsOfATenant, rowsOfATenant = 30, 20
	oldRows, youngRows             = 250, 40
	liveTenant                     = "live"
)

var mix = rig.Mix{rig.Owned: 60, rig.Foreign: 4, rig.Leased: 1, rig.Absent: 2, rig.Legacy: 1, rig.OutOfScope: 1}

// fixture has work for all three jobs, and settings without Service Bus or a schedule.
type fixture struct {
	harness.Rigged
	app    *erasetest.App
	tables *tableserver.Server
	seeded []rig.Seeded
}

func newFixture(t *testing.T, options rig.Options, deletedTenants int) *fixture {
	t.Helper()
	t.Parallel()
	h := &fixture{Rigged: harness.New(t).StartRig(options), tables: tableserver.Start(tableserver.Options{})}
	t.Cleanup(h.tables.Close)
	h.app = &erasetest.App{DB: new(database.Servers).For(t, database.SQLite)}
	erasing, err := h.app.Init(h.Dir, rules, map[string]string{"TABLE_STORAGE_CONNECTION_STRING": h.tables.ConnectionString()})
	require.NoError(t, err)
	maps.DeleteFunc(h.Settings, func(name, _ string) bool {
		return name == "SERVICEBUS" || strings.HasPrefix(name, "PURGE_") || strings.HasSuffix(name, "_Disabled")
	})
	maps.Copy(h.Settings, erasing)

	h.seeded = h.Seed(mix)
	for i := range oldRows + youngRows {
		row := tableserver.Entity{Key: tableserver.Key{Partition: "young", Row: fmt.Sprint(i)}}
		if i < oldRows {
			row.Partition, row.Timestamp = "old", time.Now().AddDate(-1, 0, 0)
		}
		h.tables.Put("Logs", row)
	}
	require.NoError(t, h.app.CreateTables())
	require.NoError(t, h.app.Exec("INSERT INTO Organization VALUES ('"+liveTenant+"')"))
	tenants := []string{liveTenant}
	for i := range deletedTenants {
		tenants = append(tenants, fmt.Sprint("tenant-", i))
	}
	for _, tenant := range tenants {
		require.NoError(t, h.app.AddEvents(tenant, eventsOfATenant))
		erasetest.Fill(h.tables, tenant, rowsOfATenant)
	}
	require.NoError(t, h.app.Enqueue(tenants...))
	return h
}

// verify asks the stores themselves whether each job did all its work, and no more.
func (h *fixture) verify() {
	h.Helper()
	assert.NoError(h, h.Verify(h.Ctx))
	left := map[string]int{}
	for _, key := range h.tables.Keys("Logs") {
		left[key.Partition]++
	}
	assert.Equal(h, map[string]int{"young": youngRows}, left)
	assert.Equal(h, map[string]int{liveTenant: rowsOfATenant}, erasetest.Filled(h.tables))
	assert.Equal(h, map[string]int{liveTenant: eventsOfATenant}, h.countBy("Event", "OrganizationId"))
}

func (h *fixture) countBy(table, column string) map[string]int {
	counts, err := h.app.CountBy(table, column)
	require.NoError(h, err)
	return counts
}

// before returns a hook that calls wait before it serves a request with that method.
func before(method string, wait func()) blobserver.Hook {
	return func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		if r.Method == method {
			wait()
		}
		service.ServeHTTP(w, r)
	}
}

// replica is one process of `sexton run`.
type replica struct {
	*harness.Command
	h *fixture
}

func (h *fixture) run(args ...string) replica {
	return replica{h.Start(append([]string{"run", "--listen", "127.0.0.1:0"}, args...)...), h}
}

// line is the part of a log line that is read here.
type line struct {
	Msg, Function, Hub, Address, Error string
	Task                               int
}

// logged waits for a line that has the message, and the function and hub if they are given.
func (r replica) logged(want line) line {
	r.h.Helper()
	return harness.AwaitLog(r.Command, func(got line) bool {
		return got.Msg == want.Msg && (want.Function == "" || got.Function == want.Function) && (want.Hub == "" || got.Hub == want.Hub)
	})
}

func (r replica) ran(functions ...string) {
	r.h.Helper()
	for _, function := range functions {
		r.logged(line{Msg: "summary", Function: function})
	}
}

func (r replica) ranAll() { r.ran("fetcher", "sweeper", "eraser") }

func (r replica) stop() {
	r.h.Helper()
	r.Signal(syscall.SIGTERM)
	r.exited()
}

func (r replica) exited() {
	r.h.Helper()
	assert.Zero(r.h, r.Wait())
	r.logged(line{Msg: "stopped"})
	r.h.CheckLogs(r.Output())
	assert.NotContains(r.h, r.Output(), "tenant-")
}

func (r replica) get(path string) (status int, body string) {
	r.h.Helper()
	response, err := http.Get("http://" + r.logged(line{Msg: "listening"}).Address + path)
	require.NoError(r.h, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(r.h, err)
	return response.StatusCode, string(text)
}

// scrape reads the metrics with Prometheus's parser. A key is a series, such as name{hub="orders"}.
func (r replica) scrape() map[string]int {
	r.h.Helper()
	status, body := r.get("/metrics")
	require.Equal(r.h, http.StatusOK, status)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(body))
	require.NoError(r.h, err)
	series := map[string]int{}
	for _, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		require.NoError(r.h, err)
		for _, sample := range samples {
			series[sample.Metric.String()] = int(sample.Value)
		}
	}
	return series
}

func assertSeries(t *testing.T, got, want map[string]int) {
	t.Helper()
	for name, value := range want {
		if assert.Contains(t, got, name) {
			assert.Equal(t, value, got[name], name)
		}
	}
}
