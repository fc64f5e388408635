package setup_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/doctor"
	"sexton/shared/jobs/erase/setup"
	"sexton/shared/testbed/database"
	"sexton/shared/testbed/erasetest"
)

const inLogs = `erasures:
  events:
    - guard: {table: Organization, column: Id, database: event-logs}
    - sql: {table: Event, column: OrganizationId, database: Event_Logs}
`

func TestEachEntryUsesItsOwnDatabase(t *testing.T) {
	app, logs := newApp(t), &erasetest.App{DB: new(database.Servers).For(t, database.SQLite)}
	require.NoError(t, logs.CreateTables())
	for _, each := range []*erasetest.App{app, logs} {
		require.NoError(t, each.AddEvents("t1", 2))
		require.NoError(t, each.AddEvents("t2", 2))
	}
	require.NoError(t, app.Exec("INSERT INTO Organization VALUES ('t1')"))
	require.NoError(t, logs.Exec("INSERT INTO Organization VALUES ('t2')"))
	require.NoError(t, app.Enqueue("t1", "t2"))

	ran := runOnce(t, open(t, app, inLogs, map[string]string{"ERASE_DATABASE_EVENT_LOGS_URL": logs.DB.URL}))
	assert.Equal(t, []int{1, 1}, []int{ran.Completed, ran.Held})
	for each, want := range map[*erasetest.App]map[string]int{app: {"t1": 2, "t2": 2}, logs: {"t2": 2}} {
		left, err := each.CountBy("Event", "OrganizationId")
		require.NoError(t, err)
		assert.Equal(t, want, left)
	}
}

func TestANamedDatabaseIsBlamedByItsOwnSetting(t *testing.T) {
	_, err := setup.Read(settingsFor(t, inLogs, nil))
	assert.ErrorContains(t, err, "ERASE_DATABASE_EVENT_LOGS_URL is not set")

	missing := map[string]string{"ERASE_DATABASE_EVENT_LOGS_URL": "sqlite:" + filepath.Join(t.TempDir(), "missing.db")}
	var mends []string
	for _, finding := range open(t, newApp(t), inLogs, missing).Check(t.Context()) {
		if finding.Verdict == doctor.Failed {
			mends = append(mends, finding.Mend)
		}
	}
	const want = "check the database's name or path in ERASE_DATABASE_EVENT_LOGS_URL"
	assert.Equal(t, []string{want, want}, mends)
}
