package runtest

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"sexton/shared/azure/storage"
	"sexton/shared/testbed/azurite"
	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/entra"
	"sexton/shared/testbed/ledger"
	"sexton/shared/testbed/rig"
)

const (
	schedulerResource = "https://durabletask.io"
	storageResource   = "https://storage.azure.com"
)

const identityRules = `sweeps:
  logs: {table: Logs, age_key: date, older_than: 90d}
erasures:
  events:
    - guard: {table: Organization, column: Id}
    - blobs: {container: files, prefix: "{tenant}/"}
`

func TestWorkloadIdentityWithAClientIDForEachService(t *testing.T) {
	issuer, err := entra.Start(t.TempDir(), time.Hour)
	require.NoError(t, err)
	t.Cleanup(issuer.Close)
	h := newFixture(t, rig.Options{Ledger: ledger.Options{TLS: issuer.TLS}, Blobs: blobserver.Options{TLS: issuer.TLS}}, 1)
	require.NoError(t, os.WriteFile(h.Settings["SEXTON_CONFIG"], []byte(identityRules), 0o600))
	authority, err := issuer.StartAuthority("pod", "scheduler", "payloads", "state", "tables")
	require.NoError(t, err)
	t.Cleanup(authority.Close)

	granted := func(token, resource, clientID string) bool {
		grant, _ := issuer.Grant(token)
		return grant.Resource == resource && grant.ClientID == clientID
	}
	only := func(clientID string) blobserver.Hook {
		return func(w http.ResponseWriter, r *http.Request, service http.Handler) {
			if !granted(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), storageResource, clientID) {
				blobserver.Refuse(w, http.StatusForbidden, "AuthorizationPermissionMismatch")
				return
			}
			service.ServeHTTP(w, r)
		}
	}
	h.Ledger.SetHook(func(_, bearer string) error {
		if !granted(bearer, schedulerResource, "scheduler") {
			return status.Error(codes.PermissionDenied, "")
		}
		return nil
	})
	h.Blobs.SetHook(only("payloads"))
	h.State.SetHook(only("state"))
	files := blobserver.Start(blobserver.Options{TLS: issuer.TLS})
	t.Cleanup(files.Close)
	files.Put("files", "tenant-0/report.pdf", blobserver.Blob{Content: []byte("data")})
	files.SetHook(only("pod"))
	tablesEndpoint, logs := startOldLogs(t, issuer)
	// Go sends all but loopback through a proxy, so no request can leave this machine.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("sexton asked for %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)

	h.Settings = map[string]string{
		"DURABLE_TASK_SCHEDULER_CONNECTION_STRING": "Endpoint=" + h.Ledger.Address + ";TaskHub=orders;Authentication=DefaultAzure;ClientID=scheduler",

		"PAYLOAD_STORAGE_ACCOUNT_URI": h.Endpoint, "PAYLOAD_STORAGE_CLIENT_ID": "payloads",
		"AzureWebJobsStorage__blobServiceUri": h.State.Endpoint, "AzureWebJobsStorage__clientId": "state",
		"TABLE_STORAGE_ACCOUNT_URI": tablesEndpoint, "TABLE_STORAGE_CLIENT_ID": "tables",
		"BLOB_STORAGE_ACCOUNT_URI": files.Endpoint, "ERASE_DATABASE_URL": h.app.DB.URL,
		"HTTP_PROXY": proxy.URL, "HTTPS_PROXY": proxy.URL,
	}
	maps.Copy(h.Settings, authority.Settings("pod"))
	r := h.run()
	r.ranAll()
	r.stop()

	assert.Empty(t, r.Stderr.String())
	h.Blobs.SetHook(nil)
	assert.NoError(t, h.Verify(h.Ctx))
	assert.Equal(t, "active", h.status().Purge.State)
	_, exists := files.Get("files", "tenant-0/report.pdf")
	assert.False(t, exists)
	page, err := logs.NewListEntitiesPager(nil).NextPage(h.Ctx)
	require.NoError(t, err)
	assert.Empty(t, page.Entities)
	resources := map[string]string{}
	for _, grant := range issuer.Grants() {
		resources[grant.ClientID] = grant.Resource
	}
	assert.Equal(t, map[string]string{
		"scheduler": schedulerResource, "payloads": storageResource, "state": storageResource, "tables": storageResource, "pod": storageResource,
	}, resources)
}

// startOldLogs uses Azurite, since the in-process table server takes no token.
func startOldLogs(t *testing.T, issuer *entra.Server) (endpoint string, logs *aztables.Client) {
	emulator := azurite.ForTLS(t, storage.Table, issuer.CertFile, issuer.KeyFile)
	service, err := aztables.NewServiceClientFromConnectionString(emulator.ConnectionString(),
		&aztables.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: issuer.Client()}})
	require.NoError(t, err)
	logs = service.NewClient("Logs")
	_, err = logs.CreateTable(t.Context(), nil)
	require.NoError(t, err)
	_, err = logs.AddEntity(t.Context(), []byte(`{"PartitionKey":"20200101","RowKey":"1"}`), nil)
	require.NoError(t, err)
	return emulator.Endpoint, logs
}
