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
	"sexton/shared/testbed/checkout"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/host"
	"sexton/shared/testbed/process"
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
	stdout, _ := s.run(0, "status", "--json")
	return decode[struct{ Sweep status }](s.t, stdout).Sweep
}

// instance is the handler as the Functions host starts it.
type instance struct {
	*host.Instance
	t    *testing.T
	logs process.Output
}

func (s *site) serve() *instance {
	staged, err := checkout.Staged()
	require.NoError(s.t, err)
	i := &instance{t: s.t}
	i.Instance, err = host.StartInstance(staged, s.settings, &i.logs)
	require.NoError(s.t, err)
	s.t.Cleanup(i.Kill)
	return i
}

func (i *instance) tick() error { return i.InvokeTimer(i.t.Context(), "sweeper") }

// summaries ends the process, since only then is all of its output there.
func (i *instance) summaries() (all []summary) {
	i.Kill()
	for line := range cli.Lines[summary](i.logs.String()) {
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
	app := s.serve()
	require.NoError(t, app.tick())
	assert.Equal(t, []summary{{State: "off"}}, app.summaries())
	assert.Zero(t, s.Stats().Requests)

	staged, err := checkout.Staged()
	require.NoError(t, err)
	binding, err := os.ReadFile(filepath.Join(staged, "sweeper", "function.json"))
	require.NoError(t, err)
	assert.Contains(t, string(binding), `"name": "timer"`)
	assert.NotContains(t, string(binding), "%", "a %SETTING% that is not set breaks the function")
}

func TestWrongSettingsFailTheFunctionWithTheirCause(t *testing.T) {
	s := newSite(t)
	s.writeRules("sweeps:\n  logs: {table: Logs, older_than: 0d}\n")
	assert.ErrorContains(t, s.serve().tick(), "sweeps.logs.older_than must be at least 1s")
	s.writeRules("sweeps:\n  logs: {table: Logs, older_than: 90d}\n")
	assert.ErrorContains(t, s.serve().tick(), "AzureWebJobsStorage is not set")
	assert.Zero(t, s.Stats().Requests)
}

func TestAPassSurvivesARestartAndAKill(t *testing.T) {
	s := newSite(t).withState()
	s.fill("a-secret", 40, old)
	kept := s.fill("b-secret", 200, young)
	s.fill("c-secret", 60, old)
	s.writeRules("sweeps:\n  logs: {table: Logs, older_than: 90d, max_deletes: 70}\n")

	first := s.serve()
	require.NoError(t, first.tick())
	assert.Equal(t, []summary{{Deleted: 70, RulesDue: 1}}, first.summaries())

	reached, release := s.hold("c-secret")
	killed := s.serve()
	go func() { <-reached; killed.Kill() }()
	require.Error(t, killed.tick())
	release()
	s.Intercept(nil)
	rule := s.status().Rules[0]
	assert.Equal(t, "in_progress running", rule.State+" "+rule.LastRun.Ending)
	text, _ := s.run(0, "status")

	readBefore, last := s.Stats().Read, s.serve()
	require.NoError(t, last.tick())
	require.NoError(t, last.tick())
	assert.Equal(t, []summary{{Deleted: 30, RulesDue: 1}, {}}, last.summaries())
	assert.Equal(t, 30, s.Stats().Read-readBefore, "the young rows were read again")
	assert.Equal(t, kept, s.Keys("Logs"))
	rule = s.status().Rules[0]
	assert.Equal(t, "done complete", rule.State+" "+rule.LastRun.Ending)
	assert.Equal(t, struct{ Runs, Deleted int }{3, 100}, rule.Pass)
	assert.Contains(t, text, "pass under way")
	assert.NotContains(t, text+first.logs.String()+last.logs.String(), "secret")
}

func TestStatusCountsTheWholeOfADryPass(t *testing.T) {
	s := newSite(t).withState()
	s.fill("p", 25, old)
	s.writeRules("sweeps:\n  logs: {table: Logs, older_than: 90d, max_deletes: 20, dry_run: true}\n")
	app := s.serve()
	for _, want := range []string{`pass under way since \S+: would delete 20\n`, "pass done: would delete 25;"} {
		require.NoError(t, app.tick())
		text, _ := s.run(0, "status")
		assert.Regexp(t, want, text)
	}
	assert.Len(t, s.Keys("Logs"), 25)
}

func TestOnlyAnUnreadableDocumentIsReplaced(t *testing.T) {
	s := newSite(t).withState()
	s.fill("p", 3, old)
	s.writeRules("sweeps:\n  damaged: {table: Logs, older_than: 90d}\n  newer: {table: Logs, older_than: 90d}\n")
	blobs, err := azblob.NewClientFromConnectionString(s.settings["AzureWebJobsStorage"], &azblob.ClientOptions{ClientOptions: storage.WithBlobVersion(azcore.ClientOptions{})})
	require.NoError(t, err)
	_, err = blobs.CreateContainer(t.Context(), "sexton", nil)
	require.NoError(t, err)
	for name, body := range map[string]string{"rules/damaged": "{not JSON", "rules/newer": `{"version": 99}`, "manual/logs": "{not JSON"} {
		_, err = blobs.UploadStream(t.Context(), "sexton", "sweep/"+name+".json", strings.NewReader(body), nil)
		require.NoError(t, err)
	}
	assert.ErrorContains(t, s.serve().tick(), "newer_format")
	assert.Empty(t, s.Keys("Logs"))
	s.run(0, sweepLogs("--yes")...)
	stored := s.status()
	assert.Equal(t, "done unreadable", stored.Rules[0].State+" "+stored.Rules[1].State)
	assert.Equal(t, []outcome{{Table: "Logs", Ending: "complete"}}, stored.Manual)
}
