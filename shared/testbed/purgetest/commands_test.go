package purgetest

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/ledger"
	"sexton/shared/testbed/rig"
)

type drainJSON struct {
	Ending     string
	RecordKept bool `json:"record_kept"`
	tally
}

func TestDryRunThenDrainThenLeftovers(t *testing.T) {
	b := start(t, rig.Options{})
	seeded := b.seed(everyKind)
	before, err := b.Listing(b.ctx)
	require.NoError(t, err)
	want := map[string]int{
		"deleted": 120, "unmarked": 10, "leased": 5, "absent": 10, "legacy_token": 3, "malformed_token": 3, "oversized_token": 1, "out_of_scope": 3,
	}

	var writes atomic.Int32
	b.State.SetHook(countWrites(&writes, nil))
	preview := b.sexton("drain", "--dry-run", "--json")
	require.Zero(t, preview.code, preview.stderr)
	after, err := b.Listing(b.ctx)
	require.NoError(t, err)
	assert.Equal(t, before, after)
	assert.Zero(t, b.Ledger.Stats().Reports+int(writes.Load()))

	drained := b.sexton("drain", "--json", "--verbose")
	assert.Equal(t, 3, drained.code, "some rows are still pending")
	assert.Equal(t, drainJSON{"nothing_due", true, decode[tally](t, preview.stdout)}, decode[drainJSON](t, drained.stdout))
	assert.Equal(t, want, decode[tally](t, drained.stdout).Causes)
	assert.NoError(t, rig.CheckLogs(drained.stderr))
	require.NoError(t, b.Verify(b.ctx))
	assert.Zero(t, b.Broker.Stats().Connections)
	assert.Equal(t, want, decode[statusJSON](t, b.sexton("status", "--json").stdout).Purge.Totals.Causes)

	var left, listed []string
	for _, one := range seeded {
		if token, _, _ := strings.Cut(one.Token, "?"); one.Kind == rig.Foreign || one.Kind.Want() == ledger.Quarantined {
			left = append(left, token)
		}
	}
	for entry := range cli.Lines[struct{ Token string }](b.sexton("leftovers", "--json").stdout) {
		listed = append(listed, entry.Token)
	}
	assert.ElementsMatch(t, left, listed)
}

func TestDrainEndsWhenOnlyFailingRowsAreDue(t *testing.T) {
	b := start(t, rig.Options{Ledger: ledger.Options{Backoff: 1}})
	b.seed(rig.Mix{rig.Leased: 20, rig.Owned: 1500})
	drained := b.sexton("drain", "--json")
	assert.Equal(t, 3, drained.code)
	assert.Equal(t, "only_failing_rows", decode[drainJSON](t, drained.stdout).Ending)
	assert.Equal(t, map[string]int{"deleted": 1500, "leased": 20}, decode[tally](t, drained.stdout).Causes)
	require.NoError(t, b.Verify(b.ctx))
}

func TestMaxDeletes(t *testing.T) {
	b := start(t, rig.Options{Settings: map[string]string{"AzureWebJobsStorage": ""}})
	b.seed(rig.Mix{rig.Owned: 900, rig.Foreign: 100})
	drained := b.sexton("drain", "--max-deletes", "301")
	assert.Zero(t, drained.code)
	assert.Contains(t, drained.stdout, "Deleted 301 blobs")
	left, err := b.Listing(b.ctx)
	require.NoError(t, err)
	assert.Len(t, left, 699)
}

func TestInterruptedDrainReportsWhatWasDone(t *testing.T) {
	b := start(t, rig.Options{Settings: map[string]string{"PURGE_MAX_RATE": "50"}})
	b.seed(rig.Mix{rig.Owned: 10_000})
	command, err := cli.Start(t.TempDir(), b.Settings, "drain", "--json")
	require.NoError(t, err)
	defer command.Kill()
	b.await(func(stats ledger.Stats) bool { return stats.Resolved > 10 })
	command.Signal(os.Interrupt)
	assert.Equal(t, 130, command.Wait())

	result := decode[drainJSON](t, command.Stdout.String())
	left, err := b.Listing(b.ctx)
	require.NoError(t, err)
	assert.Equal(t, "interrupted", result.Ending)
	assert.Equal(t, 10_000-len(left), result.Causes["deleted"])
	assert.Equal(t, result.Causes["deleted"], b.Ledger.Stats().Resolved)
}

func TestDrainFailsWhenStorageDenies(t *testing.T) {
	b := start(t, rig.Options{})
	b.seed(rig.Mix{rig.Owned: 5})
	b.Blobs.SetHook(blobserver.Refusing(http.StatusForbidden, "AuthorizationFailure"))
	for _, args := range [][]string{{"drain", "--dry-run"}, {"drain"}, {"audit"}} {
		result := b.sexton(args...)
		assert.Equal(t, 1, result.code, args)
		assert.Contains(t, result.stderr, "storage: denied (403 AuthorizationFailure)")
	}
}

func TestOptInReleased(t *testing.T) {
	b := start(t, rig.Options{})
	disabled := b.sexton("disable", "--yes")
	assert.Zero(t, disabled.code)
	assert.False(t, b.Ledger.Stats().Enabled)
	assert.Contains(t, disabled.stderr, "never purged")
	assert.Contains(t, disabled.stderr, "AzureWebJobs_fetcher_Disabled")
	assert.Contains(t, b.sexton("drain").stderr, "`sexton enable` turns it on")

	assert.JSONEq(t, `{"hub": "orders", "task_hub": "orders", "enabled": true, "contract": "released"}`, b.sexton("enable", "--draft", "--json").stdout)
	assert.True(t, b.Ledger.Stats().Enabled)
}

func TestOptInDraftOnlyOnRequest(t *testing.T) {
	b := start(t, rig.Options{Ledger: ledger.Options{Contract: ledger.Draft}})
	b.Ledger.SetEnabled(false)
	refused := b.sexton("enable")
	assert.Equal(t, 1, refused.code)
	assert.Contains(t, refused.stderr, "sexton enable --draft")
	assert.Zero(t, b.Ledger.Stats().Streams)
	for _, args := range [][]string{{"enable", "--draft"}, {"disable", "--draft", "--yes"}} {
		assert.Zero(t, b.sexton(args...).code)
		assert.Equal(t, args[0] == "enable", b.Ledger.Stats().Enabled)
	}
}

func TestNoStreamWithoutAProvingFetch(t *testing.T) {
	b := start(t, rig.Options{Ledger: ledger.Options{Contract: ledger.Draft}})
	b.Ledger.SetHook(func(string, string) error {
		return status.Error(codes.Unimplemented, "a scheduler from before the purge")
	})
	assert.Equal(t, 1, b.sexton("enable", "--draft").code)
	assert.Zero(t, b.Ledger.Stats().Streams)
}

func TestLocalSettingsLieBelowTheEnvironment(t *testing.T) {
	b := start(t, rig.Options{})
	b.seed(rig.Mix{rig.Owned: 7, rig.Foreign: 2})
	b.Settings["PAYLOAD_UNMARKED"] = "overridden"
	values, err := json.MarshalIndent(b.Settings, "", "  ")
	require.NoError(t, err)
	dir := t.TempDir()
	saved := "\uFEFF{\n // from Visual Studio\n \"IsEncrypted\": false,\n \"Values\": " + string(values) + ",\n}\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "local.settings.json"), []byte(strings.ReplaceAll(saved, "\n", "\r\n")), 0o600))

	audit := b.sextonIn(dir, map[string]string{"PAYLOAD_UNMARKED": "leave"}, "audit", "--json")
	total := decode[struct {
		Total map[string]struct{ Blobs int }
	}](t, audit.stdout).Total
	assert.Equal(t, []int{7, 0, 2}, []int{total["marker"].Blobs, total["go_sdk"].Blobs, total["none"].Blobs})
}

func TestUsage(t *testing.T) {
	b := start(t, rig.Options{})
	commands := []string{"drain", "enable", "disable", "audit", "leftovers", "status"}
	help := b.sextonIn(t.TempDir(), nil)
	assert.Zero(t, help.code)
	assert.Contains(t, help.stdout, "Exit codes")
	for _, command := range slices.Concat(commands, []string{"doctor"}) {
		assert.Contains(t, b.sexton(command, "--help").stdout, "Examples:")
		assert.Equal(t, 2, b.sexton(command, "stray").code)
	}
	for _, command := range commands {
		unset := b.sextonIn(t.TempDir(), nil, command)
		assert.Equal(t, 2, unset.code, command)
		assert.Contains(t, unset.stderr, "is not set; ", command)
	}
	for _, args := range [][]string{{"purge"}, {"drain", "--max-deletes", "0"}, {"drain", "--max-deletes", "x"}, {"drain", "--dry-run", "--max-deletes", "1"}} {
		assert.Equal(t, 2, b.sexton(args...).code, args)
	}
	assert.Zero(t, b.Ledger.Stats().Fetches)
}
