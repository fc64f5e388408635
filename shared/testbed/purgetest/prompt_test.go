//go:build unix

package purgetest

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/rig"
)

func TestLeftoversPurgeChangesNothingWithoutAYes(t *testing.T) {
	b := start(t, rig.Options{})
	seeded := b.Seed(rig.Mix{rig.Unmarked: 3})
	b.drain(0)
	var reads atomic.Int32
	b.Blobs.SetHook(onlyFor(method(http.MethodHead), func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		reads.Add(1)
		service.ServeHTTP(w, r)
	}))
	nothingToPurge := b.Answering("y\n", "leftovers", "purge")
	assert.Equal(t, 3, nothingToPurge.Code)
	assert.Contains(t, nothingToPurge.Stdout, "Deleted 0 blobs")
	assert.EqualValues(t, 3, reads.Load(), "no real run follows the preview")

	b.Blobs.Delete(rig.Container, seeded[0].Name)
	assert.Equal(t, 2, b.Answering("n\n", "leftovers", "purge").Code)
	assert.Len(t, b.leftovers(), 3)
}

func TestADamagedPageOrAWrongHubKeepsNoOtherLeftoverFromAPrompt(t *testing.T) {
	for name, breakOne := range map[string]func(fixture){
		"page": func(b fixture) { b.State.Put("sexton", "leftovers/0.json", blobserver.Blob{Content: []byte("{")}) },
		"hub": func(b fixture) {
			b.Settings["HUBS__wrong__TASKHUB_NAME"], b.Settings["HUBS__wrong__PAYLOAD_CONTAINER_NAME"] = "wrong", "not a name"
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := start(t, rig.Options{Settings: map[string]string{"TASKHUB_NAME": "", "HUBS__good__TASKHUB_NAME": "orders"}})
			b.Seed(rig.Mix{rig.Unmarked: 3})
			b.drain(0)
			b.Settings["HUBS__good__PAYLOAD_UNMARKED"] = "delete"
			breakOne(b)
			assert.Equal(t, 2, b.Answering("n\n", "leftovers", "purge").Code)
			require.NoError(t, b.Verify(b.Ctx))

			purged := b.Answering("y\n", "leftovers", "purge")
			assert.Equal(t, map[string]int{"page": 3, "hub": 1}[name], purged.Code)
			assert.Regexp(t, map[string]string{"page": `(?s)Delete 3 blobs.*leftovers/0.json`, "hub": `(?s)could not be checked.*Delete 3 blobs`}[name], purged.Stderr)
			b.UnmarkedDeleted = true
			require.NoError(t, b.Verify(b.Ctx))
		})
	}
}
