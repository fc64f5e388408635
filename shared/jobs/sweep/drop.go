package sweep

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"time"

	"sexton/shared/azure/table"
)

// contents is what a scan has found in a table. Two are equal if no row came, went or changed between them.
type contents struct {
	allOld bool
	rows   int64
	// sum adds up a hash of each row's keys and last write.
	sum uint64
}

var contentsSeed = maphash.MakeSeed()

// drop deletes the table if all of its rows are old. Unless the result says that they were, the table goes by row.
func (t *tableRun) drop(ctx context.Context) (found contents, err error) {
	if t.run.target.Rule.DryRun {
		found, err = t.scanAllOld(ctx, nil)
	} else {
		found, err = t.archiveAndDrop(ctx)
	}
	// A table that is too large to scan in one run would never go, so it goes row by row.
	if err != nil && t.first && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		t.byRow.Store(true)
	}
	return found, err
}

// archiveAndDrop scans right before each request, and never from a checkpoint, since storage has no condition for a drop.
func (t *tableRun) archiveAndDrop(ctx context.Context) (found contents, err error) {
	archives := t.run.target.Rule.archive != ""
	if archives {
		if found, err = t.scanAllOld(ctx, t.archive); !found.allOld {
			return contents{}, err
		}
	}
	dropped, refusal, err := t.table().DropIf(ctx, func() (bool, error) {
		now, err := t.scanAllOld(ctx, nil)
		// A table that differs from its archive goes by row, which copies each row as it is now.
		if !now.allOld || archives && now != found {
			return false, err
		}
		found = now
		return true, nil
	})
	if refusal != nil {
		t.notDropped = &Problem{
			Cause: DropRefused, Detail: fmt.Sprintf("%s could not be dropped (%v), so it is swept row by row", t.from.Table, refusal),
			Fix: "check that the account's key, SAS or role may delete tables",
		}
	}
	if !dropped {
		return contents{}, err
	}
	return found, nil
}

// scanAllOld reads the table up to its first row that the rule would keep.
func (t *tableRun) scanAllOld(ctx context.Context, archive func(context.Context, []table.Row, time.Time) error) (contents, error) {
	scanning, stop := context.WithCancel(ctx)
	defer stop()
	plan := t.plan()
	plan.Spans, plan.DryRun, plan.Archive = []table.Span{{}}, true, archive
	plan.Judge = func(row table.Row) table.Verdict {
		verdict := t.run.target.Rule.judge(row, t.run.target.Cutoff)
		if verdict != table.Delete {
			stop()
		}
		return verdict
	}
	type version struct {
		key     table.Key
		written int64
	}
	var sum uint64
	plan.OnSelect = func(row table.Row) { sum += maphash.Comparable(contentsSeed, version{row.Key, row.Time.UnixNano()}) }
	scan := t.table().NewDeletion(plan)
	t.scan.Store(scan)
	err := scan.Run(scanning)
	if scan.Counts().Kept > 0 {
		return contents{}, nil
	}
	return contents{allOld: err == nil, rows: scan.Counts().Selected, sum: sum}, err
}
