package infra

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/checkout"
)

// checkQueries runs `make kql` on files with the given names and contents.
func checkQueries(t *testing.T, files map[string]string) error {
	t.Helper()
	skipIfShort(t)
	dir := t.TempDir()
	var paths []string
	for name, content := range files {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		paths = append(paths, path)
	}
	return checkout.Make("kql", "QUERIES="+strings.Join(paths, " "))
}

func TestTheAnalyserNamesEachWrongQuery(t *testing.T) {
	stalled := read(t, "alerts/purge-stalled.kql")
	err := checkQueries(t, map[string]string{
		"right.kql":   stalled,
		"column.kql":  strings.Replace(stalled, "parse_json(message)", "parse_json(msg)", 1),
		"dropped.kql": "traces\n| summarize count()\n| where timestamp > ago(1h)",
		"table.kql":   "dependencies | count",
		"type.kql":    "traces | summarize sum(message)",
		"syntax.kql":  "traces | where (",
		"empty.kql":   "\n",
		"page.md":     "```kusto\ntraces\n```\n\n```sh\nls\n```\n\n```kusto\ntraces\n| project level\n```\n",
		"indented.md": "1. Run:\r\n   ```KQL\r\n   traces | project level\r\n   ```\r\n",
	})
	require.Error(t, err)
	for _, want := range []string{
		"column.kql:4: The name 'msg'", "dropped.kql:3: The name 'timestamp'", "table.kql:1: The name 'dependencies'",
		"type.kql:1: ", "syntax.kql:1: ", "empty.kql:1: ", "page.md:11: The name 'level'", "indented.md:3: The name 'level'",
		"8 of 10 queries",
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestTheAnalyserFailsWhenItChecksNothing(t *testing.T) {
	assert.ErrorContains(t, checkQueries(t, map[string]string{"page.md": "# No query"}), "no query")
	assert.ErrorContains(t, checkQueries(t, map[string]string{"queries.txt": "traces"}), "is not one of .kql, .md")
}

// A recorded address would tie every install to the registry of whoever wrote the file.
func TestTheAnalysersLockFileNamesNoRegistry(t *testing.T) {
	lock := read(t, "kql/package-lock.json")
	assert.Contains(t, lock, `"integrity"`)
	assert.NotContains(t, lock, "://")
}
