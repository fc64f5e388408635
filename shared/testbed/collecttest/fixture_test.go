package collecttest

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/storage"
	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/harness"
	"sexton/shared/testbed/taskhub"
)

const (
	day           = 24 * time.Hour
	containerName = "durabletask-payloads"
	planFile      = "plan.jsonl"
)

// fixture is an account with soft delete, whose blobs are 40 days old, and one hub.
type fixture struct {
	*harness.Test
	blobs    *blobserver.Server
	payloads *container.Client
	hub      *taskhub.Server
	seeded   []Seeded
}

func newFixture(t *testing.T, orphansPerSDK int) *fixture {
	t.Parallel()
	h := &fixture{Test: harness.New(t), blobs: blobserver.Start(blobserver.Options{SoftDeleteDays: 7})}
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
	h.Settings = map[string]string{
		"DURABLE_TASK_SCHEDULER_CONNECTION_STRING": h.hub.ConnectionString(),
		"PAYLOAD_STORAGE_CONNECTION_STRING":        h.blobs.ConnectionString(),
		"AzureWebJobsStorage":                      h.blobs.ConnectionString(),
		"PAYLOAD_UNMARKED":                         "delete",
	}
	return h
}

func (h *fixture) startHub(name string) *taskhub.Server {
	hub, err := taskhub.Start(taskhub.Options{Name: name, PageCap: 10})
	require.NoError(h, err)
	h.Cleanup(hub.Close)
	return hub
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

// plan plans, and lets the wait pass.
func (h *fixture) plan(more ...string) planResult {
	h.Helper()
	defer h.blobs.Advance(day + time.Second)
	return harness.JSON[planResult](h.Test, 0, planArgs(more...)...)
}

func (h *fixture) apply(code int, more ...string) applyResult {
	h.Helper()
	return harness.JSON[applyResult](h.Test, code, applyArgs(more...)...)
}

func (h *fixture) orphans() (names []string) {
	for _, blob := range h.seeded {
		if blob.Role == Orphan {
			names = append(names, blob.Name)
		}
	}
	return names
}

// gone is the seeded blobs that are not there.
func (h *fixture) gone() (names []string) {
	for _, blob := range h.seeded {
		if _, exists := h.blobs.Get(containerName, blob.Name); !exists {
			names = append(names, blob.Name)
		}
	}
	return names
}

// onDelete stands before each delete of a payload, which goes through if it returns true.
func (h *fixture) onDelete(hook func(w http.ResponseWriter, name string) bool) {
	h.blobs.SetHook(func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		if _, name := blobserver.Locate(r); r.Method != http.MethodDelete || hook(w, name) {
			service.ServeHTTP(w, r)
		}
	})
}
