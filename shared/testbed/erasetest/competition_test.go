package erasetest_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/database"
	"sexton/shared/testbed/erasetest"
	"sexton/shared/testbed/harness"
	"sexton/shared/testbed/tableserver"
)

// crew is workers that are started again whenever they end, as a timer would.
type crew struct {
	mu      sync.Mutex
	running []*cli.Command
	random  *rand.Rand
}

func startCrew(a app, size int) (c *crew, stop func()) {
	c = &crew{running: make([]*cli.Command, size), random: rand.New(rand.NewPCG(1, 2))}
	ctx, cancel := context.WithCancel(a.Context())
	var workers sync.WaitGroup
	for i := range size {
		workers.Go(func() {
			for ticks := time.Tick(time.Second); ctx.Err() == nil; {
				command, err := cli.Start(a.Dir, a.Settings, "erase", "run")
				if !assert.NoError(a, err) {
					return
				}
				c.mu.Lock()
				c.running[i] = command
				c.mu.Unlock()
				select {
				case <-command.Done():
				case <-ctx.Done():
					command.Kill()
				}
				select {
				case <-ticks:
				case <-ctx.Done():
				}
			}
		})
	}
	return c, func() {
		cancel()
		workers.Wait()
	}
}

// killOne kills a worker that is running, and reports whether it found one.
func (c *crew) killOne() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, i := range c.random.Perm(len(c.running)) {
		if command := c.running[i]; command != nil {
			select {
			case <-command.Done():
			default:
				command.Kill()
				return true
			}
		}
	}
	return false
}

// freeze stops a worker between two statements: one that is frozen inside a
// write to SQLite keeps the whole file locked, for the application too.
func freeze(a app, worker *harness.Command) {
	tx, err := a.DB.Begin()
	require.NoError(a, err)
	_, err = tx.Exec("UPDATE sexton_erasure_task SET failures = failures")
	require.NoError(a, err)
	worker.Signal(syscall.SIGSTOP)
	require.NoError(a, tx.Commit())
}

func TestEightWorkersCompeteWhileSomeAreKilledAndOneIsFrozen(t *testing.T) {
	for _, kind := range []database.Kind{database.SQLite, database.Postgres, database.MariaDB} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			compete(t, kind)
		})
	}
}

func compete(t *testing.T, kind database.Kind) {
	const tenants, sqlRows, tableRows, kills = 40, 120, 230, 8
	tables, settings := startTables(t, tableserver.Options{Latency: 20 * time.Millisecond, PageSize: 100})
	settings["ERASE_LEASE"], settings["ERASE_RETRY_DELAY"], settings["ERASE_CONCURRENCY"] = "3s", "1s", "2"
	a := newApp(t, kind, withTable, settings)
	doomed := []string{"frozen"}
	for i := range tenants {
		doomed = append(doomed, fmt.Sprint("t", i))
	}
	wantEvents, wantRows := map[string]int{}, map[string]int{}
	for _, tenant := range doomed {
		require.NoError(t, a.AddEvents(tenant, sqlRows))
		erasetest.Fill(tables, "OrganizationId="+tenant, tableRows)
		require.NoError(t, a.AddEvents(tenant+"-b", 3))
		erasetest.Fill(tables, "OrganizationId="+tenant+"-b", 3)
		wantEvents[tenant+"-b"], wantRows["OrganizationId="+tenant+"-b"] = 3, 3
	}

	// Whoever works on "frozen" waits at the gate, and so keeps its lease.
	atGate, gate := make(chan struct{}, 100), make(chan struct{})
	openGate := sync.OnceFunc(func() { close(gate) })
	defer openGate()
	var workers atomic.Pointer[crew]
	var requests, killed atomic.Int32
	tables.Intercept(func(request tableserver.Request) tableserver.Fault {
		if strings.Contains(request.Filter, "=frozen'") {
			atGate <- struct{}{}
			<-gate
		} else if n, c := requests.Add(1), workers.Load(); n%20 == 0 && n <= 20*kills && c != nil && c.killOne() {
			killed.Add(1)
		}
		return tableserver.Fault{}
	})
	require.NoError(t, a.Enqueue("frozen"))
	frozen := a.Start("erase", "run", "--json")
	defer frozen.Kill()
	a.Await(atGate)
	freeze(a, frozen)

	// Its task is put off while the killing lasts, so that no successor is killed.
	require.NoError(t, a.Exec("UPDATE sexton_erasure_task SET not_before = '2037-01-01 00:00:00'"))
	require.NoError(t, a.Enqueue(doomed[1:]...))
	others, stop := startCrew(a, 7)
	defer stop()
	workers.Store(others)
	awaitCompleted := func(count int) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			states, err := a.CountBy("sexton_erasure_task", "state")
			require.NoError(t, err)
			assert.Equal(t, count, states["completed"], states)
		}, harness.Patience, 50*time.Millisecond)
	}
	awaitCompleted(tenants)
	assert.Positive(t, killed.Load())

	// The frozen worker wakes while a successor holds a live lease on its task,
	// so only the token stands between its writes and the row.
	// That lease is long, so that a busy machine cannot take it away.
	stop()
	a.Settings["ERASE_LEASE"] = "10m"
	_, stop = startCrew(a, 7)
	defer stop()
	require.NoError(t, a.Exec("UPDATE sexton_erasure_task SET not_before = NULL"))
	a.Await(atGate)
	row := func() (row [5]string) {
		require.NoError(t, a.DB.QueryRow("SELECT state, lease_token, deleted_count, failures, error_cause FROM sexton_erasure_task WHERE tenant_id = 'frozen'").
			Scan(&row[0], &row[1], &row[2], &row[3], &row[4]))
		return row
	}
	before := row()
	frozen.Signal(syscall.SIGCONT)
	a.Await(frozen.Done())
	assert.Equal(t, "running", before[0])
	assert.Equal(t, before, row())
	result := harness.Decode[erasetest.RunResult](t, frozen.Stdout.String())
	assert.Equal(t, erasetest.RunResult{Lost: 1, Deleted: sqlRows}, result)

	openGate()
	awaitCompleted(len(doomed))
	assert.Equal(t, wantEvents, a.events())
	assert.Equal(t, wantRows, erasetest.Filled(tables))
	var most int
	require.NoError(t, a.DB.QueryRow("SELECT MAX(deleted_count) FROM sexton_erasure_task").Scan(&most))
	assert.Equal(t, sqlRows+tableRows, most, "no delete is counted twice")
}
