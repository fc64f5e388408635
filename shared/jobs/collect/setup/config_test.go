package setup

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/config"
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
