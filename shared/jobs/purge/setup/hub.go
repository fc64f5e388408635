package setup

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"sexton/shared/azure/state"
	"sexton/shared/core/digest"
	"sexton/shared/core/fault"
	"sexton/shared/core/lazy"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/leftovers"
	"sexton/shared/jobs/purge/status"
)

// statusDeadline is how long a command waits for its last status write.
const statusDeadline = 2 * time.Second

// Hub is one task hub with its clients, each made on first use.
type Hub struct {
	Config HubConfig

	session   *Session
	scheduler *lazy.Client[*scheduler.Client]
	payloads  *lazy.Client[*payload.Store]
	status    *lazy.Client[*status.Recorder]
}

// ID stands for the scheduler and task hub. It is empty if their settings are wrong.
func (h *Hub) ID() string { return h.Config.ID() }

// Name is the hub's name for --hub.
func (h *Hub) Name() string { return h.Config.Name }

// Record is how stored documents name the hub.
func (h *Hub) Record() purge.Hub { return purge.Hub{ID: h.ID(), Name: h.Name()} }

// Target names the task hub and the container.
func (h *Hub) Target() string {
	return "task hub " + h.Config.Scheduler.Value.TaskHub + ", container " + h.Config.Payloads.Value.Container
}

// Scheduler returns the task hub's client.
func (h *Hub) Scheduler() (*scheduler.Client, error) { return h.scheduler.Get() }

// Payloads returns the hub's payload account.
func (h *Hub) Payloads() (*payload.Store, error) { return h.payloads.Get() }

// Status returns the writer of the hub's status. It records nothing where there is nowhere to write.
func (h *Hub) Status() *status.Recorder {
	recorder, _ := h.status.Get() // never fails
	return recorder
}

func (h *Hub) openStatus(log *slog.Logger) *status.Recorder {
	var store *state.Store
	// Wrong settings fail the pipeline.
	if documents, err := h.documents(); err == nil && h.ID() != "" {
		store = documents.store
	}
	return status.NewRecorder(store, h.Record(), h.statusSettings(), log.With(slog.String("hub", h.Name())))
}

// statusSettings is zero if the hub's settings are wrong.
func (h *Hub) statusSettings() status.Settings {
	payloads, err := h.Payloads()
	if err != nil {
		return status.Settings{}
	}
	settings := fmt.Sprint(h.Config.Payloads.Value, h.Config.Documents.Value.Account, h.Config.Timing.Value.RecordDeletes)
	return status.Settings{Digest: digest.V1(settings), Covers: payloads.CoversContainer}
}

// sentBack returns the tombstones that earlier runs sent back, and that nothing shows to be cured. It is nil if there are none.
func (h *Hub) sentBack(ctx context.Context) (*status.SentBack, error) {
	documents, err := h.documents()
	if err != nil {
		return nil, err
	}
	document, err := status.LoadHub(ctx, documents.store, h.ID())
	return document.SentBack(h.statusSettings()), err
}

// FlushStatus writes the status now, even after Ctrl-C.
func (h *Hub) FlushStatus(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statusDeadline)
	defer cancel()
	return h.Status().Flush(ctx)
}

// Pipeline is one hub's purge without the queues.
type Pipeline struct {
	Settings  purge.Settings
	Scheduler *scheduler.Client
	Payloads  *payload.Store
	Fetcher   *purge.Fetcher

	hub       *Hub
	documents *documents
}

// Pipeline returns the hub's three stages. Its Fetcher holds the hub's own rate, so keep it.
func (h *Hub) Pipeline() (*Pipeline, error) {
	err := h.session.config.pipelineErr(h.Config)
	p := &Pipeline{Settings: h.Config.Timing.Value, hub: h}
	if err == nil {
		p.Scheduler, err = h.Scheduler()
	}
	if err == nil {
		p.Payloads, err = h.Payloads()
	}
	if err == nil {
		p.documents, err = h.documents()
	}
	if err != nil {
		return nil, err
	}
	p.Fetcher = h.session.shares.Fetcher(p.Scheduler, p.Settings)
	return p, nil
}

// Deleter deletes in the name of a function or command.
func (p *Pipeline) Deleter(by string) purge.Deleter {
	return purge.Deleter{
		Preview: p.Payloads.Preview,
		DeleteAll: func(ctx context.Context, tombstones []purge.Tombstone) purge.Batch {
			return p.deleteAll(ctx, by, tombstones, p.Payloads.Check)
		},
		Record: leftovers.Journal{Store: p.documents.store, Hub: p.hub.Record()}.Record,
	}
}

// Settler deletes and reports in this process, in the name of a function or command.
func (p *Pipeline) Settler(by string) purge.Settler {
	backoff := p.Settings.ErrorBackoff
	if by == status.Drain {
		backoff = 0 // a drain waits by itself, and holds nothing back for the app
	}
	return purge.Settler{
		Deleter:  p.Deleter(by),
		Reporter: p.Scheduler,
		Observe:  func(batch purge.Batch) { p.hub.Status().Count(by, batch, backoff) },
	}
}

// ByContainer groups the hubs that share a payload container. A hub whose payload settings are wrong stands alone.
func ByContainer(hubs []*Hub) (groups [][]*Hub) {
	for _, hub := range hubs {
		scope := hub.Config.Payloads
		i := slices.IndexFunc(groups, func(group []*Hub) bool {
			other := group[0].Config.Payloads
			return scope.Err == nil && other.Err == nil && scope.Value.Container == other.Value.Container &&
				scope.Value.Accounts[0].Endpoint == other.Value.Accounts[0].Endpoint
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], hub)
	}
	return groups
}

// eachHub runs work for the hubs side by side, and returns its results and errors in their order.
func eachHub[Result any](hubs []*Hub, work func(*Hub) (Result, error)) ([]Result, []error) {
	results, errs := make([]Result, len(hubs)), make([]error, len(hubs))
	var running sync.WaitGroup
	for i, hub := range hubs {
		running.Go(func() {
			errs[i] = fault.Guard(func() (err error) {
				results[i], err = work(hub)
				return err
			})
		})
	}
	running.Wait()
	return results, errs
}
