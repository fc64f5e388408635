package taskhub

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/checkout"
)

func TestMicrosoftsClientReadsTheStandIn(t *testing.T) {
	if testing.Short() {
		t.Skip("-short starts no Node")
	}
	root, err := checkout.Root()
	require.NoError(t, err)
	modules := filepath.Join(root, ".tools/durabletask/node_modules")
	require.DirExists(t, modules, "run `make durabletask`, or test with `make test`")
	hub, err := Start(Options{PageCap: 2})
	require.NoError(t, err)
	defer hub.Close()

	day := func(n int) time.Time { return time.Date(2026, 1, n, 0, 0, 0, 5e6, time.UTC) }
	hub.Put(
		Instance{ID: "a", Status: Failed, Created: day(1), Input: "in", Output: "out", CustomStatus: "custom", StackTrace: "stack", Future: "new", History: []Event{
			ExecutionStarted(day(1), "in"), TaskScheduled(day(2), "work"), FutureEvent(day(2), "new"), TaskCompleted(day(3), "done"), EventRaised(day(4), "data"),
		}},
		Instance{ID: "b1", Created: day(2), History: slices.Repeat([]Event{EventRaised(day(2), "data")}, 3*eventsPerChunk)},
		Instance{ID: "b2", Created: day(3)})
	hub.PutEntities(
		Entity{ID: "@cart@1", Modified: day(1), State: `"one"`, LockedBy: "a"},
		Entity{ID: "@cart@2", Modified: day(2), State: `"two"`},
		Entity{ID: "@cart@3", Modified: day(3), Backlog: 4})

	node := exec.CommandContext(t.Context(), "node", "client.js", hub.Address, day(1).Format(time.RFC3339Nano), day(3).Format(time.RFC3339Nano))
	var stderr strings.Builder
	node.Env, node.Stderr = []string{"PATH=" + os.Getenv("PATH"), "NODE_PATH=" + modules}, &stderr
	seen, err := node.Output()
	require.NoError(t, err, stderr.String())
	want, err := os.ReadFile("testdata/seen.json")
	require.NoError(t, err)
	assert.JSONEq(t, string(want), string(seen))
}

// This is why the collector splits windows.
func TestFollowingTokensSkipsALiveInstance(t *testing.T) {
	hub := New(Options{PageCap: 2})
	at := time.Now()
	hub.Put(Instance{ID: "a", Created: at}, Instance{ID: "b", Created: at}, Instance{ID: "live", Created: at})
	first, err := hub.queryInstances(nil)
	require.NoError(t, err)
	hub.Put(Instance{ID: "a", Created: at, Expired: true})
	second, err := hub.queryInstances(message{}.optional(6, first.getOptional(2)))
	require.NoError(t, err)
	assert.Empty(t, second.getOptional(2))
	assert.NotContains(t, string(first)+string(second), "live")
}
