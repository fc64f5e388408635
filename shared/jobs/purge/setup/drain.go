package setup

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"

	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/core/result"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/status"
)

// Result is what a drain did, in sum and for each hub.
type Result struct {
	purge.DrainSummary
	Seconds float64 `json:"seconds"`
	// RecordKept is always true: no tombstone goes unless its leftover is recorded.
	RecordKept bool `json:"record_kept"`
	Recorded
	Error *fault.Error `json:"error,omitempty"`
	Run   result.Run   `json:"run"`
	Hubs  []HubResult  `json:"hubs"`
	// StatusErr is why the status does not show this drain.
	StatusErr error `json:"-"`
}

// HubResult is what a drain did for one hub.
type HubResult struct {
	Hub string `json:"hub"`
	purge.DrainSummary
	Error *fault.Error `json:"error,omitempty"`
	// SentBack is set while tombstones of this or an earlier run wait for a fault to be cured.
	SentBack *status.SentBack `json:"sent_back,omitempty"`
	// Err is Error with the text of wrong settings.
	Err error `json:"-"`
}

func hubResult(hub *Hub, summary purge.DrainSummary, err error) HubResult {
	one := HubResult{Hub: hub.Name(), DrainSummary: summary, Err: err}
	if err != nil {
		one.Error = fault.Of(err)
	}
	return one
}

// endings lists a drain's endings from the best to the worst, which is that of the whole.
var endings = []purge.Ending{"", purge.NothingDue, purge.OnlyFailing, purge.LimitReached, purge.Failed, purge.Interrupted}

// Selected returns the hubs that [Config.Only] picks, unless none of them can run.
func (s *Session) Selected() ([]*Hub, error) {
	hubs, err := s.Picked()
	var errs []error
	for _, hub := range hubs {
		errs = append(errs, s.config.pipelineErr(hub.Config))
	}
	if err == nil && !slices.Contains(errs, nil) {
		return nil, config.Join(errs...)
	}
	return hubs, err
}

func targetOf(hubs []*Hub) string {
	if len(hubs) == 1 {
		return hubs[0].Target()
	}
	var names []string
	for _, hub := range hubs {
		names = append(names, hub.Name())
	}
	return "hubs " + strings.Join(names, ", ")
}

// RunOnce drains the hubs side by side: it runs all three stages in this process until
// nothing is due. The error is that of the first hub that failed. If no hub could
// start, the result has no hubs.
func (s *Session) RunOnce(ctx context.Context, log *slog.Logger) (Result, error) {
	hubs, err := s.Selected()
	if err != nil {
		return Result{}, err
	}
	drained := Result{Run: result.Start(Name, targetOf(hubs)), RecordKept: true}
	pipelines, unusable, err := s.prepared(ctx, hubs)
	if err != nil {
		return Result{}, err
	}
	options := purge.DrainOptions{Limit: purge.NewDeleteLimit(s.config.MaxDeletes), MaxOutage: s.config.MaxOutage}
	drains := map[*Hub]*purge.Drain{}
	var running []*purge.Drain
	for i, hub := range hubs {
		if p := pipelines[i]; p != nil {
			drains[hub] = purge.NewDrainWith(p.Fetcher, p.Settler(status.Drain), log.With(slog.String("hub", hub.Name())), options)
			running = append(running, drains[hub])
		}
	}
	s.draining.Store(&running)
	summaries, errs := eachHub(hubs, func(hub *Hub) (purge.DrainSummary, error) {
		if drains[hub] == nil {
			return purge.DrainSummary{Ending: purge.Failed, Tally: purge.NewTally()}, unusable[slices.Index(hubs, hub)]
		}
		summary, err := drains[hub].Run(ctx)
		// A drain that was stopped before any outcome has learnt nothing, so the last state stands.
		if summary.Ending != purge.Interrupted || summary.Total() > 0 {
			hub.Status().Ended(runOf(summary), err)
		}
		return summary, err
	})
	drained.Recorded = closeRecord(ctx, pipelines, log)
	sentBack, statusErrs := eachHub(hubs, func(hub *Hub) (*status.SentBack, error) {
		if err := hub.FlushStatus(ctx); err != nil || drains[hub] == nil || ctx.Err() != nil {
			return nil, err
		}
		return hub.sentBack(ctx)
	})

	drained.DrainSummary, drained.StatusErr, err = sumOf(summaries), cmp.Or(statusErrs...), cmp.Or(errs...)
	left := drained.Rows(purge.Retry) > 0 || drained.Unreported > 0 || drained.Ending == purge.OnlyFailing
	for i, hub := range hubs {
		drained.Hubs = append(drained.Hubs, hubResult(hub, summaries[i], errs[i]))
		drained.Hubs[i].SentBack = sentBack[i]
		// Without the status, only a success shows that nothing waits in the scheduler's backoff.
		unseen := statusErrs[i] != nil && hub.Config.Timing.Value.RecordDeletes && summaries[i].Rows(purge.Deleted) == 0
		left = left || sentBack[i] != nil || unseen
	}
	drained.Run = drained.Run.End(ctx, err, left)
	drained.Seconds, drained.Error = drained.Run.EndedAt.Sub(drained.Run.StartedAt).Seconds(), drained.Run.Error
	return drained, err
}

func runOf(summary purge.DrainSummary) status.Run {
	run := status.Run{Function: status.Drain, Published: int(summary.Total())}
	if summary.Starved {
		run.Cause = status.WindowFull
	}
	return run
}

func sumOf(summaries []purge.DrainSummary) purge.DrainSummary {
	sum := purge.DrainSummary{Tally: purge.NewTally()}
	for _, summary := range summaries {
		sum.Add(summary.Tally)
		sum.Unreported += summary.Unreported
		sum.Approximate, sum.Starved = sum.Approximate || summary.Approximate, sum.Starved || summary.Starved
		if slices.Index(endings, summary.Ending) > slices.Index(endings, sum.Ending) {
			sum.Ending = summary.Ending
		}
	}
	return sum
}

// Progress returns the counts of the drain that is under way, and any failure that it is waiting out.
func (s *Session) Progress() (sum purge.DrainSummary, waitingOut *fault.Error) {
	var summaries []purge.DrainSummary
	if drains := s.draining.Load(); drains != nil {
		for _, drain := range *drains {
			summaries = append(summaries, drain.Summary())
			if failure := drain.WaitingOut(); failure != nil {
				waitingOut = failure
			}
		}
	}
	return sumOf(summaries), waitingOut
}
