package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var knownNames = strings.Fields(`PAYLOAD_EXTRA_MARKERS PURGE_MAX_RATE PURGE_BATCH_SIZE PURGE_RUN_BUDGET SWEEP_RUN_BUDGET SEXTON_CONFIG
	TASKHUB_NAME AzureWebJobsStorage SERVICEBUS AZURE_CLIENT_ID TABLE_STORAGE_ACCOUNT_URI TABLE_STORAGE_*_ACCOUNT_URI HUBS__*__TASKHUB_NAME
	AzureWebJobs_fetcher_Disabled AzureWebJobs.fetcher.Disabled`)

func TestUnknownNamesTheNearestSetting(t *testing.T) {
	for typed, want := range map[string]string{
		"PAYLOAD_EXTRA_MARKER":            "did you mean PAYLOAD_EXTRA_MARKERS?",
		"purge_maxrate":                   "did you mean PURGE_MAX_RATE?",
		"PRUGE_MAX_RATE":                  "did you mean PURGE_MAX_RATE?",
		"PURGE-MAX-RATE":                  "did you mean PURGE_MAX_RATE?",
		"AzureWebJobStorage":              "did you mean AzureWebJobsStorage?",
		"SERVICE_BUS":                     "did you mean SERVICEBUS?",
		"TASK_HUB_NAME":                   "did you mean TASKHUB_NAME?",
		"AzureWebJobsStorage:credentail":  "did you mean AzureWebJobsStorage__credential?",
		"AzureWebJobsStorage_accountName": "did you mean AzureWebJobsStorage__accountName?",
		"AzureWebJobs.fetchr.Disabled":    "did you mean AzureWebJobs.fetcher.Disabled?",
		"TABLE_STORAGE_ACOUNT_URI":        "did you mean TABLE_STORAGE_ACCOUNT_URI?",
		"TABLE_STORAGE_EU_1_ACCOUNT_URL":  "did you mean TABLE_STORAGE_EU_1_ACCOUNT_URI?",
		"HUB__EU__TASKHUB_NAME":           "did you mean HUBS__EU__TASKHUB_NAME?",
		"AzureWebJobs_purge_Disabled":     "the nearest real name is AzureWebJobs_fetcher_Disabled",
		"PURGE_DRY_RUN":                   "the nearest real name is PURGE_",
		"SWEEP_MAX_RATE":                  "the nearest real name is SWEEP_RUN_BUDGET",
		"SEXTON_PORT":                     "the nearest real name is SEXTON_CONFIG",
	} {
		problems := FromMap(nil).Over(FromEnviron([]string{typed + "=s3cret"})).Unknown(knownNames)
		if assert.Len(t, problems, 1, typed) {
			assert.Equal(t, typed, problems[0].Setting)
			assert.Contains(t, problems[0].Text, want, typed)
			assert.NotContains(t, problems[0].Text, "s3cret")
		}
	}
}

func TestUnknownIsSilentOnRealEnvironments(t *testing.T) {
	environ := []string{"SEXTON_PORT=tcp://10.0.0.1:80", "PURGE_UNSET="}
	for name := range strings.FieldsSeq(`PATH HOME SERVICES SERVICE_URL SERVICE_DNS TASK_NAME MERGE_BATCH_SIZE TEKTON_CONFIG purge_max_rate PURGE_SCHEDULE
		AzureWebJobsStorage__credential AzureWebJobsStorage:clientId AzureWebJobsStorage__queueServiceUri AzureWebJobsStorage__tableServiceUri
		SERVICEBUS__credential SERVICEBUS__clientId SERVICEBUS__fullyQualifiedNamespace SERVICEBUSCONNSTR_main AzureWebJobsServiceBus
		AzureWebJobsScriptRoot AzureWebJobsSecretStorageType AzureWebJobsDashboard AzureWebJobsFeatureFlags AzureWebJobsDisableHomepage
		WEBSITE_SITE_NAME APPSETTING_PURGE_MAX_RATE APPSETTING_PURGE_DRY_RUN FUNCTIONS_WORKER_RUNTIME APPLICATIONINSIGHTS_CONNECTION_STRING
		AZURE_TENANT_ID AZURE_CLIENT_SECRET ARM_CLIENT_ID SEXTON_SERVICE_HOST SEXTON_SERVICE_PORT SEXTON_SERVICE_PORT_HTTP SEXTON_PORT_8080_TCP
		SEXTON_PORT_8080_TCP_ADDR SERVICEBUS_EMULATOR_SERVICE_HOST SEXTON_TEST_NO_SKIP SEXTON_ACTIVE_HELP
		TABLE_STORAGE_EU_WEST_ACCOUNT_URI Hubs:eu-1:TASKHUB_NAME`) {
		environ = append(environ, name+"=1")
	}
	assert.Empty(t, FromEnviron(environ).Unknown(knownNames))
}

func TestUnknownIsSafeToPrint(t *testing.T) {
	problems := FromMap(map[string]string{"SERVICEBUS=Key=s3cret": "1", "SWEEP_\x1b[2J": "1"}).Unknown(knownNames)
	require.Len(t, problems, 2)
	assert.Equal(t, "SERVICEBUS=…", problems[0].Setting)
	assert.Equal(t, `SWEEP_\x1b[2J`, problems[1].Setting)
	assert.Len(t, FromEnviron(strings.Fields(numbered("PURGE_%d=%d ", 5000))).Unknown(knownNames), maxProblems+1)
}

func TestANearMissBelongsToTheJobThatReadsTheName(t *testing.T) {
	known := append(slices.Clone(knownNames), "REGION_NAME")
	jobs := map[string][]string{
		"purge": strings.Fields("PAYLOAD_EXTRA_MARKERS PURGE_MAX_RATE TASKHUB_NAME SERVICEBUS REGION_NAME HUBS__*__TASKHUB_NAME AzureWebJobsStorage AzureWebJobs_fetcher_Disabled"),
		"sweep": strings.Fields("SWEEP_RUN_BUDGET SEXTON_CONFIG TABLE_STORAGE_*_ACCOUNT_URI AzureWebJobsStorage"),
	}
	stopped := func(environ ...string) (names []string) {
		for name, read := range jobs {
			if len(FromEnviron(environ).NearMisses(known, read)) > 0 {
				names = append(names, name)
			}
		}
		return names
	}
	for want, names := range map[string]string{
		"purge": `PURGE_MAXRATE PRUGE_MAX_RATE PURGE_DRY_RUN PURGE_ENABLED PAYLOAD_CONTAINER TaskHubName HUB__eu__TASKHUB_NAME HUBS__eu_PURGE_MAX_RATE
			AzureWebJobs_fetchr_Disabled AzureWebJobs.purge.Disabled`,
		"sweep":       "SEXTON_CONFG SWEEP_MAX_DELETES TABLE_STORAGE_EU_ACCOUNT_URL",
		"purge sweep": "AzureWebJobStorage SEXTON_DRY_RUN",
		"": `TABLE_NAME SERVICEBUS_TOPIC PAYLOAD_SECRET PAYLOAD_SIZE_BYTES PURGE_CSS SWEEP_ID SEXTON_VERSION BLOB_STORAGE_CONTAINER REGIONNAME MERGE_BATCH_SIZE
			AzureWebJobs.SendMail.Disabled APPSETTING_PURGE_DRY_RUN SEXTON_SERVICE_HOST HUBS__eu__PURGE_MAXRATE`,
	} {
		for name := range strings.FieldsSeq(names) {
			assert.ElementsMatch(t, strings.Fields(want), stopped(name+"=1"), name)
		}
	}
	assert.Empty(t, stopped("TaskHubName=orders", "TASKHUB_NAME=orders"))
	assert.Equal(t, []string{"purge"}, stopped("TaskHubName=billing", "TASKHUB_NAME=orders"))
}

func TestAnUnknownNameFailsOnlyItsGroup(t *testing.T) {
	settings := FromEnviron([]string{"HUBS__a__PURGE_MAXRATE=1", "hubs:b:purge_max_rate=1", "OTHER=1"})
	read := func(prefix string) error {
		return settings.Group(prefix, knownNames).Over(settings.Group("", knownNames)).Reader().Err()
	}
	assert.ErrorContains(t, read("HUBS__a__"), "PURGE_MAXRATE is not a setting that Sexton knows; the nearest real name is HUBS__a__PURGE_MAX_RATE")
	assert.NoError(t, read("HUBS__b__"))
}
