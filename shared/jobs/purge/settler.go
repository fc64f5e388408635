package purge

import (
	"context"
	"log/slog"
	"sync"
)

// Settler runs the second and third stage in this process, with no queue between them.
type Settler struct {
	Deleter  Deleter
	Reporter Reporter
	// Observe sees every batch before it is reported.
	Observe func(Batch)
}

// Settle deletes the tombstones' blobs and reports every outcome at once.
func (s Settler) Settle(ctx context.Context, log *slog.Logger, tombstones []Tombstone) (Batch, error) {
	batch := s.Deleter.Run(ctx, log, tombstones)
	s.Observe(batch)
	now, later := batch.Results()
	_, err := Aggregate(ctx, log, s.Reporter, append(now, later...))
	return batch, err
}

// InPlace deletes and reports tombstones in a fetcher's own run, and counts them.
type InPlace struct {
	fetcher *Fetcher
	settler Settler
	log     *slog.Logger
	running context.Context //nolint:containedctx // a publisher's own context never ends

	mu      sync.Mutex
	tally   Tally
	reports ReportSummary
}

// InPlace returns the InPlace of the run that ends with running.
func (f *Fetcher) InPlace(running context.Context, settler Settler, log *slog.Logger) *InPlace {
	return &InPlace{fetcher: f, settler: settler, log: log, running: running}
}

// Publish is a [Publish]. Like the deleter it holds an outage's results back, here
// until the error backoff or the run ends, so that an outage cannot become a tight loop.
func (p *InPlace) Publish(ctx context.Context, tombstones []Tombstone) error {
	var batch Batch
	if !p.fetcher.slots.with(p.running, len(tombstones), func() { batch = p.settler.Deleter.Run(ctx, p.log, tombstones) }) {
		return nil // the next run fetches them again
	}
	p.settler.Observe(batch)
	p.mu.Lock()
	p.tally.Add(batch.Tally())
	p.mu.Unlock()
	now, later := batch.Results()
	if err := p.report(ctx, now); err != nil || later == nil {
		return err
	}
	sleep(p.running, p.fetcher.settings.ErrorBackoff)
	return p.report(ctx, later)
}

func (p *InPlace) report(ctx context.Context, results []Result) error {
	summary, err := Aggregate(ctx, p.log, p.settler.Reporter, results)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reports.Reported += summary.Reported
	p.reports.Refused += summary.Refused
	return err
}

// Counts returns the outcomes, and how many the scheduler took and refused. Call it after the run.
func (p *InPlace) Counts() (Tally, ReportSummary) { return p.tally, p.reports }
