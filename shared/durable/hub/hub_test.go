package hub

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/config"
	"sexton/shared/durable/payload"
)

func hubsOf(settings map[string]string) map[string]Config {
	all := map[string]string{
		"DURABLE_TASK_SCHEDULER_CONNECTION_STRING": "Endpoint=http://127.0.0.1:1;Authentication=None",
		"PAYLOAD_STORAGE_CONNECTION_STRING":        "UseDevelopmentStorage=true",
	}
	maps.Copy(all, settings)
	hubs := map[string]Config{}
	for _, hub := range Read(config.FromMap(all)).All {
		hubs[hub.Name] = hub
	}
	return hubs
}

func TestPlainSettingsAreDefaults(t *testing.T) {
	hubs := hubsOf(map[string]string{
		"PAYLOAD_CONTAINER_NAME": "shared", "PAYLOAD_UNMARKED": "retry", "PURGE_BATCH_SIZE": "10",
		"HUBS__prod__TASKHUB_NAME": "a", "hubs:PROD:purge_batch_size": "20", "HUBS__prod__PAYLOAD_STORAGE_ACCOUNT_URI": "https://prod.invalid",
		"HUBS__west_eu__TASKHUB_NAME": "b",
	})
	require.Len(t, hubs, 2, "the plain settings name no task hub")
	prod, west := hubs["prod"], hubs["west_eu"]
	require.NoError(t, config.Join(prod.Err(), west.Err()))
	assert.Equal(t, []int{20, 10}, []int{prod.Tuning.Value.Window, west.Tuning.Value.Window})
	assert.Equal(t, "prod.invalid", prod.Payloads.Value.Accounts[0].Endpoint.Host)
	assert.Equal(t, "shared", prod.Payloads.Value.Container)
	assert.Equal(t, payload.RetryUnmarked, west.Payloads.Value.Unmarked)
}

func TestNameAndStatementAreNeverInherited(t *testing.T) {
	for _, plain := range []map[string]string{
		{"TASKHUB_NAME": "orders"},
		{"DURABLE_TASK_SCHEDULER_CONNECTION_STRING": "Endpoint=http://127.0.0.1:1; taskhub = orders;Authentication=None"},
	} {
		maps.Copy(plain, map[string]string{"PAYLOAD_UNMARKED": " Delete", "HUBS__a__TASKHUB_NAME": "a", "HUBS__b__PURGE_MAX_RATE": "5"})
		hubs := hubsOf(plain)
		require.NoError(t, config.Join(hubs["orders"].Err(), hubs["a"].Err()))
		assert.Equal(t, payload.DeleteUnmarked, hubs["orders"].Payloads.Value.Unmarked)
		assert.Equal(t, payload.LeaveUnmarked, hubs["a"].Payloads.Value.Unmarked)
		assert.ErrorContains(t, hubs["b"].Err(), "HUBS__b__TASKHUB_NAME is not set")
	}
}

func TestWrongSettingsStopOnlyTheirHub(t *testing.T) {
	hubs := hubsOf(map[string]string{
		"HUBS__good__TASKHUB_NAME": "good",
		"HUBS__one__TASKHUB_NAME":  "same", "HUBS__two__TASKHUB_NAME": "SAME",
		"HUBS__typo__TASKHUB": "typo", "HUBS__a\nb__TASKHUB_NAME": "c",
		"HUBS__policy__TASKHUB_NAME": "policy", "HUBS__policy__PAYLOAD_UNMARKED": "remove",
	})
	assert.NoError(t, hubs["good"].Err())
	for name, want := range map[string]string{
		"one": "same task hub as HUBS__two__", "two": "same task hub as HUBS__one__", "typo": "HUBS__typo__TASKHUB_NAME is not set",
		`a\nb`: "needs a hub name", "policy": "HUBS__policy__PAYLOAD_UNMARKED must be",
	} {
		assert.ErrorContains(t, hubs[name].Err(), want)
	}
}

func TestAPlainConnectionStringThatCannotBeReadIsAFailingHub(t *testing.T) {
	for _, connection := range []string{"Endpoint=http://127.0.0.1:1;TaskHub=orders;oops", "@Microsoft.KeyVault(SecretUri=https://vault.invalid/s)"} {
		hubs := hubsOf(map[string]string{
			"DURABLE_TASK_SCHEDULER_CONNECTION_STRING":          connection,
			"HUBS__a__DURABLE_TASK_SCHEDULER_CONNECTION_STRING": "Endpoint=http://127.0.0.1:2;Authentication=None;TaskHub=a",
		})
		assert.NoError(t, hubs["a"].Err())
		assert.ErrorContains(t, hubs["(unnamed)"].Err(), "DURABLE_TASK_SCHEDULER_CONNECTION_STRING")
	}
}
