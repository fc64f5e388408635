package erasetest_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/checkout"
	"sexton/shared/testbed/database"
	"sexton/shared/testbed/harness"
	"sexton/shared/testbed/host"
)

// tick invokes the eraser once on a new instance, and returns all that it logged.
func tick(t *testing.T, settings map[string]string) (logs string, err error) {
	instance := harness.New(t).With(settings).StartInstance()
	err = instance.Tick("eraser")
	return instance.FinalLogs(), err
}

func TestTheTimerErasesAndRaisesAbandonedTasks(t *testing.T) {
	t.Parallel()
	a := newApp(t, database.SQLite, sqlOnly, nil)
	require.NoError(t, a.AddEvents("secret-one", 5))
	require.NoError(t, a.AddEvents("other", 5))
	require.NoError(t, a.Enqueue("secret-one", "secret-two "))
	logs, err := tick(t, a.Settings)
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"other": 5}, a.events())
	assert.Regexp(t, `"level":"ERROR","msg":"task abandoned".*"task":2,.*"cause":"bad_tenant"`, logs)
	assert.Regexp(t, `"msg":"summary","function":"eraser".*"completed":1,.*"abandoned":1,.*"deleted":5,`, logs)
	assert.NotContains(t, logs, "secret")
}

func TestTheTimerDoesNothingWithoutADatabase(t *testing.T) {
	t.Parallel()
	logs, err := tick(t, nil)
	require.NoError(t, err)
	assert.Contains(t, logs, `"state":"off"`)
}

func TestTheTimerFailsWithACauseAndNoSecret(t *testing.T) {
	t.Parallel()
	for url, cause := range map[string]string{
		"postgres://app:hunter2#@127.0.0.1/app":           "settings",
		"sqlite:" + filepath.Join(t.TempDir(), "hunter2"): "no_database",
	} {
		logs, err := tick(t, map[string]string{"ERASE_DATABASE_URL": url})
		assert.ErrorIs(t, err, host.ErrFailed)
		assert.Contains(t, logs, `"cause":"`+cause+`"`)
		assert.NotContains(t, logs, "hunter2")
	}
}

func TestTheScheduleNeedsNoSetting(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(filepath.Join(checkout.StagedFor(t), "eraser", "function.json"))
	require.NoError(t, err)
	var function struct{ Bindings []map[string]string }
	require.NoError(t, json.Unmarshal(text, &function))
	assert.Equal(t, []map[string]string{{"name": "timer", "type": "timerTrigger", "direction": "in", "schedule": "0 */5 * * * *"}}, function.Bindings)
}
