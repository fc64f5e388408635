package purge

import (
	"context"
	"slices"

	"sexton/shared/core/fault"
	"sexton/shared/core/metrics"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge/documents"
	"sexton/shared/jobs/purge/status"
)

// Metrics is what `sexton run` counts of the purge, by hub. The zero Metrics counts nothing.
type Metrics struct {
	windowPercent, drained metrics.Gauge
	causes                 metrics.Counter
	counters               []metrics.Counter
}

// counted lists the counters. Without queues, no tombstone overflows.
var counted = []struct {
	name, help string
	of         func(Fetched) int64
}{
	{"fetches", "Requests for due tombstones.", func(f Fetched) int64 { return int64(f.Fetches) }},
	{"fetched", "Tombstones served, counted each time.", func(f Fetched) int64 { return int64(f.Fetched) }},
	{"published", "Tombstones taken up.", func(f Fetched) int64 { return int64(f.Published) }},
	{"unpublished", "Tombstones whose results could not be reported.", func(f Fetched) int64 { return int64(f.Unpublished) }},
	{"reported", "Results that the scheduler took.", func(f Fetched) int64 { return int64(f.Reports.Reported) }},
	{"refused", "Results that the scheduler refused.", func(f Fetched) int64 { return int64(f.Reports.Refused) }},
	{"deleted", "Blobs deleted.", func(f Fetched) int64 { return f.Tally.Causes[payload.Deleted] }},
	{"bytes_deleted", "The size of the blobs deleted.", func(f Fetched) int64 { return f.Tally.BytesDeleted }},
	{"absent", "Blobs that were already gone.", func(f Fetched) int64 { return f.Tally.Causes[payload.Absent] }},
	{"container_missing", "Absent blobs whose container was missing.", func(f Fetched) int64 { return f.Tally.ContainerMissing }},
	{"unmarked", "Blobs left because nothing proves them the scheduler's.", func(f Fetched) int64 { return f.Tally.Causes[payload.Unmarked] }},
	{"other_owner", "Blobs left because another owner has marked them.", func(f Fetched) int64 { return f.Tally.OtherOwner }},
	{"retry", "Tombstones handed back for another try.", func(f Fetched) int64 { return f.Tally.With(scheduler.Retry) }},
	{"quarantined", "Tombstones given up for good.", func(f Fetched) int64 { return f.Tally.With(scheduler.Quarantined) }},
}

// countedCauses lists what can become of a tombstone.
var countedCauses = slices.Concat(
	asText(
		payload.Deleted, payload.Absent, payload.Unmarked, payload.UnmarkedKept, payload.OtherOwner, payload.Leased, payload.Immutable, payload.Unrecorded,
		payload.UnknownPrefix, payload.OutOfScope, payload.LegacyToken, payload.MalformedToken, payload.OversizedToken, payload.UnsafeName, payload.RefusedName),
	asText(
		fault.Denied, fault.NoToken, fault.NotFound, fault.Conflict, fault.Changed, fault.BadRequest, fault.TooLarge, fault.Throttled,
		fault.ServerError, fault.Redirected, fault.Timeout, fault.Network, fault.Canceled, fault.BadReply, fault.Internal))

// NewMetrics declares the metrics of the picked hubs.
func NewMetrics(declare *metrics.Job, stored *documents.Documents) Metrics {
	hubs, _ := stored.Hubs.Picked() // a wrong --hub has stopped the command
	byHub := metrics.Label{Name: "hub", Values: hub.Names(hubs)}
	declare.State("hub", asText(status.States...), "1 for the state that `sexton status` shows.", func(ctx context.Context) map[string]string {
		return stateOfEach(ctx, stored, hubs)
	})
	m := Metrics{
		windowPercent: declare.Gauge("window_percent", "How full the last run's fetches were, on average.", byHub),
		drained:       declare.Gauge("drained", "1 if the last run ended with no tombstone due.", byHub),
		causes:        declare.Counter("causes", "Outcomes by their cause.", byHub, metrics.Label{Name: "cause", Values: countedCauses}),
	}
	for _, counter := range counted {
		m.counters = append(m.counters, declare.Counter(counter.name, counter.help, byHub))
	}
	return m
}

func (m *Metrics) count(hubName string, run Fetched) {
	m.windowPercent.Set(int64(run.WindowPercent), hubName)
	m.drained.Set(metrics.OneIf(run.Drained), hubName)
	for i, counter := range m.counters {
		counter.Add(counted[i].of(run), hubName)
	}
	for cause, count := range run.Tally.Causes {
		m.causes.Add(count, hubName, string(cause))
	}
}

// stateOfEach reads the status. A hub whose status cannot be read is failing.
func stateOfEach(ctx context.Context, stored *documents.Documents, hubs []hub.Config) map[string]string {
	shown, _ := stored.Status(ctx)
	byName := map[string]string{}
	for _, h := range hubs {
		byName[h.Name] = string(status.Failing)
		if i := slices.IndexFunc(shown.Hubs, func(other documents.HubStatus) bool { return other.Hub == h.Ref() }); i >= 0 {
			byName[h.Name] = string(shown.Hubs[i].State)
		}
	}
	return byName
}

func asText[Text ~string](values ...Text) (texts []string) {
	for _, value := range values {
		texts = append(texts, string(value))
	}
	return texts
}
