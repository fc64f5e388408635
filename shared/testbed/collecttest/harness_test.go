package collecttest

import (
	"encoding/json"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/storage"
	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/taskhub"
)

const (
	day           = 24 * time.Hour
	containerName = "durabletask-payloads"
	planFile      = "plan.jsonl"
)

// harness is an account with soft delete, whose blobs are 40 days old, and one hub.
type harness struct {
	*testing.T
	dir      string
	blobs    *blobserver.Server
	payloads *container.Client
	hub      *taskhub.Server
	settings map[string]string
	seeded   []Seeded
}

func newHarness(t *testing.T, orphansPerSDK int) *harness {
	t.Parallel()
	h := &harness{T: t, dir: t.TempDir(), blobs: blobserver.Start(blobserver.Options{SoftDeleteDays: 7})}
	t.Cleanup(h.blobs.Close)
	// The clock must stay behind this machine's, since restore refuses a time in the future.
	h.blobs.Advance(-100 * day)
	var err error
	h.payloads, err = container.NewClientFromConnectionString(h.blobs.ConnectionString(), containerName,
		&container.ClientOptions{ClientOptions: storage.WithBlobVersion(azcore.ClientOptions{})})
	require.NoError(t, err)
	_, err = h.payloads.Create(t.Context(), nil)
	require.NoError(t, err)
	h.hub = h.startHub("orders")
	h.seeded, err = Seed(t.Context(), h.payloads, h.hub.Hub, orphansPerSDK, h.blobs.Now().Add(39*day))
	require.NoError(t, err)
	h.blobs.Advance(40 * day)
	h.settings = map[string]string{
		"DURABLE_TASK_SCHEDULER_CONNECTION_STRING": h.hub.ConnectionString(),
		"PAYLOAD_STORAGE_CONNECTION_STRING":        h.blobs.ConnectionString(),
		"AzureWebJobsStorage":                      h.blobs.ConnectionString(),
		"PAYLOAD_UNMARKED":                         "delete",
		// A program built with -race would wait a second before it exits.
		"GORACE": "atexit_sleep_ms=0",
	}
	return h
}

func (h *harness) startHub(name string) *taskhub.Server {
	hub, err := taskhub.Start(taskhub.Options{Name: name, PageCap: 10})
	require.NoError(h, err)
	h.Cleanup(hub.Close)
	return hub
}

func (h *harness) start(args ...string) *cli.Command {
	command, err := cli.Start(h.dir, h.settings, args...)
	require.NoError(h, err)
	h.Cleanup(command.Kill)
	return command
}

// run requires an exit code.
func (h *harness) run(code int, args ...string) (stdout, stderr string) {
	h.Helper()
	command := h.start(args...)
	got := command.Wait()
	require.Equal(h, code, got, "%v\n%s", args, command.Stderr.String())
	return command.Stdout.String(), command.Stderr.String()
}

func (h *harness) stderr(code int, args ...string) string {
	h.Helper()
	_, stderr := h.run(code, args...)
	return stderr
}

func planArgs(more ...string) []string {
	args := append([]string{"collect", "plan"}, more...)
	for flag, value := range map[string]string{"--out": planFile, "--longest-signal-delay": "0", "--scheduler-rate": "0"} {
		if !slices.Contains(more, flag) {
			args = append(args, flag, value)
		}
	}
	return args
}

func applyArgs(more ...string) []string {
	return append([]string{"collect", "apply", planFile, "--no-other-hubs", "--yes", "--scheduler-rate", "0"}, more...)
}

func decoded[T any](h *harness, code int, args []string) (result T) {
	h.Helper()
	stdout, _ := h.run(code, append(args, "--json")...)
	require.NoError(h, json.Unmarshal([]byte(stdout), &result), stdout)
	return result
}

// plan plans, and lets the wait pass.
func (h *harness) plan(more ...string) planResult {
	h.Helper()
	defer h.blobs.Advance(day + time.Second)
	return decoded[planResult](h, 0, planArgs(more...))
}

func (h *harness) apply(code int, more ...string) applyResult {
	h.Helper()
	return decoded[applyResult](h, code, applyArgs(more...))
}

func (h *harness) orphans() (names []string) {
	for _, blob := range h.seeded {
		if blob.Role == Orphan {
			names = append(names, blob.Name)
		}
	}
	return names
}

// gone is the seeded blobs that are not there.
func (h *harness) gone() (names []string) {
	for _, blob := range h.seeded {
		if _, exists := h.blobs.Get(containerName, blob.Name); !exists {
			names = append(names, blob.Name)
		}
	}
	return names
}

// onDelete stands before each delete of a payload, which goes through if it returns true.
func (h *harness) onDelete(hook func(w http.ResponseWriter, name string) bool) {
	h.blobs.SetHook(func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		if _, name := blobserver.Locate(r); r.Method != http.MethodDelete || hook(w, name) {
			service.ServeHTTP(w, r)
		}
	})
}
