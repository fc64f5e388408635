package collect

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/collect/scan"
	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/taskhub"
)

const (
	plain    = "DURABLE_TASK_SCHEDULER_CONNECTION_STRING"
	endpoint = "Endpoint=http://127.0.0.1:1;Authentication=None"
)

// read reads the hub billing, and more settings.
func read(more ...string) (*Config, error) {
	return Read(config.FromEnviron(append(more,
		"PAYLOAD_STORAGE_CONNECTION_STRING=UseDevelopmentStorage=true", "HUBS__billing__"+plain+"="+endpoint+";TaskHub=billing")))
}

func TestAPlainConnectionStringMustServeAHub(t *testing.T) {
	const heir = "HUBS__eu__TASKHUB_NAME=eu"
	for _, settings := range [][]string{
		{plain + "=" + endpoint},
		{plain + "=" + endpoint + ";TaskHubName=orders"},
		{plain + "=" + endpoint + ";TaskHubName=orders", heir},
		{plain + "=" + endpoint + ";TaskHub=", heir},
		{plain + "=" + endpoint + ";TaskHub=orders;oops"},
	} {
		_, err := read(settings...)
		assert.ErrorContains(t, err, plain, settings)
	}
	for other, settings := range map[string][]string{
		"eu":     {plain + "=" + endpoint, heir},
		"orders": {plain + "=" + endpoint, "TASKHUB_NAME=orders"},
	} {
		got, err := read(settings...)
		require.NoError(t, err)
		assert.ElementsMatch(t, []string{"billing", other}, got.HubNames())
	}
}

func TestAnUnknownSettingOfAHubIsRefused(t *testing.T) {
	for name, value := range map[string]string{
		"HUBS_eu_" + plain: endpoint, "HUB__eu__TASKHUB_NAME": "eu", "hubs.eu.name": "eu", "EU_" + plain: endpoint, plain + "_2": endpoint,
		"TASK_HUB": "eu", "TSAKHUB_NAME": "eu", "DTS_CONNECTION_STRING": endpoint, "PAYLOAD_CONTAINER": "eu",
		"HUBS__billing__PAYLOAD_CONTAINER": "eu", "SECOND": endpoint + ";TaskHub=eu", "THIRD": "Endpoint=https://a.durabletask.invalid",
	} {
		_, err := read(name + "=" + value)
		require.ErrorContains(t, err, name+" looks meant for a hub")
		assert.NotContains(t, err.Error(), "Endpoint")
	}
	_, err := read("GITHUB_TOKEN=1", "HUBSPOT_KEY=1", "HUB_HOST=1", "SWEEP_RUN_BUDGET=1", "PURGE_DRY_RUN=1", "PURGE_SCHEDULE=1",
		"Hubs:billing:PAYLOAD_UNMARKED=delete", "APPSETTING_TASKHUB_NAME=1", "TASKHUB_SERVICE_HOST=1")
	assert.NoError(t, err)
}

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
	inFirst, inSecond := "blob:v2:"+c.hubs[0].Payloads.Value.Accounts[0].Endpoint.String()+"/"+container+"/", "blob:v2:"+additional.Endpoint.String()+"/"+container+"/"
	other.PutEntities(taskhub.Entity{ID: "@a@1", Modified: first.Now(), State: inFirst + anchor})

	for name, test := range map[string]struct {
		input, customStatus string
		want                fault.Cause
	}{
		"a blob in the second account":          {inFirst + anchor, inSecond + live, ""},
		"a blob that the second account lacks":  {inFirst + anchor, inSecond + absent, scan.MissingBlob},
		"a lost blob with a copy in the second": {inFirst + anchor, inFirst + live, scan.MissingBlob},
		"the same, by a v1 token":               {inFirst + anchor, "blob:v1:" + container + ":" + live, scan.MissingBlob},
		"no reference but to the second":        {"", inSecond + live, scan.NoReference},
	} {
		hub.Put(taskhub.Instance{ID: "x", Status: taskhub.Pending, Created: first.Now(), Input: test.input, CustomStatus: test.customStatus})
		for _, picked := range c.hubs {
			job, err := c.Open(picked.ID(), DefaultSchedulerRate, nobody{})
			require.NoError(t, err)
			_, err = job.Plan(t.Context(), filepath.Join(t.TempDir(), "plan"), scan.Margin{Grace: scan.DefaultGrace}, scan.Statement{})
			job.Close()
			if test.want == "" {
				assert.NoError(t, err, "%s, --hub %s", name, picked.Name)
			} else {
				assert.True(t, fault.Is(err, test.want), "%s, --hub %s: %v", name, picked.Name, err)
			}
		}
	}
}

// nobody is an operator who does not listen.
type nobody struct{}

func (nobody) Say(string)     {}
func (nobody) Debug(...error) {}
