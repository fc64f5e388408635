package metrics

import (
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"
)

func TestSeriesStartAtZeroAndAreBounded(t *testing.T) {
	r := New("v1")
	rule := Label{Name: "rule", Values: []string{"idle", `a"b`, "bad\xff"}}
	deleted, dryRun := r.Job("sweep").Counter("deleted", "Rows.", rule), r.Job("sweep").Gauge("dry_run", "Dry.", rule)

	deleted.Add(2, `a"b`)
	dryRun.Set(OneIf(true), `a"b`)
	deleted.Add(3, `a"b`)
	deleted.Add(-1, "bad\xff")
	Counter{}.Add(100, "idle")
	for i := range 1000 {
		deleted.Add(1, fmt.Sprint("unknown", i))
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
