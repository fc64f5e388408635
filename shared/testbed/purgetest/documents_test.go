package purgetest

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/state"
	"sexton/shared/azure/storage"
	"sexton/shared/durable/restore"
	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/ledger"
	"sexton/shared/testbed/rig"
)

func startWithoutHostStorage(t *testing.T) harness {
	return start(t, rig.Options{Blobs: blobserver.Options{SoftDeleteDays: 7}, Settings: map[string]string{"AzureWebJobsStorage": ""}})
}

func inSextonsContainer(r *http.Request) bool {
	container, _ := blobserver.Locate(r)
	return container == state.Container
}

func TestWithoutHostStorageTheDocumentsGoToThePayloadAccount(t *testing.T) {
	b := startWithoutHostStorage(t)
	b.seed(rig.Mix{rig.Owned: 3, rig.Unmarked: 2})
	notice := "Made the container " + strings.TrimPrefix(b.Endpoint, "http://") + "/sexton"
	assert.NotContains(t, b.sexton("drain", "--dry-run").stderr, notice)
	assert.Contains(t, b.sexton("drain").stderr, notice)
	assert.NotContains(t, b.sexton("drain").stderr, notice)
	assert.Len(t, b.leftovers(), 2)
	assert.Equal(t, 3, b.status().Totals.Causes["deleted"])

	// They are still found once the app has an account of its own.
	b.Settings["AzureWebJobsStorage"] = b.State.ConnectionString()
	assert.Len(t, b.leftovers(), 2)
	b.restores(0, verdicts{restore.Restored: 3}, "--yes")
}

func TestEachHubKeepsItsDocumentsInItsOwnAccount(t *testing.T) {
	b := startWithoutHostStorage(t)
	other, err := b.AddHub(b.ctx, "other", ledger.Options{})
	require.NoError(t, err)
	b.seed(rig.Mix{rig.Owned: 1})
	_, err = other.Seed(b.ctx, rig.Mix{rig.Owned: 2, rig.Unmarked: 1})
	require.NoError(t, err)
	assert.Equal(t, 2, strings.Count(b.sexton("drain").stderr, "Made the container"))
	assert.Equal(t, 3, b.status().Totals.Causes["deleted"])
	assert.Len(t, b.leftovers("--hub", "other"), 1)
	b.restores(0, verdicts{restore.Restored: 3}, "--yes")
}

func TestAnAccountThatIsDownCostsOnlyItsOwnHub(t *testing.T) {
	b := startWithoutHostStorage(t)
	other, err := b.AddHub(b.ctx, "other", ledger.Options{})
	require.NoError(t, err)
	b.seed(rig.Mix{rig.Owned: 1})
	_, err = other.Seed(b.ctx, rig.Mix{rig.Owned: 2, rig.Unmarked: 1})
	require.NoError(t, err)
	b.drain(0)
	b.Blobs.SetHook(denyAll)

	assert.Equal(t, 2, b.status().Totals.Causes["deleted"])
	b.restores(3, verdicts{restore.Restored: 2}, "--yes")
	for _, command := range [][]string{{"deleted"}, {"leftovers"}, {"leftovers", "dismiss", "--cause", "unmarked", "--yes"}} {
		out := b.sexton(command...)
		assert.Equal(t, 3, out.code, command)
		assert.NotEmpty(t, out.stdout, command)
		assert.Contains(t, out.stderr, strings.TrimPrefix(b.Endpoint, "http://")+"/sexton (denied)", command)
	}
}

func TestOnlyARoleExcusesThePayloadAccountsPartOfTheRecord(t *testing.T) {
	b := startWithoutHostStorage(t)
	b.purged(1)
	b.Settings["AzureWebJobsStorage"] = b.State.ConnectionString()
	b.purged(1)
	b.Blobs.SetHook(onlyFor(inSextonsContainer, blobserver.Refusing(http.StatusInternalServerError, "InternalError")))
	b.restores(3, verdicts{restore.Restored: 1}, "--dry-run")
	b.Blobs.SetHook(onlyFor(inSextonsContainer, denyAll))
	b.restores(0, verdicts{restore.Restored: 1}, "--dry-run")
}

func TestNothingIsDeletedWhereNoRecordCanBeWritten(t *testing.T) {
	b := startWithoutHostStorage(t)
	owned := b.seed(rig.Mix{rig.Owned: 1})[0]
	b.seed(rig.Mix{rig.Unmarked: 2})
	b.Blobs.SetHook(onlyFor(inSextonsContainer, denyAll))
	refused := b.sexton("drain")
	assert.Equal(t, 2, refused.code)
	for _, named := range []string{"PAYLOAD_STORAGE_CONNECTION_STRING", "Storage Blob Data Contributor", "AzureWebJobsStorage"} {
		assert.Contains(t, refused.stderr, named)
	}
	assert.Equal(t, "failed", b.checks(1)["purge.host_storage"].Verdict)
	run, err := cli.Start(t.TempDir(), b.Settings, "run")
	require.NoError(t, err)
	defer run.Kill()
	b.eventually(func() bool {
		return strings.Contains(run.Stdout.String()+run.Stderr.String(), "Storage Blob Data Contributor")
	})
	run.Kill()
	require.True(t, b.exists(owned.Name))
	require.Zero(t, b.Ledger.Stats().Reports)

	b.Settings["PURGE_RECORD_DELETES"] = "false"
	assert.Equal(t, map[string]int{"deleted": 1, "unrecorded": 2}, b.drain(3).Causes)
	assert.Equal(t, 2, b.Ledger.Stats().Pending, "the tombstones of the unmarked blobs stay")
}

func TestSextonsContainerIsNeverInScope(t *testing.T) {
	b := startWithoutHostStorage(t)
	b.Settings["PAYLOAD_ALLOW_ALL_CONTAINERS"] = "true"
	b.Blobs.Put(state.Container, "marked", blobserver.Blob{Metadata: map[string]string{"managed_by": "dts"}})
	b.Ledger.Add("blob:v2:" + b.Endpoint + "/sexton/marked")
	assert.Equal(t, map[string]int{"out_of_scope": 1}, b.drain(3).Causes)
	b.Settings["PAYLOAD_CONTAINER_NAME"] = "Sexton"
	assert.Equal(t, 2, b.sexton("drain").code)
	_, exists := b.Blobs.Get(state.Container, "marked")
	assert.True(t, exists)
}

func TestEveryRuntimeExpiresTheRecord(t *testing.T) {
	for _, runtime := range []string{"drain", "fetcher"} {
		t.Run(runtime, func(t *testing.T) {
			b := start(t, rig.Options{})
			b.purged(1)
			b.State.Advance(89 * 24 * time.Hour)
			b.drain(0)
			require.NotEmpty(t, b.sexton("deleted").stdout)
			b.State.Advance(2 * 24 * time.Hour)
			if runtime == "drain" {
				b.drain(0)
			} else {
				require.NoError(t, b.instance().InvokeTimer(b.ctx, runtime))
			}
			assert.Empty(t, b.sexton("deleted").stdout)
		})
	}
}

func TestNoRecordGoesIntoAPublicContainer(t *testing.T) {
	b := start(t, rig.Options{Azurite: true, Settings: map[string]string{"AzureWebJobsStorage": ""}})
	b.seed(rig.Mix{rig.Owned: 1})
	options := &container.ClientOptions{ClientOptions: storage.WithBlobVersion(azcore.ClientOptions{})}
	documents, err := container.NewClientFromConnectionString(b.Settings["PAYLOAD_STORAGE_CONNECTION_STRING"], state.Container, options)
	require.NoError(t, err)
	_, err = documents.Create(b.ctx, &container.CreateOptions{Access: new(container.PublicAccessTypeContainer)})
	require.NoError(t, err)
	refused := b.sexton("drain")
	assert.Equal(t, 2, refused.code)
	assert.Contains(t, refused.stderr, "anonymous reads")
	assert.Zero(t, b.Ledger.Stats().Reports)
}
