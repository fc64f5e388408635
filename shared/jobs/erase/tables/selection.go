package tables

import (
	"cmp"
	"context"
	"time"

	"sexton/shared/azure/table"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
)

// reportEvery is how often the deletes so far are reported as one batch. The
// deletion goes on while they are reported.
const reportEvery = 500 * time.Millisecond

// selection is one tenant's rows in one table.
type selection struct {
	table *table.Table
	plan  table.Plan
}

func (s selection) count(ctx context.Context) (erase.Tally, error) {
	s.plan.DryRun = true
	deletion := s.table.NewDeletion(s.plan)
	err := deletion.Run(ctx)
	return erase.Tally{Found: deletion.Counts().Selected}, err
}

// erase goes once over the rows, as fast as each partition's rate limit allows.
func (s selection) erase(ctx context.Context, report func(erase.Tally) error) (found bool, err error) {
	var refusal error
	s.plan.OnFailure = func(_ table.Key, failure *fault.Error) { refusal = cmp.Or(refusal, error(failure)) }
	deletion := s.table.NewDeletion(s.plan)
	var reported table.Counts
	var reportErr error
	reportProgress := func() {
		now, before := deletion.Counts(), reported
		reported = now
		err := report(erase.Tally{Found: now.Selected - before.Selected, Deleted: now.Deleted - before.Deleted, Refused: now.Failed - before.Failed})
		reportErr = cmp.Or(reportErr, err)
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- fault.Guard(func() error { return deletion.Run(ctx) }) }()
	ticks := time.NewTicker(reportEvery)
	defer ticks.Stop()
	for {
		select {
		case <-ticks.C:
			reportProgress()
			if reportErr != nil {
				stop() // keep looping, to report the deletes that are still under way
			}
		case err := <-ended:
			reportProgress()
			return reported.Selected > 0, cmp.Or(reportErr, err, refusal)
		}
	}
}
