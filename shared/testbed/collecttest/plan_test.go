package collecttest

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/harness"
	"sexton/shared/testbed/taskhub"
)

func (h *fixture) planned() (names []string) {
	stdout := h.Stdout(0, "collect", "list", planFile, "--json")
	for entry := range cli.Lines[struct{ Name string }](stdout) {
		names = append(names, entry.Name)
	}
	return names
}

func TestPlanOnlyReadsAndFindsTheOrphansOfEachSDK(t *testing.T) {
	h := newFixture(t, 2)
	delete(h.Settings, "AzureWebJobsStorage")
	h.blobs.SetHook(func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		assert.Contains(t, []string{http.MethodGet, http.MethodHead}, r.Method)
		service.ServeHTTP(w, r)
	})
	planned := h.plan()
	assert.ElementsMatch(t, h.orphans(), h.planned())
	assert.EqualValues(t, 2*len(SDKs), planned.ByAge[2].Blobs)
	assert.EqualValues(t, LivePerSDK*len(SDKs), planned.Kept["referenced"].Blobs)
	assert.Equal(t, "order:0", planned.HeldBy.ID)
	assert.Equal(t, planned.HeldBy.Since.Add(-7*day), planned.Horizon)

	delete(h.Settings, "PAYLOAD_UNMARKED")
	stdout, stderr := h.Expect(0, planArgs("--price-per-gb", "1000")...)
	for _, want := range []string{
		`Orphans: 18 blobs`, `not in the plan: 14 blobs`, `30 to 90 days +14 +\d+ kB +0\.2\d`, `In the plan: 4 blobs`,
		`30 to 90 days +4 +\d+ kB +0\.06`, `unmarked +14 `, `PAYLOAD_UNMARKED=delete`, `Instance order:0 of hub orders holds it back`,
	} {
		assert.Regexp(t, want, stdout)
	}
	assert.NotContains(t, stderr, "Warning")
	priced := harness.JSON[map[string]any](h.Test, 0, planArgs("--price-per-gb", "1000")...)
	assert.InDelta(t, 3.5*priced["monthly_cost"].(float64), priced["unmarked_monthly_cost"], 0.001)
	h.Settings["PAYLOAD_EXTRA_MARKERS"] = "durabletask_sha256"
	assert.EqualValues(t, 8, h.plan().Orphans.Blobs)
	assert.Zero(t, h.plan("--longest-signal-delay", "33 days").Orphans.Blobs)
}

func TestEveryHubIsScannedWhicheverIsPicked(t *testing.T) {
	h := newFixture(t, 1)
	billing, shared := h.startHub("billing"), h.orphans()[0]
	h.Settings["HUBS__billing__DURABLE_TASK_SCHEDULER_CONNECTION_STRING"] = billing.ConnectionString()
	h.Settings["HUBS__billing__PAYLOAD_CONTAINER_NAME"] = "billing-payloads"
	assert.Contains(t, h.Stderr(2, planArgs()...), "--hub must pick whose container to collect: orders, billing")
	assert.Contains(t, h.Stderr(2, planArgs("--hub", "nope")...), "nope is not configured")

	billing.PutEntities(taskhub.Entity{ID: "@a@1", Modified: h.blobs.Now(), State: "blob:v1:" + containerName + ":" + shared})
	assert.Len(t, h.plan("--hub", "Orders").Hubs, 2)
	assert.ElementsMatch(t, h.orphans()[1:], h.planned())
	h.apply(0)
	assert.ElementsMatch(t, h.orphans()[1:], h.gone())

	h.Settings["HUBS__third__TASKHUB_NAME"] = "third"
	assert.Contains(t, h.Stderr(2, applyArgs()...), "the settings give other hubs")
	assert.Regexp(t, "hub third: scheduler: not_found.*Check HUBS__third__TASKHUB_NAME", h.Stderr(1, planArgs("--hub", "orders")...))
	h.Settings["HUBS__third__DURABLE_TASK_SCHEDULER_CONNECTION_STRING"] = "Endpoint=http://" + billing.Address
	assert.Contains(t, h.Stderr(2, planArgs("--hub", "orders")...), "HUBS__third__")
}

func TestAHubThatNeverStoredAPayloadBlocksNothing(t *testing.T) {
	h := newFixture(t, 1)
	h.Settings["HUBS__idle__"+connectionSetting] = h.startHub("idle").ConnectionString()
	h.plan("--hub", "orders")
	assert.ElementsMatch(t, h.orphans(), h.planned())
	stdout := h.Stdout(0, planArgs("--hub", "idle")...)
	assert.Contains(t, stdout, "plan again with HUBS__idle__PAYLOAD_UNMARKED=delete")
	assert.Contains(t, stdout, "Read hub idle: 0 instances and 0 entities.\nIt refers to no payload.")
	assert.Equal(t, 1, strings.Count(stdout, "It refers to no payload."))

	delete(h.Settings, connectionSetting)
	assert.Contains(t, h.Stderr(1, planArgs()...), "the scan found no reference")
	assert.NoFileExists(t, filepath.Join(h.Dir, planFile))
}

func TestBusyEntitiesArePlannedInFewCalls(t *testing.T) {
	h := newFixture(t, 0)
	hub, err := taskhub.Start(taskhub.Options{})
	require.NoError(t, err)
	defer hub.Close()
	h.Settings["DURABLE_TASK_SCHEDULER_CONNECTION_STRING"] = hub.ConnectionString()
	now, entities, live := h.blobs.Now(), make([]taskhub.Entity, 1000), make([]string, 1000)
	for i := range entities {
		live[i] = NewName()
		h.blobs.Put(containerName, live[i], blobserver.Blob{Modified: now.Add(-40 * day)})
		entities[i] = taskhub.Entity{ID: fmt.Sprint("@counter@", i), Modified: now, State: `{"saved":"blob:v1:` + containerName + ":" + live[i] + `"}`}
	}
	hub.PutEntities(entities...)
	// Each call stands for 25 ms, in which 50 entities are written.
	var writes atomic.Int64
	hub.SetHook(func(string) error {
		for range 50 {
			write := writes.Add(1)
			entity := entities[write%1000]
			entity.Modified = now.Add(time.Duration(write) * time.Second / 2000)
			hub.PutEntities(entity)
		}
		if hub.Calls() > 2400 {
			return status.Error(codes.PermissionDenied, "a minute has passed")
		}
		return nil
	})
	assert.Equal(t, 1000, h.plan().Hubs[0].Entities)
	planned := h.planned()
	assert.False(t, slices.ContainsFunc(live, func(name string) bool { return slices.Contains(planned, name) }))
}

func TestPlanRefusesWrongArguments(t *testing.T) {
	h := newFixture(t, 0)
	h.WriteFile("notes.txt", "mine")
	for want, args := range map[string][]string{
		"--longest-signal-delay is missing": {"collect", "plan", "--out", planFile},
		"--out is missing":                  {"collect", "plan", "--longest-signal-delay", "0"},
		"could mean months or minutes":      planArgs("--longest-signal-delay", "6m"),
		"must be a number with a unit":      planArgs("--longest-signal-delay", "30"),
		"--grace must be at least":          planArgs("--grace", "0"),
		"exists and is not a plan":          planArgs("--out", "notes.txt"),
		"cannot be written":                 planArgs("--out", "no/folder/plan"),
		"notes.txt is not a plan":           {"collect", "list", "notes.txt"},
		"accepts 1 arg":                     {"collect", "apply", planFile, "other.jsonl", "--no-other-hubs"},
		`unknown command "paln"`:            {"collect", "paln"},
	} {
		assert.Contains(t, h.Stderr(2, args...), want)
	}
	assert.Zero(t, h.hub.Calls())
}

func TestNoFlagIsDroppedInSilence(t *testing.T) {
	h := newFixture(t, 1)
	h.WriteFile("my.json", `{"Values": {}}`)
	stdout, stderr := h.Expect(0, planArgs("--retired-hub", "orders", "--settings", "my.json")...)
	assert.Contains(t, stderr, `--retired-hub has no effect for ["orders"]`)
	assert.Contains(t, stdout, "--no-other-hubs --settings my.json\n")
	assert.Contains(t, h.Stderr(0, "collect", "list", planFile, "--settings", "my.json"), "--settings has no effect")
	stdout = h.Stdout(0, applyArgs("--wait", "0", "--settings", "my.json")...)
	assert.Regexp(t, "sexton restore .* --settings my.json\n", stdout)
}

func TestTheStatedRateIsKept(t *testing.T) {
	h := newFixture(t, 0)
	const rate = 100
	started := time.Now()
	stderr := h.Stderr(0, "collect", "plan", "--out", planFile, "--longest-signal-delay", "0")
	assert.Contains(t, stderr, "no more than 100 scheduler calls a second")
	assert.LessOrEqual(t, float64(h.hub.Calls()), 1+rate*time.Since(started).Seconds())
}

func TestAHistoryOfLargeMessagesIsReadToItsEnd(t *testing.T) {
	h := newFixture(t, 1)
	const eventBytes, events = 1 << 20, 17
	now, last := h.blobs.Now(), h.orphans()[0]
	history := slices.Repeat([]taskhub.Event{taskhub.EventRaised(now, strings.Repeat("x", eventBytes))}, events)
	h.hub.Put(taskhub.Instance{ID: "long", Status: taskhub.Completed, Created: now, History: append(history, taskhub.TaskCompleted(now, `"`+last+`"`))})
	h.plan()
	assert.ElementsMatch(t, h.orphans()[1:], h.planned())
}
