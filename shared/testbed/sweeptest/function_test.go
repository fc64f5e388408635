package sweeptest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/storage"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/harness"
)

type (
	status struct {
		Rules  []ruleStatus
		Manual []outcome
	}
	ruleStatus struct {
		Name, State string
		Pass        struct{ Runs, Deleted int }
		LastRun     struct{ Ending string } `json:"last_run"`
	}
	summary struct {
		Msg, State, Error string
		Deleted, Failed   int
		RulesDue          int `json:"rules_due"`
	}
)

func (s *site) status() status {
	return harness.JSON[struct{ Sweep status }](s.Test, 0, "status").Sweep
}

// summaries ends the process.
func summaries(instance *harness.Instance) (all []summary) {
	for line := range cli.Lines[summary](instance.FinalLogs()) {
		if line.Msg == "summary" {
			line.Msg = ""
			all = append(all, line)
		}
	}
	return all
}

func TestAsShippedTheSweeperDoesNothing(t *testing.T) {
	s := newSite(t)
	s.fill("p", 3, old)
	app := s.StartInstance()
	require.NoError(t, app.Tick("sweeper"))
	assert.Equal(t, []summary{{State: "off"}}, summaries(app))
	assert.Zero(t, s.Stats().Requests)

	binding, err := os.ReadFile(filepath.Join(s.App, "sweeper", "function.json"))
	require.NoError(t, err)
	assert.Contains(t, string(binding), `"name": "timer"`)
	assert.NotContains(t, string(binding), "%", "a %SETTING% that is not set breaks the function")
}

func TestWrongSettingsFailTheFunctionWithTheirCause(t *testing.T) {
	s := newSite(t)
	s.WriteConfig("sweeps:\n  logs: {table: Logs, older_than: 0d}\n")
	assert.ErrorContains(t, s.StartInstance().Tick("sweeper"), "sweeps.logs.older_than must be at least 1s")
	s.WriteConfig("sweeps:\n  logs: {table: Logs, older_than: 90d}\n")
	assert.ErrorContains(t, s.StartInstance().Tick("sweeper"), "AzureWebJobsStorage is not set")
	assert.Zero(t, s.Stats().Requests)
}

func TestAPassSurvivesARestartAndAKill(t *testing.T) {
	s := newSite(t).withState()
	s.fill("a-secret", 40, old)
	kept := s.fill("b-secret", 200, young)
	s.fill("c-secret", 60, old)
	s.WriteConfig("sweeps:\n  logs: {table: Logs, older_than: 90d, max_deletes: 70}\n")

	first := s.StartInstance()
	require.NoError(t, first.Tick("sweeper"))
	assert.Equal(t, []summary{{Deleted: 70, RulesDue: 1}}, summaries(first))

	reached, release := s.hold("c-secret")
	killed := s.StartInstance()
	go func() { <-reached; killed.Kill() }()
	require.Error(t, killed.Tick("sweeper"))
	release()
	s.Intercept(nil)
	rule := s.status().Rules[0]
	assert.Equal(t, "in_progress running", rule.State+" "+rule.LastRun.Ending)
	text := s.Stdout(0, "status")

	readBefore, last := s.Stats().Read, s.StartInstance()
	require.NoError(t, last.Tick("sweeper"))
	require.NoError(t, last.Tick("sweeper"))
	assert.Equal(t, []summary{{Deleted: 30, RulesDue: 1}, {}}, summaries(last))
	assert.Equal(t, 30, s.Stats().Read-readBefore, "the young rows were read again")
	assert.Equal(t, kept, s.Keys("Logs"))
	rule = s.status().Rules[0]
	assert.Equal(t, "done complete", rule.State+" "+rule.LastRun.Ending)
	assert.Equal(t, struct{ Runs, Deleted int }{3, 100}, rule.Pass)
	assert.Contains(t, text, "pass under way")
	assert.NotContains(t, text+first.FinalLogs()+last.FinalLogs(), "secret")
}

func TestStatusCountsTheWholeOfADryPass(t *testing.T) {
	s := newSite(t).withState()
	s.fill("p", 25, old)
	s.WriteConfig("sweeps:\n  logs: {table: Logs, older_than: 90d, max_deletes: 20, dry_run: true}\n")
	app := s.StartInstance()
	for _, want := range []string{`pass under way since \S+: would delete 20\n`, "pass done: would delete 25;"} {
		require.NoError(t, app.Tick("sweeper"))
		text := s.Stdout(0, "status")
		assert.Regexp(t, want, text)
	}
	assert.Len(t, s.Keys("Logs"), 25)
}

func TestOnlyAnUnreadableDocumentIsReplaced(t *testing.T) {
	s := newSite(t).withState()
	s.fill("p", 3, old)
	s.WriteConfig("sweeps:\n  damaged: {table: Logs, older_than: 90d}\n  newer: {table: Logs, older_than: 90d}\n")
	blobs, err := azblob.NewClientFromConnectionString(s.Settings["AzureWebJobsStorage"], &azblob.ClientOptions{ClientOptions: storage.WithBlobVersion(azcore.ClientOptions{})})
	require.NoError(t, err)
	_, err = blobs.CreateContainer(t.Context(), "sexton", nil)
	require.NoError(t, err)
	for name, body := range map[string]string{"rules/damaged": "{not JSON", "rules/newer": `{"version": 99}`, "manual/logs": "{not JSON"} {
		_, err = blobs.UploadStream(t.Context(), "sexton", "sweep/"+name+".json", strings.NewReader(body), nil)
		require.NoError(t, err)
	}
	assert.ErrorContains(t, s.StartInstance().Tick("sweeper"), "newer_format")
	assert.Empty(t, s.Keys("Logs"))
	s.Expect(0, sweepLogs("--yes")...)
	stored := s.status()
	assert.Equal(t, "done unreadable", stored.Rules[0].State+" "+stored.Rules[1].State)
	assert.Equal(t, []outcome{{Table: "Logs", Ending: "complete"}}, stored.Manual)
}
