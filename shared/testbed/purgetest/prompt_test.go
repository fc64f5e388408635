//go:build unix

package purgetest

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/process"
	"sexton/shared/testbed/rig"
)

// answering runs a command on a terminal on which the answer has been typed.
func (b harness) answering(answer string, args ...string) output {
	b.t.Helper()
	keyboard, terminal, err := pty.Open()
	require.NoError(b.t, err)
	defer keyboard.Close()
	defer terminal.Close()
	_, err = keyboard.WriteString(answer + "\n")
	require.NoError(b.t, err)
	var stdout, stderr process.Output
	cmd := exec.Command(filepath.Join(b.app, "sexton"), args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = b.t.TempDir(), process.Environ(b.Settings), terminal, &stdout, &stderr
	child, err := process.Start(cmd)
	require.NoError(b.t, err)
	return output{child.Wait(), stdout.String(), stderr.String()}
}

func TestLeftoversPurgeChangesNothingWithoutAYes(t *testing.T) {
	b := start(t, rig.Options{})
	seeded := b.seed(rig.Mix{rig.Unmarked: 3})
	b.drain(0)
	var reads atomic.Int32
	b.Blobs.SetHook(onlyFor(method(http.MethodHead), func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		reads.Add(1)
		service.ServeHTTP(w, r)
	}))
	nothingToPurge := b.answering("y", "leftovers", "purge")
	assert.Equal(t, 3, nothingToPurge.code)
	assert.Contains(t, nothingToPurge.stdout, "Deleted 0 blobs")
	assert.EqualValues(t, 3, reads.Load(), "no real run follows the preview")

	b.Blobs.Delete(rig.Container, seeded[0].Name)
	assert.Equal(t, 2, b.answering("n", "leftovers", "purge").code)
	assert.Len(t, b.leftovers(), 3)
}

func TestADamagedPageOrAWrongHubKeepsNoOtherLeftoverFromAPrompt(t *testing.T) {
	for name, breakOne := range map[string]func(harness){
		"page": func(b harness) { b.State.Put("sexton", "leftovers/0.json", blobserver.Blob{Content: []byte("{")}) },
		"hub": func(b harness) {
			b.Settings["HUBS__wrong__TASKHUB_NAME"], b.Settings["HUBS__wrong__PAYLOAD_CONTAINER_NAME"] = "wrong", "not a name"
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := start(t, rig.Options{Settings: map[string]string{"TASKHUB_NAME": "", "HUBS__good__TASKHUB_NAME": "orders"}})
			b.seed(rig.Mix{rig.Unmarked: 3})
			b.drain(0)
			b.Settings["HUBS__good__PAYLOAD_UNMARKED"] = "delete"
			breakOne(b)
			assert.Equal(t, 2, b.answering("n", "leftovers", "purge").code)
			require.NoError(t, b.Verify(b.ctx))

			purged := b.answering("y", "leftovers", "purge")
			assert.Equal(t, map[string]int{"page": 3, "hub": 1}[name], purged.code)
			assert.Regexp(t, map[string]string{"page": `(?s)Delete 3 blobs.*leftovers/0.json`, "hub": `(?s)could not be checked.*Delete 3 blobs`}[name], purged.stderr)
			b.UnmarkedDeleted = true
			require.NoError(t, b.Verify(b.ctx))
		})
	}
}
