// Package harness gives an end-to-end test the built binary: a folder and
// settings of its own, commands, instances of the handler, and ways to wait.
// All that it starts ends with the test. Under -short it skips the test.
package harness

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/checkout"
	"sexton/shared/testbed/process"
)

// Patience is the longest that one wait lasts. It only keeps a broken test from hanging.
const Patience = 3 * time.Minute

const pollEvery = 50 * time.Millisecond

// Test is a test with a place in which to run sexton. Its methods fail the test on any error.
type Test struct {
	*testing.T
	// Dir is the commands' working folder.
	Dir string
	// Settings is the whole environment of each process that starts from now on.
	Settings map[string]string
	// App is the staged app from which the handler's instances start.
	App string
	// Logs is what all instances have logged.
	Logs *process.Output
}

// New builds the binary if need be, and returns an empty folder and no settings.
func New(t *testing.T) *Test {
	t.Helper()
	h := &Test{T: t, App: checkout.StagedFor(t), Dir: t.TempDir(), Settings: map[string]string{}, Logs: &process.Output{}}
	t.Cleanup(func() {
		if logs := h.Logs.String(); t.Failed() && logs != "" {
			t.Log(logs[max(0, len(logs)-4000):])
		}
	})
	return h
}

// With returns the same test and folder with only these settings.
func (h *Test) With(settings map[string]string) *Test {
	other := *h
	other.Settings = settings
	return &other
}

// WriteFile writes a file into the folder, and returns its path.
func (h *Test) WriteFile(name, text string) string {
	h.Helper()
	path := filepath.Join(h.Dir, name)
	require.NoError(h, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// WriteConfig writes sexton.yaml. It also names the file in the settings, since an instance runs in another folder.
func (h *Test) WriteConfig(yaml string) {
	h.Helper()
	h.Settings["SEXTON_CONFIG"] = h.WriteFile("sexton.yaml", yaml)
}

// Gate returns a channel that is closed by open, or else at the end of the test.
func (h *Test) Gate() (opened <-chan struct{}, open func()) {
	ctx, cancel := context.WithCancel(h.Context())
	return ctx.Done(), cancel
}

// Await waits until the channel gives a value or is closed.
func (h *Test) Await(signal <-chan struct{}) {
	h.Helper()
	select {
	case <-signal:
	case <-time.After(Patience):
		require.FailNow(h, "the signal never came")
	}
}

// Eventually waits for what another process does without a signal.
func (h *Test) Eventually(condition func() bool) {
	h.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(pollEvery) {
		require.True(h, time.Now().Before(deadline), "the condition was never met")
	}
}

// Decode reads a text that must be one JSON value.
func Decode[T any](t testing.TB, text string) (decoded T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &decoded), text)
	return decoded
}
