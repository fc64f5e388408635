package sweep

// This file keeps the sweep away from the task hubs of Durable Functions, whose
// running instances can be older than any cutoff.

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sexton/shared/azure/state"
	"sexton/shared/azure/table"
	"sexton/shared/core/fault"
	"sexton/shared/core/parallel"
	"sexton/shared/jobs/sweep/rule"
)

var hubTableName = regexp.MustCompile(`(?i)^(.*)(history|instances)$`)

// hubTable is how the runtime writes one of a hub's two tables.
type hubTable struct {
	column string
	rowKey *regexp.Regexp
	// pair ends the name of the other.
	pair string
}

var hubTables = map[string]hubTable{
	"history":   {column: "ExecutionId", rowKey: regexp.MustCompile(`^([0-9A-Fa-f]{16}|sentinel)$`), pair: "Instances"},
	"instances": {column: "RuntimeStatus", rowKey: regexp.MustCompile(`^$`), pair: "History"},
}

// isIn reports whether the first rows of a table have one that the runtime wrote.
func (h hubTable) isIn(ctx context.Context, in *table.Table) (found, empty bool, err error) {
	rows, err := firstRows(ctx, in, table.Plan{Spans: []table.Span{{}}, TimeProperty: h.column})
	found = slices.ContainsFunc(rows, func(row table.Row) bool { return row.Type != "" && h.rowKey.MatchString(row.Row) })
	return found, len(rows) == 0, err
}

// isHubTable reports whether a table is one of a pair, and has the runtime's columns. An empty
// table goes by the columns of the other. If the other cannot be read, it counts as there.
func (t Target) isHubTable(ctx context.Context, name string) (bool, error) {
	parts := hubTableName.FindStringSubmatch(name)
	if parts == nil {
		return false, nil
	}
	own := hubTables[strings.ToLower(parts[2])]
	pair := t.Client.Table(parts[1] + own.pair)
	found, empty, err := own.isIn(ctx, t.Client.Table(name))
	switch {
	case err != nil:
		return false, err
	case found:
		_, err := pair.Clock(ctx)
		return !fault.Is(err, table.Missing), ctx.Err()
	case empty && table.ValidName(parts[1]+own.pair):
		found, _, err = hubTables[strings.ToLower(own.pair)].isIn(ctx, pair)
		// An empty table has no row to lose, but it can be dropped.
		if fault.Is(err, table.Missing) || !t.Rule.Drop {
			err = nil
		}
		return found, err
	default:
		return false, nil
	}
}

// leaveOutHubTables moves a hub's tables from Tables to leftOut. One that
// cannot be read now stays, and is looked at again right before its sweep.
func (t *Target) leaveOutHubTables(ctx context.Context) {
	ctx, cancel := withCheckTime(ctx)
	defer cancel()
	isHub, errs := parallel.Map(t.Tables, state.ReadsAtOnce, func(name string) (bool, error) { return t.isHubTable(ctx, name) })
	var others []string
	for i, name := range t.Tables {
		if isHub[i] && errs[i] == nil {
			t.leftOut = append(t.leftOut, name)
		} else {
			others = append(others, name)
		}
	}
	t.Tables = others
}

func hubProblem(tables ...string) *fault.Problem {
	return &fault.Problem{
		Cause:  DurableTable,
		Detail: fmt.Sprintf("a task hub of Durable Functions keeps its instances in %s, and those that still run would lose their events and state", rule.List(tables)),
		Fix:    "purge finished instances through Durable Functions",
	}
}

func leftOutWarning(tables ...string) *fault.Problem {
	warning := hubProblem(tables...)
	warning.Detail = "left out, since a task hub of Durable Functions keeps its instances there: " + rule.List(tables)
	return warning
}
