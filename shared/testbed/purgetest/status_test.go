package purgetest

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/harness"
	"sexton/shared/testbed/ledger"
	"sexton/shared/testbed/rig"
)

type standing struct {
	Hub       struct{ ID, Name string }
	State     string
	StalledBy string `json:"stalled_by"`
	LastRun   struct {
		Function  string
		LateAfter time.Time `json:"late_after"`
	} `json:"last_run"`
	Totals struct {
		tally
		BytesByMonth map[string]int `json:"bytes_by_month"`
	}
	Hubs []standing
}

func (b fixture) status(args ...string) standing {
	b.Helper()
	return harness.Decode[struct{ Purge standing }](b, b.Sexton(append([]string{"status", "--json"}, args...)...).Stdout).Purge
}

func TestAPurgeThatGetsNowhereIsNotActive(t *testing.T) {
	for cause, mix := range map[string]rig.Mix{"out_of_scope": {rig.OutOfScope: 5}, "window_full": {rig.Leased: 30}, "denied": {rig.Owned: 5, rig.Absent: 1}} {
		t.Run(cause, func(t *testing.T) {
			b := start(t, rig.Options{Ledger: ledger.Options{Backoff: 1}, Settings: map[string]string{
				"PURGE_BATCH_SIZE": "20", "PURGE_RUN_BUDGET": "2s", "PURGE_ERROR_BACKOFF": "1s",
			}})
			b.Seed(mix)
			if cause == "denied" {
				b.Blobs.SetHook(onlyFor(method(http.MethodDelete), denyAll))
			}
			b.StartHost(map[string]int{"deleter": 1})
			b.await(func(stats ledger.Stats) bool { return stats.Reports > 0 })
			if cause == "denied" {
				// A backoff hides the stall for as long as it lasts.
				b.Eventually(func() bool { return b.status().State == "backing_off" })
				require.NoError(t, b.Host.Close())
			}
			b.Eventually(func() bool { return b.status().StalledBy == cause })
		})
	}
}

func TestADrainSetsTheStateOnlyWhereNoFetcherHasRun(t *testing.T) {
	b := start(t, rig.Options{Settings: map[string]string{"PURGE_SCHEDULE": "0 0 3 * * *"}})
	b.Seed(rig.Mix{rig.OutOfScope: 2})
	b.drain(3)
	assert.Equal(t, "out_of_scope", b.status().StalledBy)

	require.NoError(t, b.StartInstance().InvokeTimer(b.Ctx, "fetcher"))
	b.Eventually(func() bool { return b.status().LastRun.Function == "fetcher" })
	b.Seed(rig.Mix{rig.Owned: 1})
	b.Blobs.SetHook(denyAll)
	b.drain(1)
	shown := b.status()
	assert.Equal(t, []string{"active", "fetcher"}, []string{shown.State, shown.LastRun.Function})
	assert.Equal(t, "03:03:55", shown.LastRun.LateAfter.Format(time.TimeOnly), "the next run, its budget and a cold start")

	assert.Zero(t, b.Sexton("disable", "--yes").Code)
	assert.Equal(t, "purge_off", b.status().State)
	assert.Zero(t, b.Sexton("enable").Code)
	assert.Equal(t, "active", b.status().State)
}

func TestAPurgeWithoutQueuesThatGetsNowhereIsNotActive(t *testing.T) {
	for _, want := range []string{"stalled", "backing_off"} {
		t.Run(want, func(t *testing.T) {
			b := start(t, rig.Options{Settings: map[string]string{"PURGE_BATCH_SIZE": "1", "PURGE_RUN_BUDGET": "5s"}})
			first := b.Seed(rig.Mix{rig.Owned: 3})[0]
			if want == "stalled" {
				b.Ledger.Poison(errors.New("a bad row"), first.Token)
			} else {
				b.Blobs.SetHook(blobserver.Refusing(http.StatusInternalServerError, "InternalError"))
			}
			b.Start("run")
			b.Eventually(func() bool { return b.status().State == want })
		})
	}
}

func TestFailingRowsThatFillAClampedWindowAreNoticed(t *testing.T) {
	b := start(t, rig.Options{Ledger: ledger.Options{Backoff: 1, Clamp: 100}, Settings: map[string]string{"PURGE_RUN_BUDGET": "3s"}})
	b.Seed(rig.Mix{rig.Leased: 100})
	b.Seed(rig.Mix{rig.Owned: 10})
	assert.Contains(t, b.Sexton("drain", "--dry-run").Stdout, "More may be due")
	b.AtFullSpeed()
	b.StartHost(map[string]int{"deleter": 1})
	b.Eventually(func() bool { return b.status().StalledBy == "window_full" })
	b.Eventually(func() bool { return strings.Contains(b.Logs.String(), `"window_percent":100`) })
}

func TestAFetcherThatMissesItsScheduleIsNotRunning(t *testing.T) {
	b := start(t, rig.Options{})
	instance := b.StartInstance()
	require.NoError(t, instance.InvokeTimer(b.Ctx, "fetcher"))
	b.Eventually(func() bool { return b.status().State == "active" })
	instance.Kill()

	// As if the time had passed.
	shown := b.status().Hubs[0]
	name, due := "status/hubs/"+shown.Hub.ID+".json", shown.LastRun.LateAfter
	stored, _ := b.State.Get("sexton", name)
	aged := strings.Replace(string(stored.Content), due.Format(time.RFC3339), time.Now().UTC().Add(-time.Second).Format(time.RFC3339), 1)
	b.State.Put("sexton", name, blobserver.Blob{Content: []byte(aged)})
	assert.Equal(t, "not_running", b.status().State)
}

func TestARunThatIsStoppedBeforeAnyAnswerLeavesTheState(t *testing.T) {
	for _, command := range []string{"drain", "run"} {
		t.Run(command, func(t *testing.T) {
			b := start(t, rig.Options{})
			b.Ledger.SetHook(func(string, string) error { return status.Error(codes.PermissionDenied, "") })
			b.drain(1)
			asked, noteAsked := context.WithCancel(b.Ctx)
			defer noteAsked()
			b.Ledger.SetHook(func(string, string) error {
				noteAsked()
				<-b.Ctx.Done()
				return nil
			})
			run := b.Start(command)
			<-asked.Done()
			run.Stop()
			assert.Equal(t, "failing", b.status().State)
			assert.NotContains(t, run.Output(), "active")
		})
	}
}

func TestTombstonesInTheSchedulersBackoffAreRemembered(t *testing.T) {
	b := start(t, rig.Options{})
	b.Seed(rig.Mix{rig.Owned: 3})
	pointedTo := strings.TrimPrefix(b.Endpoint, "http://") + "/" + rig.Container
	// Both wrong containers exist, so that nothing else tells.
	for _, wrong := range []string{"wrong", "wrong", "also-wrong"} {
		b.Blobs.Put(wrong, "a", blobserver.Blob{})
		b.Settings["PAYLOAD_CONTAINER_NAME"] = wrong
		drained := b.Sexton("drain")
		assert.Equal(t, 3, drained.Code)
		assert.Contains(t, drained.Stdout, pointedTo)
		assert.NotContains(t, drained.Stdout, "Nothing more is due")
		assert.Contains(t, b.checks(1)["purge.sent_back"].Detail, pointedTo)
		assert.Equal(t, "out_of_scope", b.status().StalledBy)
	}
	b.Settings["PAYLOAD_CONTAINER_NAME"] = rig.Container
	assert.NotContains(t, b.checks(0), "purge.sent_back")
	assert.Equal(t, "active", b.status().State)
	b.drain(0)
}

func TestOnlyLaterDeletesShowAnAccountCured(t *testing.T) {
	for cause, refusal := range map[string]blobserver.Hook{"denied": denyAll, "not_found": blobserver.Refusing(http.StatusNotFound, "")} {
		t.Run(cause, func(t *testing.T) {
			b := start(t, rig.Options{})
			b.Seed(rig.Mix{rig.Owned: 3})
			b.Blobs.SetHook(onlyFor(method(http.MethodDelete), refusal))
			b.drain(1)
			b.Blobs.SetHook(nil)
			b.Seed(rig.Mix{rig.Absent: 1})
			b.drain(3)
			assert.Equal(t, cause, b.status().StalledBy)
			b.Seed(rig.Mix{rig.Owned: 1})
			b.drain(0)
			assert.Equal(t, "active", b.status().State)
		})
	}
}

func TestADrainsOwnDeletesCureNothingThatItSentBack(t *testing.T) {
	b := start(t, rig.Options{Settings: map[string]string{"PURGE_BATCH_SIZE": "1"}})
	b.Seed(rig.Mix{rig.OutOfScope: 1})
	b.Seed(rig.Mix{rig.Owned: 3})
	b.drain(3)
	b.drain(3)
}

func TestTheAppForgetsWhatItsNewSettingsCure(t *testing.T) {
	b := start(t, rig.Options{Settings: map[string]string{"PAYLOAD_CONTAINER_NAME": "wrong"}})
	b.Seed(rig.Mix{rig.Owned: 3})
	runUntil := func(state string) {
		defer b.Start("run").Kill()
		b.Eventually(func() bool { return b.status().State == state })
	}
	runUntil("stalled")
	b.Settings["PAYLOAD_CONTAINER_NAME"] = rig.Container
	assert.Equal(t, "stalled", b.status().State, "the operator's settings say nothing of the app's")
	runUntil("active")
}
