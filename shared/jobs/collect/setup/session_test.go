package setup

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/collect"
	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/taskhub"
)

func TestALiveTokenIsLookedUpInTheAccountThatItNames(t *testing.T) {
	const container = "durabletask-payloads"
	anchor, live, absent := strings.Repeat("a", 32), strings.Repeat("b", 32), strings.Repeat("c", 32)
	first, second := blobserver.Start(blobserver.Options{}), blobserver.Start(blobserver.Options{})
	defer first.Close()
	defer second.Close()
	first.Put(container, anchor, blobserver.Blob{})
	second.Put(container, live, blobserver.Blob{})
	hub, err := taskhub.Start(taskhub.Options{Name: "orders"})
	require.NoError(t, err)
	defer hub.Close()
	other, err := taskhub.Start(taskhub.Options{Name: "billing"})
	require.NoError(t, err)
	defer other.Close()
	read := func(blobs *blobserver.Server) *Config {
		c, err := Read(config.FromEnviron([]string{
			"PAYLOAD_STORAGE_CONNECTION_STRING=" + blobs.ConnectionString(),
			"DURABLE_TASK_SCHEDULER_CONNECTION_STRING=" + hub.ConnectionString(),
			"HUBS__billing__DURABLE_TASK_SCHEDULER_CONNECTION_STRING=" + other.ConnectionString(),
		}))
		require.NoError(t, err)
		return c
	}
	// The setting for more accounts needs HTTPS and Entra, so the second one is added by hand.
	c, additional := read(first), read(second).hubs[0].Payloads.Value.Accounts[0]
	require.Equal(t, []string{"orders", "billing"}, c.HubNames())
	c.hubs[0].Payloads.Value.Accounts = append(c.hubs[0].Payloads.Value.Accounts, additional)
	inFirst, inSecond := "blob:v2:"+accountOf(c.hubs[0].Payloads.Value)+"/"+container+"/", "blob:v2:"+additional.Endpoint.String()+"/"+container+"/"
	other.PutEntities(taskhub.Entity{ID: "@a@1", Modified: first.Now(), State: inFirst + anchor})

	for name, test := range map[string]struct {
		input, customStatus string
		want                fault.Cause
	}{
		"a blob in the second account":          {inFirst + anchor, inSecond + live, ""},
		"a blob that the second account lacks":  {inFirst + anchor, inSecond + absent, collect.MissingBlob},
		"a lost blob with a copy in the second": {inFirst + anchor, inFirst + live, collect.MissingBlob},
		"the same, by a v1 token":               {inFirst + anchor, "blob:v1:" + container + ":" + live, collect.MissingBlob},
		"no reference but to the second":        {"", inSecond + live, collect.NoReference},
	} {
		hub.Put(taskhub.Instance{ID: "x", Status: collect.Pending, Created: first.Now(), Input: test.input, CustomStatus: test.customStatus})
		for _, picked := range c.hubs {
			session, err := c.Open(picked.ID())
			require.NoError(t, err)
			_, err = session.Plan(t.Context(), filepath.Join(t.TempDir(), "plan"), collect.Margin{Grace: collect.DefaultGrace}, collect.Statement{})
			session.Close()
			if test.want == "" {
				assert.NoError(t, err, "%s, --hub %s", name, picked.Name)
			} else {
				assert.True(t, fault.Is(err, test.want), "%s, --hub %s: %v", name, picked.Name, err)
			}
		}
	}
}
