package sweep

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/table"
	"sexton/shared/testbed/tableserver"
)

func (h *harness) withCheckpoints(rule Rule, maxDeletes int64) (Outcome, []Outcome) {
	target, err := rule.Resolve(context.Background(), h.clients())
	require.NoError(h.t, err)
	target.Rule.maxDeletes = maxDeletes
	run, err := target.Resume(context.Background(), h.documents(), h.log)
	require.NoError(h.t, err)
	outcome := run.Do(context.Background())
	return outcome, run.Tables()
}

func TestAResumedPassByHandIsFollowedByOneUnderTheNewCutoff(t *testing.T) {
	refused := []tableserver.Key{{Partition: "a", Row: "00001"}, {Partition: "a", Row: "00025"}}
	for _, which := range []Field{FieldTable, FieldTables} {
		withHarness(t, func(t *testing.T, h *harness) {
			h.fill("Logs", "a", 30, old)
			h.fill("Logs", "z", 5, 89*day)
			h.Intercept(func(r tableserver.Request) tableserver.Fault {
				if slices.Contains(r.Deletes, refused[0]) || slices.Contains(r.Deletes, refused[1]) {
					return tableserver.Fault{Status: 400, Code: "InvalidInput"}
				}
				return tableserver.Fault{}
			})
			rule := h.rule("logs", Fields{which: "Logs", FieldOlderThan: "90d"})
			h.withCheckpoints(rule, 10)
			time.Sleep(2 * day)
			cutoff := rule.Cutoff(time.Now())
			outcome, tables := h.withCheckpoints(rule, 0)
			assert.Equal(t, refused, h.Keys("Logs"))
			assert.Equal(t, table.Counts{Scanned: 26, Selected: 26, Deleted: 24, Failed: 2}, outcome.Counts)
			assert.WithinDuration(t, cutoff, outcome.Cutoff, time.Second)
			require.Len(t, tables, 1)
			assert.Equal(t, outcome.Counts, tables[0].Counts)
		})
	}
}

func TestMaxDeletesCoversBothPassesOfARunByHand(t *testing.T) {
	for _, limit := range []int64{20, 22} {
		withHarness(t, func(t *testing.T, h *harness) {
			h.fill("Logs", "a", 30, old)
			h.fill("Logs", "z", 5, 89*day)
			rule := h.rule("logs", Fields{FieldTable: "Logs", FieldOlderThan: "90d"})
			h.withCheckpoints(rule, 10)
			time.Sleep(2 * day)
			outcome, _ := h.withCheckpoints(rule, limit)
			assert.Equal(t, MaxDeletes, outcome.Ending)
			assert.Equal(t, limit, outcome.Deleted)
		})
	}
}
