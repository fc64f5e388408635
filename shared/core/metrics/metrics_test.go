package metrics

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"
)

func TestLinesFeedABoundedSetOfSeries(t *testing.T) {
	r := New("v1")
	lines := r.Job("sweep").Lines("sweeper", Label{Name: "rule", Values: []string{"idle", `a"b`, "bad\xff"}}, "rule ran")
	lines.Sum("deleted", "Rows.")
	lines.Last("dry_run", "Dry.")
	log := r.Observe(slog.New(slog.NewJSONHandler(io.Discard, nil)))
	sweeper := log.With("function", "sweeper")

	sweeper.With("rule", `a"b`).Info("rule ran", "deleted", 2, "dry_run", true)
	sweeper.Info("rule ran", "rule", `a"b`, "deleted", 3)
	sweeper.Info("rule ran", "rule", "bad\xff", "deleted", -1)
	sweeper.Info("summary", "rule", "idle", "deleted", 100)
	log.Info("rule ran", "function", "eraser", "rule", "idle", "deleted", 100)
	for i := range 1000 {
		sweeper.Info("rule ran", "rule", fmt.Sprint("unknown", i), "deleted", 1)
	}
	require.NoError(t, testutil.GatherAndCompare(r.registry, strings.NewReader(`
# HELP sexton_sweep_deleted_total Rows.
# TYPE sexton_sweep_deleted_total counter
sexton_sweep_deleted_total{rule="(other)"} 1000
sexton_sweep_deleted_total{rule="a\"b"} 5
sexton_sweep_deleted_total{rule="bad?"} 0
sexton_sweep_deleted_total{rule="idle"} 0
# HELP sexton_sweep_dry_run Dry.
# TYPE sexton_sweep_dry_run gauge
sexton_sweep_dry_run{rule="a\"b"} 1
`), "sexton_sweep_deleted_total", "sexton_sweep_dry_run"))
}
