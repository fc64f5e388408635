package sql_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/sql/queue"
	"sexton/shared/jobs/erase/task"
	"sexton/shared/testbed/database"
)

func tenantsOf(tasks []task.Task) (ids []string) {
	for _, task := range tasks {
		ids = append(ids, task.Tenant)
	}
	return ids
}

var queueSuite = map[string]func(*fixture){
	"migrating again keeps the tasks": func(f *fixture) {
		f.exec(enqueue, "events", "t1")
		applied, err := queue.Migrate(f.Context(), f.source)
		require.NoError(f, err)
		assert.Zero(f, applied)
		assert.Len(f, f.due(), 1)
	},

	"a dropped table is named and made again": func(f *fixture) {
		f.exec("DROP TABLE sexton_erasure_task")
		_, err := f.queue.Census(f.Context())
		assert.True(f, fault.Is(err, queue.NotInitialized), err)
		_, err = queue.Migrate(f.Context(), f.source)
		require.NoError(f, err)
		f.exec(enqueue, "events", "t1")
	},

	"the printed SQL is enough": func(f *fixture) {
		f.exec("DROP TABLE sexton_erasure_task")
		f.exec("DROP TABLE sexton_erasure_migration")
		schema, err := queue.Schema(f.source.Engine)
		require.NoError(f, err)
		f.exec(schema)
		f.exec(enqueue, "events", "t1")
		assert.Equal(f, "t1", f.claim().Tenant)
		_, err = queue.Migrate(f.Context(), f.source)
		assert.NoError(f, err)
	},

	"the table refuses an empty or overlong id": func(f *fixture) {
		for _, id := range []string{"", strings.Repeat("x", 256)} {
			_, err := f.app.Exec(f.app.Bind(enqueue), "events", id)
			assert.Error(f, err)
		}
	},

	"an uncommitted task is not due": func(f *fixture) {
		f.exec(enqueue, "events", "committed")
		tx, err := f.app.Begin()
		require.NoError(f, err)
		_, err = tx.Exec(f.app.Bind(enqueue), "events", "rolled back")
		require.NoError(f, err)
		assert.Equal(f, []string{"committed"}, tenantsOf(f.due()))
		require.NoError(f, tx.Rollback())
		assert.Equal(f, []string{"committed"}, tenantsOf(f.due()))
	},

	"a grace period counts on the database's clock in any zone": func(f *fixture) {
		for tenant, hours := range map[string]string{"future": "1", "past": "-1"} {
			f.exec("INSERT INTO sexton_erasure_task (task_type, tenant_id, not_before) VALUES ('events', '" + tenant + "', " + byKind{
				database.SQLite:    "datetime('now', '" + hours + " hours')",
				database.Postgres:  "now() + interval '" + hours + " hours'",
				database.MariaDB:   "NOW() + INTERVAL " + hours + " HOUR",
				database.SQLServer: "DATEADD(hour, " + hours + ", SYSDATETIMEOFFSET())",
			}[f.app.Kind] + ")")
		}
		assert.Equal(f, []string{"past"}, tenantsOf(f.due()))
		later, err := f.queue.Add(f.Context(), "events", "later", 90*24*time.Hour)
		require.NoError(f, err)
		assert.Equal(f, task.Scheduled, later.State)
		assert.WithinDuration(f, time.Now(), later.CreatedAt, 10*time.Minute)
		assert.WithinDuration(f, later.CreatedAt.Add(90*24*time.Hour), later.NotBefore, time.Minute)
	},

	"other types and later formats wait": func(f *fixture) {
		f.exec(enqueue, "unknown", "t1")
		f.exec(enqueue, " Events ", "t2")
		f.exec("INSERT INTO sexton_erasure_task (task_type, tenant_id, format_version) VALUES ('events', 't3', 2)")
		assert.Equal(f, []string{"t2"}, tenantsOf(f.due()))
		waiting, err := f.queue.List(f.Context(), queue.Filter{State: task.Waiting, Limit: 10})
		require.NoError(f, err)
		assert.Equal(f, []string{"t3", "t1"}, tenantsOf(waiting))
		none, err := queue.New(f.db, nil).Due(f.Context(), time.Now(), 10)
		require.NoError(f, err)
		assert.Empty(f, none)
	},

	"an unknown type does not hide a task's failures": func(f *fixture) {
		id := f.add("events", "t1")
		got := f.claim()
		got.State, got.Failures, got.Error = task.Pending, 2, &task.Error{Fault: fault.Error{Cause: fault.Denied}}
		require.NoError(f, f.queue.Release(f.Context(), got, time.Hour))
		stateWith := func(types ...string) task.State {
			shown, err := queue.New(f.db, types).Task(f.Context(), id)
			require.NoError(f, err)
			assert.Equal(f, 2, shown.Failures)
			assert.Equal(f, got.Error, shown.Error)
			return shown.State
		}
		assert.Equal(f, task.Retrying, stateWith())
		assert.Equal(f, task.Retrying, stateWith("files"))
		f.backdate("retry_at")
		assert.Equal(f, task.Retrying, stateWith())
		assert.Equal(f, task.Waiting, stateWith("files"), "its type was removed, so no run will take it")
	},

	"the least recently worked goes first": func(f *fixture) {
		f.add("events", "worked lately")
		lately := f.claim()
		f.add("events", "worked long ago")
		longAgo := f.claim()
		lately.State, longAgo.State = task.Pending, task.Pending
		require.NoError(f, f.queue.Release(f.Context(), longAgo, 0))
		f.backdate("worked_at")
		require.NoError(f, f.queue.Release(f.Context(), lately, 0))
		f.add("events", "new")
		assert.Equal(f, []string{"new", "worked long ago", "worked lately"}, tenantsOf(f.due()))
	},

	"one of many claims wins": func(f *fixture) {
		f.add("events", "t1")
		due := f.due()[0]
		var wins atomic.Int32
		var claimers sync.WaitGroup
		for range 8 {
			claimers.Go(func() {
				db := f.source.Open()
				defer db.Close()
				if _, err := queue.New(db, []string{"events"}).Claim(f.Context(), due, time.Hour); err == nil {
					wins.Add(1)
				} else {
					// A claim does not wait for the winner to commit.
					assert.True(f, fault.Is(err, task.LeaseLost) || fault.Is(err, task.Locked), err)
				}
			})
		}
		claimers.Wait()
		_, err := f.queue.Claim(f.Context(), due, time.Hour)
		assert.True(f, fault.Is(err, task.LeaseLost), err)
		assert.EqualValues(f, 1, wins.Load())
		assert.Empty(f, f.due())
	},

	"a task that was put off after it was listed is not claimed": func(f *fixture) {
		f.add("events", "t1")
		due := f.due()[0]
		f.exec("UPDATE sexton_erasure_task SET not_before = '2037-01-01 00:00:00'")
		_, err := f.queue.Claim(f.Context(), due, time.Hour)
		assert.True(f, fault.Is(err, task.LeaseLost), err)
	},

	"a renewal extends the lease": func(f *fixture) {
		id := f.add("events", "t1")
		task := f.claim()
		require.NoError(f, f.queue.Renew(f.Context(), task, 3*time.Hour))
		assert.WithinDuration(f, task.LeaseUntil.Add(2*time.Hour), f.task(id).LeaseUntil, 10*time.Minute)
	},

	"no write of a stale worker lands": func(f *fixture) {
		id := f.add("events", "t1")
		stale := f.claim()
		stale.State, stale.Deleted = task.Completed, 99
		refused := func() {
			before := f.task(id)
			for _, err := range []error{
				f.queue.Renew(f.Context(), stale, 5*time.Hour), f.queue.Record(f.Context(), stale), f.queue.Release(f.Context(), stale, 0),
			} {
				assert.True(f, fault.Is(err, task.LeaseLost), err)
			}
			assert.Equal(f, before, f.task(id))
		}
		f.backdate("lease_until")
		refused()
		successor := f.claim()
		refused()
		assert.NoError(f, f.queue.Record(f.Context(), successor))
	},

	"retry leaves running and completed tasks alone": func(f *fixture) {
		id := f.add("events", "t1")
		retried := func() bool {
			done, err := f.queue.Retry(f.Context(), id)
			require.NoError(f, err)
			return done
		}
		got := f.claim()
		assert.False(f, retried())
		got.State, got.Failures, got.Deleted = task.Abandoned, 5, 3
		got.Error = &task.Error{Fault: fault.Error{Service: "storage", Cause: fault.Denied, Status: 403, Code: "AuthorizationFailure"}}
		require.NoError(f, f.queue.Release(f.Context(), got, 0))
		assert.Equal(f, got.Error, f.task(id).Error)
		assert.True(f, retried())
		got = f.claim()
		assert.Zero(f, got.Failures)
		assert.Nil(f, got.Error)
		assert.EqualValues(f, 3, got.Deleted)
		got.State = task.Completed
		require.NoError(f, f.queue.Release(f.Context(), got, 0))
		assert.False(f, retried())
	},

	"the census and the list agree": func(f *fixture) {
		f.add("events", "a")
		done := f.claim()
		done.State, done.Deleted = task.Completed, 12
		require.NoError(f, f.queue.Release(f.Context(), done, 0))
		running := f.add("events", "b")
		f.claim()
		f.add("files", lowerGUID)
		f.add("files", "c")
		f.add("unknown", "d")

		census, err := f.queue.Census(f.Context())
		require.NoError(f, err)
		want := map[task.State]int64{task.Completed: 1, task.Running: 1, task.Pending: 2, task.Waiting: 1}
		for _, state := range task.States {
			listed, err := f.queue.List(f.Context(), queue.Filter{State: state, Limit: 10})
			require.NoError(f, err)
			assert.Len(f, listed, int(want[state]), state)
			assert.Equal(f, want[state], census.Tasks[state], state)
		}
		assert.EqualValues(f, 12, census.Deleted)
		assert.Equal(f, f.task(running).CreatedAt, census.OldestUnfinished)
		listed, err := f.queue.List(f.Context(), queue.Filter{Tenant: f.tenant(upperGUID), Limit: 10})
		require.NoError(f, err)
		assert.Equal(f, []string{lowerGUID}, tenantsOf(listed))
	},
}
