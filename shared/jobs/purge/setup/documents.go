package setup

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"sexton/shared/azure/state"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/durable/deletions"
)

// confirmDeadline is how long a command waits for the record of deletes at its end.
const confirmDeadline = 10 * time.Second

// documents is Sexton's container in one account, with the writer of its record of deletes.
type documents struct {
	store  *state.Store
	record *deletions.Log
}

func openDocuments(place state.Place, keepDays int, log *slog.Logger) (*documents, error) {
	store, err := place.Open()
	if err != nil {
		return nil, err
	}
	return &documents{store: store, record: deletions.NewLog(store, keepDays, log)}, nil
}

func (d *documents) Close() {
	d.record.Close()
	d.store.Close()
}

// documents returns where the hub's documents are written.
func (h *Hub) documents() (*documents, error) {
	if err := h.Config.Documents.Err; err != nil {
		return nil, err
	}
	return h.session.documents[h.Config.Documents.Value.Account].Get()
}

// Prepare makes sure that the hub's deletes can be recorded. The notice says so if it made
// the container. It leaves an outage to the run, in which no delete is sent before its record.
func (p *Pipeline) Prepare(ctx context.Context) (notice string, refusal error) {
	notice, err := p.documents.store.Prepare(ctx)
	if p.Settings.RecordDeletes && fault.Is(err, fault.Settings) {
		return notice, err
	}
	return notice, nil
}

// ExpireRecord deletes the old pages of the record of deletes. A failure costs only their storage, so it is logged.
func (p *Pipeline) ExpireRecord(ctx context.Context, log *slog.Logger) {
	err := fault.Guard(func() error { return p.documents.record.Expire(ctx) })
	if err != nil && p.Settings.RecordDeletes {
		log.LogAttrs(ctx, slog.LevelWarn, "record not expired", fault.Of(err).Attrs()...)
	}
}

// prepared returns each hub's pipeline, or why the hub may not delete. It fails if none may.
func (s *Session) prepared(ctx context.Context, hubs []*Hub) (pipelines []*Pipeline, errs []error, err error) {
	notices := make([]string, len(hubs))
	pipelines, errs = eachHub(hubs, func(hub *Hub) (*Pipeline, error) {
		p, err := hub.Pipeline()
		if err == nil {
			notices[slices.Index(hubs, hub)], err = p.Prepare(ctx)
		}
		if err != nil {
			return nil, err
		}
		return p, nil
	})
	for _, notice := range notices {
		if notice != "" && s.config.Notify != nil {
			s.config.Notify(notice)
		}
	}
	if !slices.Contains(errs, nil) {
		return nil, nil, config.Join(errs...)
	}
	return pipelines, errs, nil
}

// Recorded is what a command has put into the record of deletes.
type Recorded struct {
	// Span is the range to restore, to undo the command.
	deletions.Span
	// Unconfirmed says that the record names some blobs without their outcome.
	Unconfirmed bool `json:"record_unconfirmed"`
}

// closeRecord waits for the record's last writes, even after Ctrl-C, and then expires its old pages.
func closeRecord(ctx context.Context, pipelines []*Pipeline, log *slog.Logger) (recorded Recorded) {
	flushing, cancel := context.WithTimeout(context.WithoutCancel(ctx), confirmDeadline)
	defer cancel()
	pipelines = slices.DeleteFunc(slices.Clone(pipelines), func(p *Pipeline) bool { return p == nil })
	for _, p := range pipelines {
		recorded.Unconfirmed = p.documents.record.Flush(flushing) != nil || recorded.Unconfirmed
		recorded.Span = recorded.Join(p.documents.record.Written())
	}
	for _, p := range pipelines {
		p.ExpireRecord(ctx, log)
	}
	return recorded
}
