package setup_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"sexton/shared/azure/storage"
	"sexton/shared/core/config"
	"sexton/shared/core/doctor"
	"sexton/shared/core/fault"
	"sexton/shared/core/result"
	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/setup"
	"sexton/shared/testbed/azurite"
	"sexton/shared/testbed/database"
	"sexton/shared/testbed/erasetest"
	"sexton/shared/testbed/tableserver"
)

const sqlOnly = "erasures: {events: [guard: {table: Organization, column: Id}, sql: {table: Event, column: OrganizationId}]}"

var noLog = slog.New(slog.DiscardHandler)

// newApp returns a SQLite database with the queue and the application's tables.
func newApp(t *testing.T) *erasetest.App {
	app := &erasetest.App{DB: new(database.Servers).For(t, database.SQLite)}
	source, err := setup.ReadDatabase(config.FromMap(map[string]string{setup.DatabaseSetting: app.DB.URL}))
	require.NoError(t, err)
	_, err = source.Migrate(t.Context())
	require.NoError(t, err)
	require.NoError(t, app.CreateTables())
	return app
}

// open returns a session even if its settings are wrong.
func open(t *testing.T, app *erasetest.App, yaml string, more map[string]string) *setup.Session {
	database := config.FromMap(map[string]string{setup.DatabaseSetting: app.DB.URL})
	c, _ := setup.Read(database.Over(settingsFor(t, yaml, more)))
	session := c.Open()
	t.Cleanup(session.Close)
	return session
}

func runOnce(t *testing.T, session *setup.Session) setup.Result {
	t.Helper()
	ran, err := session.RunOnce(t.Context(), noLog)
	require.NoError(t, err)
	return ran
}

func TestARunSaysHowItEnded(t *testing.T) {
	app := newApp(t)
	session := open(t, app, sqlOnly, nil)
	require.NoError(t, app.AddEvents("t1", 3))
	require.NoError(t, app.Enqueue("t1"))

	preview, run, err := session.Preview(t.Context(), func() {})
	require.NoError(t, err)
	assert.EqualValues(t, 3, preview.WouldDelete)
	assert.Equal(t, result.Complete, run.Ending)

	ran := runOnce(t, session)
	assert.Equal(t, result.Complete, ran.Run.Ending)
	assert.Equal(t, ran.Result, session.Progress())
	text, err := json.Marshal(ran)
	require.NoError(t, err)
	assert.Regexp(t, `^\{"completed":1,.*"deleted":3,.*"run":\{"job":"erase","target":"sqlite .+"`, string(text))

	require.NoError(t, app.Exec("INSERT INTO Organization VALUES ('t2')"))
	require.NoError(t, app.Enqueue("t2"))
	ran = runOnce(t, session)
	assert.Equal(t, result.Incomplete, ran.Run.Ending, "a held task is not complete")
	assert.Zero(t, ran.Deleted, "each run counts from zero")

	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	ran, err = session.RunOnce(interrupted, noLog)
	require.NoError(t, err)
	assert.Equal(t, result.Interrupted, ran.Run.Ending)

	require.NoError(t, app.Exec("DROP TABLE sexton_erasure_task"))
	ran, err = session.RunOnce(t.Context(), noLog)
	require.Error(t, err)
	assert.Equal(t, result.Failed, ran.Run.Ending)
	assert.Equal(t, fault.Of(err), ran.Run.Error)
}

func TestAPreviewThatCannotCountATaskHasFailed(t *testing.T) {
	app := newApp(t)
	require.NoError(t, app.Enqueue("t1"))
	require.NoError(t, app.Exec("DROP TABLE Event"))
	preview, run, err := open(t, app, sqlOnly, nil).Preview(t.Context(), func() {})
	require.NoError(t, err)
	assert.Equal(t, result.Failed, run.Ending)
	assert.Equal(t, preview.Tasks[0].Error, run.Error)
}

func TestEachRunReadsTheCatalogAgain(t *testing.T) {
	app := newApp(t)
	session := open(t, app, sqlOnly, nil)
	require.NoError(t, app.Enqueue("t1"))
	require.Equal(t, 1, runOnce(t, session).Completed)

	// With the old column's type, this task would complete and leave its row.
	require.NoError(t, app.Exec("DROP TABLE Event", "CREATE TABLE Event (OrganizationId BLOB)", "INSERT INTO Event VALUES (CAST('t2' AS BLOB))"))
	require.NoError(t, app.Enqueue("t2"))
	assert.Equal(t, 1, runOnce(t, session).Failed)
}

func TestConcurrentRunsShareTheTasks(t *testing.T) {
	app := newApp(t)
	session := open(t, app, sqlOnly, nil)
	tenants := strings.Fields("a b c d e f g h i j k l")
	for _, tenant := range tenants {
		require.NoError(t, app.AddEvents(tenant, 2))
	}
	require.NoError(t, app.Enqueue(tenants...))
	var results [3]setup.Result
	var errs [3]error
	var runs sync.WaitGroup
	for i := range results {
		runs.Go(func() { results[i], errs[i] = session.RunOnce(t.Context(), noLog) })
	}
	runs.Wait()
	assert.Equal(t, [3]error{}, errs)
	assert.Equal(t, 12, results[0].Completed+results[1].Completed+results[2].Completed)
	assert.EqualValues(t, 24, results[0].Deleted+results[1].Deleted+results[2].Deleted)
}

func TestTheQueueNeedsNeitherAccountsNorLimits(t *testing.T) {
	session := open(t, newApp(t), example, map[string]string{
		"TABLE_STORAGE_CONNECTION_STRING": "", "BLOB_STORAGE_CONNECTION_STRING": "wrong", "ERASE_LEASE": "soon",
	})
	desk, err := session.Desk()
	require.NoError(t, err)
	_, err = desk.Enqueue(t.Context(), "events", "a/b", 0)
	assert.True(t, fault.Is(err, erase.BadTenant), err)
	_, err = desk.Enqueue(t.Context(), "events", "t1", 0)
	require.NoError(t, err)

	_, err = session.RunOnce(t.Context(), noLog)
	assert.Regexp(t, "(?s)TABLE_STORAGE.*BLOB_STORAGE.*ERASE_LEASE", err)
	_, _, previewErr := session.Preview(t.Context(), func() {})
	assert.Equal(t, err, previewErr)

	census, err := session.Status(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 1, census.Tasks[erase.Pending], "the refused run must not have touched the task")
}

func TestWithoutADatabaseEveryMethodNamesTheSetting(t *testing.T) {
	c, readErr := setup.Read(settingsFor(t, sqlOnly, map[string]string{setup.DatabaseSetting: "app.db"}))
	session := c.Open()
	defer session.Close()
	_, runErr := session.RunOnce(t.Context(), noLog)
	_, _, previewErr := session.Preview(t.Context(), func() {})
	_, statusErr := session.Status(t.Context())
	_, deskErr := session.Desk()
	for _, err := range []error{readErr, runErr, previewErr, statusErr, deskErr} {
		assert.ErrorContains(t, err, setup.DatabaseSetting)
	}
	assert.Equal(t, doctor.Failed, session.Check(t.Context())[0].Verdict)
}

func TestAClosedSessionLeavesNoGoroutine(t *testing.T) {
	app := newApp(t)
	tables := tableserver.Start(tableserver.Options{})
	defer tables.Close()
	blobs, err := azurite.Start(storage.Blob)
	require.NoError(t, err)
	defer blobs.Close()
	files, err := erasetest.CreateContainer(t.Context(), blobs.ConnectionString(), "files")
	require.NoError(t, err)
	require.NoError(t, files.Put(t.Context(), "t1/a"))
	erasetest.Fill(tables, "OrganizationId=t1", 1)
	require.NoError(t, app.AddEvents("t1", 1))
	require.NoError(t, app.Enqueue("t1"))

	before := goleak.IgnoreCurrent()
	session := open(t, app, example, map[string]string{
		"TABLE_STORAGE_CONNECTION_STRING": tables.ConnectionString(), "BLOB_STORAGE_CONNECTION_STRING": blobs.ConnectionString(),
	})
	assert.EqualValues(t, 3, runOnce(t, session).Deleted)
	session.Close()
	goleak.VerifyNone(t, before)
}

func TestTheReleasedEntryPointsStillErase(t *testing.T) {
	app := newApp(t)
	require.NoError(t, app.AddEvents("t1", 2))
	desk, err := setup.OpenDesk(settingsFor(t, sqlOnly, map[string]string{setup.DatabaseSetting: app.DB.URL}))
	require.NoError(t, err)
	defer desk.Close()
	_, err = desk.Enqueue(t.Context(), "events", "t1", 0)
	require.NoError(t, err)
	var meter erase.Meter
	require.NoError(t, open(t, app, sqlOnly, nil).Worker(noLog).Run(t.Context(), &meter))
	assert.EqualValues(t, 2, meter.Read().Deleted)
}
