package purgecmd

import (
	"context"
	"log/slog"
	"slices"

	"sexton/functions/fetcher"
	"sexton/handler/internal/job"
	"sexton/shared/azure/host"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/core/metrics"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/setup"
	"sexton/shared/jobs/purge/status"
)

// Each hub has its own, so that a slow hub delays no other.
func (s session) Timers() ([]job.Timer, error) {
	if !s.configured {
		return nil, nil
	}
	hubs, err := s.Picked()
	if err != nil {
		return nil, err
	}
	s.logWarnings()
	var timers []job.Timer
	fetchers := map[string]host.Function{}
	for _, hub := range hubs {
		timer := s.timerOf(hub)
		timer.Hub = labelOf(hub, fetchers)
		timers, fetchers[timer.Hub] = append(timers, timer), timer.Function
	}
	return timers, nil
}

func (s session) timerOf(hub *setup.Hub) job.Timer {
	hasSchedule, scheduleErr := s.HasSchedule()
	p, err := hub.Pipeline()
	err = config.Join(err, scheduleErr)
	// An operator's own schedule may be meant to keep the purge out of certain hours.
	timer := job.Timer{Next: s.NextRun, AtStart: !hasSchedule, Err: err, Finish: func(ctx context.Context) {
		if err := hub.FlushStatus(ctx); err != nil {
			s.log.LogAttrs(ctx, slog.LevelWarn, "status not written", append(fault.Of(err).Attrs(), slog.String("hub", hub.Name()))...)
		}
	}}
	if err != nil {
		timer.Function = fetcher.Unusable(hub.Status(), err)
	} else {
		timer.Function = s.fetcherOf(hub, p, nil)
	}
	// Whoever sees a run's summary line must find that run in the status and its gauge.
	run := timer.Function.Run
	timer.Function.Run = func(ctx context.Context, request *host.Request) (host.Summary, error) {
		summary, err := run(ctx, request)
		if ctx.Err() == nil {
			_ = hub.FlushStatus(ctx) // the background writer tries again, and logs a failure
		}
		return summary, err
	}
	return timer
}

// Without queues, no tombstone overflows.
func (s session) Metrics(m *metrics.Job) {
	byHub := metrics.Label{Name: "hub"}
	hubs, _ := s.Picked() // Timers has returned the error
	for _, hub := range hubs {
		byHub.Values = append(byHub.Values, hub.Name())
	}
	m.State("hub", asText(gaugeStates), "1 for the state that `sexton status` shows.", func(ctx context.Context) map[string]string { return s.stateOfEach(ctx, hubs) })
	summary := m.Lines(fetcher.Name, byHub, "summary")
	summary.Last("window_percent", "How full the last run's fetches were, on average.")
	summary.Last("drained", "1 if the last run ended with no tombstone due.")
	summary.Sum("fetches", "Requests for due tombstones.")
	summary.Sum("fetched", "Tombstones served, counted each time.")
	summary.Sum("published", "Tombstones taken up.")
	summary.Sum("unpublished", "Tombstones whose results could not be reported.")
	summary.Sum("reported", "Results that the scheduler took.")
	summary.Sum("refused", "Results that the scheduler refused.")
	summary.Sum("deleted", "Blobs deleted.")
	summary.Sum("bytes_deleted", "The size of the blobs deleted.")
	summary.Sum("absent", "Blobs that were already gone.")
	summary.Sum("container_missing", "Absent blobs whose container was missing.")
	summary.Sum("unmarked", "Blobs left because nothing proves them the scheduler's.")
	summary.Sum("other_owner", "Blobs left because another owner has marked them.")
	summary.Sum("retry", "Tombstones handed back for another try.")
	summary.Sum("quarantined", "Tombstones given up for good.")
	summary.SumGroup("causes", "cause", asText(countedCauses), "Outcomes by their cause.")
}

// stateOfEach reads the status. A hub whose status cannot be read is failing.
func (s session) stateOfEach(ctx context.Context, hubs []*setup.Hub) map[string]string {
	shown, _ := s.Session.Status(ctx)
	byName := map[string]string{}
	for _, hub := range hubs {
		byName[hub.Name()] = string(status.Failing)
		if i := slices.IndexFunc(shown.Hubs, func(other setup.HubStatus) bool { return other.Hub == hub.Record() }); i >= 0 {
			byName[hub.Name()] = string(shown.Hubs[i].State)
		}
	}
	return byName
}

var gaugeStates = []status.State{
	status.NeverRun, status.Active, status.NotRunning, status.PurgeOff, status.Unsupported, status.BackingOff, status.Stalled, status.Failing,
}

// countedCauses lists what can become of a tombstone.
var countedCauses = []fault.Cause{
	purge.BlobDeleted, purge.BlobAbsent, purge.Unmarked, purge.OtherOwner,
	purge.UnknownPrefix, purge.OutOfScope, purge.Leased, purge.Immutable, purge.Unrecorded, purge.UnmarkedKept,
	purge.LegacyToken, purge.MalformedToken, purge.OversizedToken, purge.UnsafeName, purge.RefusedName,
	fault.Denied, fault.NoToken, fault.NotFound, fault.Conflict, fault.Changed, fault.BadRequest, fault.TooLarge, fault.Throttled,
	fault.ServerError, fault.Redirected, fault.Timeout, fault.Network, fault.Canceled, fault.BadReply, fault.Internal,
}

func asText[Text ~string](values []Text) (texts []string) {
	for _, value := range values {
		texts = append(texts, string(value))
	}
	return texts
}
