package purgetest

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/harness"
	"sexton/shared/testbed/rig"
)

func TestUnmarkedDeleteCoversOnlySDKNamesInTheOneContainer(t *testing.T) {
	issuer := startEntra(t, time.Hour)
	b := start(t, rig.Options{Blobs: blobserver.Options{TLS: issuer.TLS}})
	added := blobserver.Start(blobserver.Options{TLS: issuer.TLS})
	t.Cleanup(added.Close)
	maps.Copy(b.Settings, issuer.Settings())
	maps.Copy(b.Settings, map[string]string{
		"PAYLOAD_STORAGE_CONNECTION_STRING": "", "PAYLOAD_STORAGE_ACCOUNT_URI": b.Endpoint, "PAYLOAD_UNMARKED": "delete",
		"PAYLOAD_ALLOW_ALL_CONTAINERS": "true", "PAYLOAD_ADDITIONAL_ACCOUNT_URIS": added.Endpoint,
	})
	hex, otherHex, marker := strings.Repeat("a", 32), strings.Repeat("b", 32), map[string]string{"managed_by": "dts"}
	blobs := []struct {
		account         *blobserver.Server
		container, name string
		metadata        map[string]string
		stays           bool
	}{
		{b.Blobs, rig.Container, hex, nil, false},
		{b.Blobs, rig.Container, "order-1/" + hex, nil, false},
		{b.Blobs, rig.Container, "reports/2026.pdf", nil, true},
		{b.Blobs, rig.Container, hex + ".json", nil, true},
		{b.Blobs, rig.Container, hex + "a", nil, true},
		{b.Blobs, rig.Container, strings.ToUpper(hex), nil, true},
		{b.Blobs, rig.Container, otherHex, map[string]string{"hdi_isfolder": "true"}, true},
		{b.Blobs, "uploads", hex, nil, true},
		{added, rig.Container, hex, nil, true},
		// These show that both widening settings are in force.
		{b.Blobs, "uploads", otherHex, marker, false},
		{added, rig.Container, otherHex, marker, false},
	}
	for _, blob := range blobs {
		blob.account.Put(blob.container, blob.name, blobserver.Blob{Metadata: blob.metadata, Modified: time.Now().Add(-time.Hour)})
		b.Ledger.Add("blob:v2:" + blob.account.Endpoint + "/" + blob.container + "/" + blob.name)
	}
	assert.Equal(t, map[string]int{"deleted": 4, "unmarked": 7}, b.drain(0).Causes)
	assert.Equal(t, map[string]int{"unmarked": 7}, harness.Decode[tally](t, b.Sexton("leftovers", "purge", "--yes", "--json").Stdout).Causes)
	for _, blob := range blobs {
		_, exists := blob.account.Get(blob.container, blob.name)
		assert.Equal(t, blob.stays, exists, "%s/%s/%s", blob.account.Endpoint, blob.container, blob.name)
	}
}
