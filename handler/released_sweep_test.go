package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/config"
	"sexton/shared/jobs/sweep"
	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/tableserver"
)

// startReleasedSweep has a table Logs with three old rows and a new one.
func startReleasedSweep(t *testing.T, name string) (*golden, *tableserver.Server) {
	t.Parallel()
	tables, state := tableserver.Start(tableserver.Options{}), blobserver.Start(blobserver.Options{})
	t.Cleanup(tables.Close)
	t.Cleanup(state.Close)
	for i, days := range []int{100, 100, 100, 1} {
		tables.Put("Logs", tableserver.Entity{
			Key: tableserver.Key{Partition: "eu", Row: fmt.Sprint("row-", i)}, Timestamp: time.Now().AddDate(0, 0, -days),
		})
	}
	g := newGolden(t, name, map[string]string{
		"TABLE_STORAGE_CONNECTION_STRING": tables.ConnectionString(), "AzureWebJobsStorage": state.ConnectionString(),
	})
	g.writeConfig("sweeps:\n  logs: {table: Logs, older_than: 90d}\n")
	return g, tables
}

func sweepOldLogs(more ...string) []string {
	return append([]string{"sweep", "--table", "Logs", "--older-than", "90d"}, more...)
}

func TestReleasedSweep(t *testing.T) {
	g, tables := startReleasedSweep(t, "sweep")
	g.exit("no terminal", sweepOldLogs()...)
	g.exit("list without a dry run", sweepOldLogs("--list", "--yes")...)
	g.exit("wrong filter", sweepOldLogs("--filter", "Level is 1", "--yes")...)
	g.exit("no age", "sweep", "--table", "Logs", "--yes")
	g.exit("missing table", "sweep", "--table", "Absent", "--older-than", "90d", "--yes")
	g.exit("missing rule", "sweep", "--rule", "absent", "--yes")
	g.exit("rule with a selection", "sweep", "--rule", "logs", "--older-than", "1d", "--yes")
	g.exit("dry run as text", sweepOldLogs("--dry-run")...)
	g.json("dry run", sweepOldLogs("--dry-run")...)
	g.json("undated", sweepOldLogs("--age-property", "CreatedAt", "--dry-run")...)
	g.jsonLines("list", sweepOldLogs("--dry-run", "--list")...)
	g.json("limit of 1", sweepOldLogs("--max-deletes", "1", "-y")...)
	g.json("rule", "sweep", "--rule", "logs", "--yes")
	assert.Len(t, tables.Keys("Logs"), 1)
	g.json("status", "status")
}

func TestReleasedSweepFailures(t *testing.T) {
	g, tables := startReleasedSweep(t, "sweep-failures")
	onDelete := func(answer func() tableserver.Fault) {
		tables.Intercept(func(request tableserver.Request) tableserver.Fault {
			if len(request.Deletes) == 0 {
				return tableserver.Fault{}
			}
			return answer()
		})
	}
	onDelete(func() tableserver.Fault {
		return tableserver.Fault{Status: http.StatusBadRequest, Code: "InvalidInput"}
	})
	g.json("rows refused", sweepOldLogs("--yes")...)
	denied := tableserver.Fault{Status: http.StatusForbidden, Code: "AuthorizationPermissionMismatch"}
	onDelete(func() tableserver.Fault { return denied })
	g.json("deletes denied", sweepOldLogs("--yes")...)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	onDelete(func() tableserver.Fault {
		interrupt()
		return tableserver.Fault{Status: http.StatusServiceUnavailable, Code: "ServerBusy"}
	})
	g.jsonUnder(ctx, "interrupted", sweepOldLogs("--yes")...)
	tables.Intercept(func(tableserver.Request) tableserver.Fault { return denied })
	g.json("reads denied", sweepOldLogs("--yes")...)
	g.json("doctor", "doctor")
	assert.Len(t, tables.Keys("Logs"), 4)
}

func TestReleasedScheduledSweep(t *testing.T) {
	g, _ := startReleasedSweep(t, "sweep-scheduled")
	g.json("doctor", "doctor")
	schedule, err := sweep.ReadSchedule(config.FromMap(g.settings))
	require.NoError(t, err)
	_, err = schedule.Run(t.Context(), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	g.json("status", "status")
}
