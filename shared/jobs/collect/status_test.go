package collect

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/state"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/testbed/blobserver"
)

func TestACollectionOfFormat1IsReadWhole(t *testing.T) {
	golden, err := os.ReadFile("testdata/collection-v1.json")
	require.NoError(t, err)
	host := blobserver.Start(blobserver.Options{})
	defer host.Close()
	host.Put(state.Container, "collect/a.json", blobserver.Blob{Content: golden})
	status := OpenStatus(config.FromMap(map[string]string{"AzureWebJobsStorage": host.ConnectionString()}))
	defer status.Close()

	collections, err := status.Collections(t.Context())
	require.NoError(t, err)
	require.Len(t, collections, 1)
	written, err := json.Marshal(storedCollection{Version: storedCollection{}.FormatVersion(), Collection: collections[0]})
	require.NoError(t, err)
	assert.JSONEq(t, string(golden), string(written))

	host.Put(state.Container, "collect/b.json", blobserver.Blob{Content: []byte(`{"version": 2}`)})
	_, err = status.Collections(t.Context())
	assert.True(t, fault.Is(err, state.NewerFormat), err)
}
