package purgecmd

import (
	"context"
	"log/slog"
	"sync"

	"sexton/functions/aggregator"
	"sexton/functions/deleter"
	"sexton/functions/fetcher"
	"sexton/shared/azure/bus"
	"sexton/shared/azure/host"
	"sexton/shared/core/config"
	"sexton/shared/jobs/purge/setup"
)

// Functions implements [job.Session]. A hub with wrong settings fails only its own part of the fetcher.
func (s session) Functions() ([]host.Function, error) {
	hubs, hubsErr := s.Selected()
	sender, senderErr := s.Sender()
	if err := config.Join(senderErr, hubsErr); err != nil {
		return nil, err
	}
	s.logWarnings()
	fetchers, deleters, aggregators := map[string]host.Function{}, map[string]deleter.Function{}, map[string]aggregator.Function{}
	for _, hub := range hubs {
		p, err := hub.Pipeline()
		if err != nil {
			fetchers[labelOf(hub, fetchers)] = fetcher.Unusable(hub.Status(), err)
			continue
		}
		id := bus.Hub(hub.ID())
		queues := sender.For(id, p.Settings)
		fetchers[hub.Name()] = s.fetcherOf(hub, p, queues)
		deleters[hub.Name()] = deleter.Function{Hub: id, Deleter: p.Deleter(deleter.Name), Sender: queues, ErrorBackoff: p.Settings.ErrorBackoff, Status: hub.Status()}
		aggregators[hub.Name()] = aggregator.Function{Hub: id, Reporter: p.Scheduler, Status: hub.Status(), RetryFor: p.Settings.RedeliverAfter}
	}
	if len(hubs) > 1 {
		return []host.Function{fetcher.ForHubs(fetchers), deleter.ForHubs(deleters), aggregator.ForHubs(aggregators)}, nil
	}
	name := hubs[0].Name()
	return []host.Function{
		ofOneHub(name, fetchers[name]),
		ofOneHub(name, host.Function{Name: deleter.Name, Run: deleters[name].Run}),
		ofOneHub(name, host.Function{Name: aggregator.Name, Run: aggregators[name].Run}),
	}, nil
}

// fetcherOf returns one hub's fetcher. Without queues it deletes and reports by itself.
func (s session) fetcherOf(hub *setup.Hub, p *setup.Pipeline, queues *bus.Sender) host.Function {
	function := fetcher.Function{Fetcher: p.Fetcher, Settings: p.Settings, Sender: queues, Settler: p.Settler(fetcher.Name), Status: hub.Status(), Next: s.NextRun}
	return host.Function{Name: fetcher.Name, Run: func(ctx context.Context, request *host.Request) (host.Summary, error) {
		notice, err := p.Prepare(ctx)
		if notice != "" {
			request.Log.Info("container made", slog.String("notice", notice))
		}
		if err != nil {
			return fetcher.Unusable(hub.Status(), err).Run(ctx, request)
		}
		var expiry sync.WaitGroup
		defer expiry.Wait()
		expiry.Go(func() { p.ExpireRecord(ctx, request.Log) })
		return function.Run(ctx, request)
	}}
}

// labelOf keeps a hub that is refused for its name from taking the place of the other.
func labelOf(hub *setup.Hub, taken map[string]host.Function) string {
	if _, repeated := taken[hub.Name()]; repeated {
		return hub.Config.Setting("")
	}
	return hub.Name()
}

// ofOneHub names an app's only hub in every line of a function.
func ofOneHub(name string, function host.Function) host.Function {
	hub := slog.String("hub", name)
	return host.Function{Name: function.Name, Run: func(ctx context.Context, request *host.Request) (host.Summary, error) {
		request.Log = request.Log.With(hub)
		summary, err := function.Run(ctx, request)
		return append(summary, hub), err
	}}
}

func (s session) logWarnings() {
	for _, warning := range s.Warnings() {
		s.log.Warn("check the settings", slog.String("problem", warning.Detail), slog.String("fix", warning.Mend))
	}
}
