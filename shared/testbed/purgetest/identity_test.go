package purgetest

import (
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/broker"
	"sexton/shared/testbed/entra"
	"sexton/shared/testbed/ledger"
	"sexton/shared/testbed/rig"
)

func startEntra(t *testing.T, lifetime time.Duration) *entra.Server {
	t.Helper()
	server, err := entra.Start(t.TempDir(), lifetime)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server
}

// gate admits only live tokens for one resource and identity.
type gate struct {
	entra              *entra.Server
	resource, clientID string

	mu         sync.Mutex
	admitted   map[string]bool
	lastExpiry time.Time
	wrong      []entra.Grant
}

func (g *gate) admits(token string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	grant, _ := g.entra.Grant(token)
	if grant.Resource != g.resource || grant.ClientID != g.clientID {
		g.wrong = append(g.wrong, grant)
		return false
	}
	if time.Now().After(grant.Expires) {
		return false
	}
	g.admitted[token] = true
	if grant.Expires.After(g.lastExpiry) {
		g.lastExpiry = grant.Expires
	}
	return true
}

func (g *gate) storage(w http.ResponseWriter, r *http.Request, service http.Handler) {
	if !g.admits(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) {
		blobserver.Refuse(w, http.StatusForbidden, "AuthenticationFailed")
		return
	}
	service.ServeHTTP(w, r)
}

func TestEntraIdentityOverTLS(t *testing.T) {
	for name, c := range map[string]struct {
		// The client ids for scheduler, payloads, Service Bus and host storage.
		ids      [4]string
		settings map[string]string
		login    string
	}{
		"system-assigned":   {login: "ManagedIdentity"},
		"one user-assigned": {[4]string{"u", "u", "u", "u"}, map[string]string{"AZURE_CLIENT_ID": "u"}, "DefaultAzure"},
		"one for every service": {[4]string{"a", "b", "c", "d"}, map[string]string{
			"PAYLOAD_STORAGE_CLIENT_ID": "b", "SERVICEBUS__clientId": "c", "AzureWebJobsStorage__clientId": "d",
		}, "ManagedIdentity;ClientID=a"},
	} {
		t.Run(name, func(t *testing.T) {
			issuer := startEntra(t, 5*time.Second)
			var gates [4]*gate
			for i, resource := range []string{"durabletask.io", "storage.azure.com", "servicebus.azure.net", "storage.azure.com"} {
				gates[i] = &gate{entra: issuer, resource: "https://" + resource, clientID: c.ids[i], admitted: map[string]bool{}}
			}
			b := start(t, rig.Options{
				Ledger: ledger.Options{TLS: issuer.TLS, Backoff: time.Second},
				Broker: broker.Options{TLS: issuer.TLS, Authorize: gates[2].admits},
				Blobs:  blobserver.Options{TLS: issuer.TLS},
			})
			b.Ledger.SetHook(func(_, bearer string) error {
				if !gates[0].admits(bearer) {
					return status.Error(codes.Unauthenticated, "")
				}
				return nil
			})
			b.Blobs.SetHook(gates[1].storage)
			b.State.SetHook(gates[3].storage)
			b.Settings = map[string]string{
				"DURABLE_TASK_SCHEDULER_CONNECTION_STRING": "Endpoint=" + b.Ledger.Address + ";TaskHub=orders;Authentication=" + c.login,
				"PAYLOAD_STORAGE_ACCOUNT_URI":              b.Endpoint,
				"SERVICEBUS__fullyQualifiedNamespace":      b.Broker.Address,
				"AzureWebJobsStorage__blobServiceUri":      b.State.Endpoint,
				"PURGE_DELETES_QUEUE":                      rig.DeletesQueue, "PURGE_RESULTS_QUEUE": rig.ResultsQueue,
				"PURGE_SCHEDULE": "* * * * * *", "PURGE_ERROR_BACKOFF": "1s",
			}
			maps.Copy(b.Settings, c.settings)
			maps.Copy(b.Settings, issuer.Settings())
			b.StartHost(nil)

			purge := func() {
				b.Seed(rig.Mix{rig.Owned: 20, rig.Foreign: 2})
				b.await(func(stats ledger.Stats) bool { return stats.Pending == 0 })
			}
			purge()
			// The same processes purge again once their tokens have expired. The
			// SDK renews a live link's token after minutes, so the links are cut.
			b.Eventually(func() bool {
				gates[1].mu.Lock()
				defer gates[1].mu.Unlock()
				return time.Since(gates[1].lastExpiry) > time.Second
			})
			b.Broker.Restart()
			purge()

			b.Blobs.SetHook(nil)
			require.NoError(t, b.Verify(b.Ctx))
			require.NoError(t, b.Host.Close())
			for _, g := range gates {
				g.mu.Lock()
				assert.Empty(t, g.wrong, g.resource)
				assert.Greater(t, len(g.admitted), 1, g.resource)
				g.mu.Unlock()
			}
		})
	}
}
