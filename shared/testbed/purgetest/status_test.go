package purgetest

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/cli"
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

func (b harness) status(args ...string) standing {
	b.t.Helper()
	return decode[struct{ Purge standing }](b.t, b.sexton(append([]string{"status", "--json"}, args...)...).stdout).Purge
}

func TestAPurgeThatGetsNowhereIsNotActive(t *testing.T) {
	for cause, mix := range map[string]rig.Mix{"out_of_scope": {rig.OutOfScope: 5}, "window_full": {rig.Leased: 30}, "denied": {rig.Owned: 5, rig.Absent: 1}} {
		t.Run(cause, func(t *testing.T) {
			b := start(t, rig.Options{Ledger: ledger.Options{Backoff: 1}, Settings: map[string]string{
				"PURGE_BATCH_SIZE": "20", "PURGE_RUN_BUDGET": "2s", "PURGE_ERROR_BACKOFF": "1s",
			}})
			b.seed(mix)
			if cause == "denied" {
				b.Blobs.SetHook(onlyFor(method(http.MethodDelete), denyAll))
			}
			require.NoError(t, b.StartHost(map[string]int{"deleter": 1}))
			b.await(func(stats ledger.Stats) bool { return stats.Reports > 0 })
			if cause == "denied" {
				// A backoff hides the stall for as long as it lasts.
				b.eventually(func() bool { return b.status().State == "backing_off" })
				require.NoError(t, b.Host.Close())
			}
			b.eventually(func() bool { return b.status().StalledBy == cause })
		})
	}
}

func TestADrainSetsTheStateOnlyWhereNoFetcherHasRun(t *testing.T) {
	b := start(t, rig.Options{Settings: map[string]string{"PURGE_SCHEDULE": "0 0 3 * * *"}})
	b.seed(rig.Mix{rig.OutOfScope: 2})
	b.drain(3)
	assert.Equal(t, "out_of_scope", b.status().StalledBy)

	require.NoError(t, b.instance().InvokeTimer(b.ctx, "fetcher"))
	b.eventually(func() bool { return b.status().LastRun.Function == "fetcher" })
	b.seed(rig.Mix{rig.Owned: 1})
	b.Blobs.SetHook(denyAll)
	b.drain(1)
	shown := b.status()
	assert.Equal(t, []string{"active", "fetcher"}, []string{shown.State, shown.LastRun.Function})
	assert.Equal(t, "03:03:55", shown.LastRun.LateAfter.Format(time.TimeOnly), "the next run, its budget and a cold start")

	assert.Zero(t, b.sexton("disable", "--yes").code)
	assert.Equal(t, "purge_off", b.status().State)
	assert.Zero(t, b.sexton("enable").code)
	assert.Equal(t, "active", b.status().State)
}

func TestAPurgeWithoutQueuesThatGetsNowhereIsNotActive(t *testing.T) {
	for _, want := range []string{"stalled", "backing_off"} {
		t.Run(want, func(t *testing.T) {
			b := start(t, rig.Options{Settings: map[string]string{"PURGE_BATCH_SIZE": "1", "PURGE_RUN_BUDGET": "5s"}})
			first := b.seed(rig.Mix{rig.Owned: 3})[0]
			if want == "stalled" {
				b.Ledger.Poison(errors.New("a bad row"), first.Token)
			} else {
				b.Blobs.SetHook(blobserver.Refusing(http.StatusInternalServerError, "InternalError"))
			}
			run, err := cli.Start(t.TempDir(), b.Settings, "run")
			require.NoError(t, err)
			defer run.Kill()
			b.eventually(func() bool { return b.status().State == want })
		})
	}
}

func TestFailingRowsThatFillAClampedWindowAreNoticed(t *testing.T) {
	b := start(t, rig.Options{Ledger: ledger.Options{Backoff: 1, Clamp: 100}, Settings: map[string]string{"PURGE_RUN_BUDGET": "3s"}})
	b.seed(rig.Mix{rig.Leased: 100})
	b.seed(rig.Mix{rig.Owned: 10})
	assert.Contains(t, b.sexton("drain", "--dry-run").stdout, "More may be due")
	require.NoError(t, b.StartHostIn(b.atFullSpeed().app, map[string]int{"deleter": 1}))
	b.eventually(func() bool { return b.status().StalledBy == "window_full" })
	b.eventually(func() bool { return strings.Contains(b.Logs.String(), `"window_percent":100`) })
}

func TestAFetcherThatMissesItsScheduleIsNotRunning(t *testing.T) {
	b := start(t, rig.Options{})
	instance := b.instance()
	require.NoError(t, instance.InvokeTimer(b.ctx, "fetcher"))
	b.eventually(func() bool { return b.status().State == "active" })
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
			asked, noteAsked := context.WithCancel(b.ctx)
			defer noteAsked()
			b.Ledger.SetHook(func(string, string) error {
				noteAsked()
				<-b.ctx.Done()
				return nil
			})
			run, err := cli.Start(t.TempDir(), b.Settings, command)
			require.NoError(t, err)
			defer run.Kill()
			<-asked.Done()
			run.Signal(syscall.SIGTERM)
			run.Wait()
			assert.Equal(t, "failing", b.status().State)
			assert.NotContains(t, run.Stdout.String()+run.Stderr.String(), "active")
		})
	}
}

func TestTombstonesInTheSchedulersBackoffAreRemembered(t *testing.T) {
	b := start(t, rig.Options{})
	b.seed(rig.Mix{rig.Owned: 3})
	pointedTo := strings.TrimPrefix(b.Endpoint, "http://") + "/" + rig.Container
	// Both wrong containers exist, so that nothing else tells.
	for _, wrong := range []string{"wrong", "wrong", "also-wrong"} {
		b.Blobs.Put(wrong, "a", blobserver.Blob{})
		b.Settings["PAYLOAD_CONTAINER_NAME"] = wrong
		drained := b.sexton("drain")
		assert.Equal(t, 3, drained.code)
		assert.Contains(t, drained.stdout, pointedTo)
		assert.NotContains(t, drained.stdout, "Nothing more is due")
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
			b.seed(rig.Mix{rig.Owned: 3})
			b.Blobs.SetHook(onlyFor(method(http.MethodDelete), refusal))
			b.drain(1)
			b.Blobs.SetHook(nil)
			b.seed(rig.Mix{rig.Absent: 1})
			b.drain(3)
			assert.Equal(t, cause, b.status().StalledBy)
			b.seed(rig.Mix{rig.Owned: 1})
			b.drain(0)
			assert.Equal(t, "active", b.status().State)
		})
	}
}

func TestADrainsOwnDeletesCureNothingThatItSentBack(t *testing.T) {
	b := start(t, rig.Options{Settings: map[string]string{"PURGE_BATCH_SIZE": "1"}})
	b.seed(rig.Mix{rig.OutOfScope: 1})
	b.seed(rig.Mix{rig.Owned: 3})
	b.drain(3)
	b.drain(3)
}

func TestTheAppForgetsWhatItsNewSettingsCure(t *testing.T) {
	b := start(t, rig.Options{Settings: map[string]string{"PAYLOAD_CONTAINER_NAME": "wrong"}})
	b.seed(rig.Mix{rig.Owned: 3})
	runUntil := func(state string) {
		run, err := cli.Start(t.TempDir(), b.Settings, "run")
		require.NoError(t, err)
		defer run.Kill()
		b.eventually(func() bool { return b.status().State == state })
	}
	runUntil("stalled")
	b.Settings["PAYLOAD_CONTAINER_NAME"] = rig.Container
	assert.Equal(t, "stalled", b.status().State, "the operator's settings say nothing of the app's")
	runUntil("active")
}
