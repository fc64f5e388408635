package setup

import (
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"sexton/shared/azure/bus"
	"sexton/shared/azure/storage"
	"sexton/shared/core/config"
	"sexton/shared/core/lazy"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/status"
)

// Session is the job with its clients, each made on first use. A method fails
// only with the problems of the settings that it needs.
type Session struct {
	config Config
	hubs   []*Hub
	shares *purge.Shares
	// documents has one entry for each account, since hubs share them.
	documents map[storage.Account]*lazy.Client[*documents]
	sender    *lazy.Client[*bus.Sender]
	draining  atomic.Pointer[[]*purge.Drain]
}

// Open returns a session, which sends no request yet. Log takes what happens
// in the background.
func (c *Config) Open(log *slog.Logger) *Session {
	s := &Session{
		config:    *c,
		documents: map[storage.Account]*lazy.Client[*documents]{},
		sender:    lazy.From(c.queues, func(queues bus.Settings) (*bus.Sender, error) { return bus.NewSender(queues, "", c.shared) }),
	}
	// One pool of connections bounds the idle ones of all hubs.
	pool := storage.ClientOptions(purge.MaxBlobsAtOnce)
	var timings []purge.Settings
	for _, settings := range c.Hubs {
		hub := &Hub{
			Config: settings, session: s,
			scheduler: lazy.From(settings.Scheduler, scheduler.New),
			payloads:  lazy.From(settings.Payloads, func(scope payload.Settings) (*payload.Store, error) { return payload.OpenWith(scope, pool) }),
		}
		for _, place := range settings.Places() {
			if s.documents[place.Account] == nil {
				s.documents[place.Account] = lazy.New(func() (*documents, error) { return openDocuments(place, c.KeepDays.Value, log) })
			}
		}
		hub.status = lazy.New(func() (*status.Recorder, error) { return hub.openStatus(log), nil })
		s.hubs, timings = append(s.hubs, hub), append(timings, settings.Timing.Value)
	}
	s.shares = purge.NewShares(c.shared, timings)
	return s
}

// Hubs returns every hub of the settings, also those whose settings are wrong. There is at least one.
func (s *Session) Hubs() []*Hub { return s.hubs }

// Select returns the hub of that name, or all for "".
func (s *Session) Select(name string) ([]*Hub, error) {
	if name == "" {
		return s.hubs, nil
	}
	if i := slices.IndexFunc(s.hubs, func(hub *Hub) bool { return strings.EqualFold(hub.Name(), strings.TrimSpace(name)) }); i >= 0 {
		return s.hubs[i : i+1], nil
	}
	return nil, s.hubFlagError("names no hub of the settings")
}

// SelectOne is [Session.Select] for a command that needs the name where there are several hubs.
func (s *Session) SelectOne(name string) (*Hub, error) {
	hubs, err := s.Select(name)
	if err != nil {
		return nil, err
	}
	if len(hubs) > 1 {
		return nil, s.hubFlagError("is needed, since there are several hubs")
	}
	return hubs[0], nil
}

func (s *Session) hubFlagError(text string) error {
	var names []string
	for _, hub := range s.hubs {
		names = append(names, hub.Name())
	}
	if list := strings.Join(names, ", "); list != "" {
		text += "; they are " + list
	}
	return &config.Error{Problems: []config.Problem{{Setting: "--hub", Text: text}}}
}

// namesHubs is false where only the host's account is given, and the records must say what hubs there are.
func (s *Session) namesHubs() bool {
	return s.hubs[0].Config.prefix != "" || len(s.hubs) > 1 || s.hubs[0].ID() != ""
}

// RecordsOf picks the stored records of the named hub, or for "" of every hub of the
// settings. Where the settings have no hub, it goes by the names in the records.
// The first release's records are those of the plain settings' hub.
func (s *Session) RecordsOf(name string) (purge.HubFilter, error) {
	if !s.namesHubs() {
		return func(hub purge.Hub) bool { return name == "" || strings.EqualFold(hub.Name, strings.TrimSpace(name)) }, nil
	}
	hubs, err := s.Select(name)
	if err != nil {
		return nil, err
	}
	ids := map[string]bool{}
	for _, hub := range hubs {
		if len(hubs) == 1 && hub.ID() == "" {
			return nil, hub.Config.Scheduler.Err
		}
		ids[hub.ID()] = true
	}
	ids[""] = name == "" || hubs[0].Config.prefix == ""
	return func(hub purge.Hub) bool { return ids[hub.ID] }, nil
}

// Sender returns the two queues. A hub sends through [bus.Sender.For].
func (s *Session) Sender() (*bus.Sender, error) { return s.sender.Get() }

// NextRun returns the schedule's first time after the given one, or zero if there is none.
func (s *Session) NextRun(after time.Time) time.Time { return s.config.schedule.Value.Next(after) }

// Close ends the background writes and closes the clients.
func (s *Session) Close() {
	s.sender.Close()
	for _, hub := range s.hubs {
		hub.status.Close()
		hub.scheduler.Close()
		hub.payloads.Close()
	}
	for _, documents := range s.documents {
		documents.Close()
	}
}
