package setup

import (
	"slices"

	"golang.org/x/time/rate"

	"sexton/shared/azure/state"
	"sexton/shared/azure/storage"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/collect"
	"sexton/shared/jobs/collect/internal/removal"
)

// Session is one container, and the clients of every hub.
type Session struct {
	// Progress is where the command that is under way stands.
	Progress collect.Progress

	// hub is the one whose settings gave the container.
	hub      hub.Config
	keepDays int
	payloads *payload.Store
	clients  []*scheduler.Client
	// stores has Sexton's documents. The first is the one that is written to.
	stores []*state.Store
	notify func(string)
	// source gets its spool for each pass.
	source collect.Source
}

// Open returns a session on the container of the hub with that id. It sends no request.
func (c *Config) Open(hubID string) (*Session, error) {
	picked := slices.IndexFunc(c.hubs, func(hub hub.Config) bool { return hub.ID() == hubID })
	if picked < 0 {
		return nil, collect.ErrOtherHubs
	}
	here := c.hubs[picked].Payloads.Value
	// Any hub of this container may have live blobs in additional accounts of its own.
	for i, hub := range c.hubs {
		if other := hub.Payloads.Value; i != picked && sameContainer(here, other) {
			here.Accounts = slices.Concat(here.Accounts, other.Accounts[1:])
		}
	}
	payloads, err := payload.Open(here, storage.ClientOptions(removal.Connections))
	if err != nil {
		return nil, err
	}
	s := &Session{hub: c.hubs[picked], keepDays: c.keepDays, payloads: payloads, notify: c.Notify}
	if s.notify == nil {
		s.notify = func(string) {}
	}
	for _, place := range s.hub.Places() {
		store, err := place.Open()
		if err != nil {
			s.Close()
			return nil, err
		}
		s.stores = append(s.stores, store)
	}
	s.source = collect.Source{Account: accountOf(here), ContainerName: here.Container, Container: payloads.Inventory(), Progress: &s.Progress}
	pace := rate.NewLimiter(rate.Inf, 1)
	if c.SchedulerRate > 0 {
		pace = rate.NewLimiter(rate.Limit(c.SchedulerRate), 1)
	}
	for _, hub := range c.hubs {
		client, err := scheduler.New(hub.Scheduler.Value)
		if err != nil {
			s.Close()
			return nil, &collect.ScanError{Hub: hub.Name, Err: err}
		}
		s.clients = append(s.clients, client)
		s.source.Hubs = append(s.source.Hubs, collect.Hub{
			ID: hub.ID(), Name: hub.Name, WritesHere: sameContainer(here, hub.Payloads.Value), Reader: client.Reader(pace),
		})
	}
	return s, nil
}

// Target names the container.
func (s *Session) Target() string { return s.source.Account + "/" + s.source.ContainerName }

// Setting returns the name under which the container's hub reads a setting.
func (s *Session) Setting(name string) string { return s.hub.Setting(name) }

// Close closes the clients.
func (s *Session) Close() {
	for _, client := range s.clients {
		client.Close()
	}
	for _, store := range s.stores {
		store.Close()
	}
	s.payloads.Close()
}
