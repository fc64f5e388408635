package scan

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/parallel"
	"sexton/shared/durable/scheduler"
)

const (
	historiesAtOnce = 32
	// historyTries covers an instance that starts between two calls.
	historyTries = 3
)

// HubCount is what a pass read of one hub.
type HubCount struct {
	Name      string `json:"name"`
	Instances int    `json:"instances"`
	Entities  int    `json:"entities"`
	// NoPayloads says that the hub refers to no payload at all, as the wrong hub might.
	NoPayloads bool `json:"no_payloads,omitempty"`
}

// hubScan marks every listed blob that one hub refers to.
type hubScan struct {
	pass  *Pass
	hub   Hub
	count HubCount
	// refersHere is set by a listed blob's name, and hasToken by a token of any container.
	refersHere, hasToken atomic.Bool

	mu   sync.Mutex
	hold *Hold
}

// instance is what the queries showed of one id.
type instance struct {
	created    time.Time
	unfinished bool
	// unlisted is its state's tokens whose blobs the listing lacks.
	unlisted []reference
}

func scanHub(ctx context.Context, pass *Pass, hub Hub) (*hubScan, error) {
	s := &hubScan{pass: pass, hub: hub, count: HubCount{Name: hub.Name}}
	pass.source.Progress.Begin(FindingInstances, hub.Name, 0)
	instances, err := s.readInstances(ctx)
	if err == nil {
		err = s.readHistories(ctx, instances)
	}
	if err == nil {
		err = s.readEntities(ctx)
	}
	s.count.NoPayloads = !s.hasToken.Load() && !s.refersHere.Load()
	// The hub has payloads, but not where its settings say.
	if err == nil && hub.WritesHere && s.hasToken.Load() && !s.refersHere.Load() {
		err = doubt(NoReference)
	}
	if placed, isPlaced := errors.AsType[*Error](err); isPlaced {
		return s, s.errorAt(placed.Row, placed.Err)
	}
	return s, s.errorAt("", err)
}

func (s *hubScan) errorAt(row string, err error) error {
	if err == nil {
		return nil
	}
	return &Error{Hub: s.hub.Name, Row: row, Err: err}
}

// mark marks the names in content. It returns the tokens that name this
// container, but a blob that the listing lacks.
func (s *hubScan) mark(content scheduler.Content) (unlisted []reference, err error) {
	findNames(content.Bytes, func(name key) {
		if s.pass.listed.mark(name) {
			s.refersHere.Store(true)
		}
	})
	if quotesUnknownToken(content.Bytes) {
		return nil, doubt(UnknownToken)
	}
	for _, token := range content.Tokens {
		to, readable := referenceIn(s.pass.source.ContainerName, token)
		if !readable {
			return nil, doubt(UnknownToken)
		}
		s.hasToken.Store(true)
		k, isPayload := keyOfName(to.name)
		listed := isPayload && s.pass.listed.mark(k)
		// Another hub's container can have the same name, in another account.
		if to.name != "" && !listed && s.hub.WritesHere {
			unlisted = append(unlisted, to)
		}
	}
	return unlisted, nil
}

func (s *hubScan) markInstance(row scheduler.Row) (unlisted []reference, err error) {
	if !row.Status.Known() {
		return nil, doubt(UnknownStatus)
	}
	return s.mark(row.Content)
}

func (s *hubScan) holdBack(id string, kind scheduler.Kind, since time.Time) error {
	if since.IsZero() {
		return doubt(NoTime)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hold == nil || since.Before(s.hold.Since) {
		s.hold = &Hold{Hub: s.hub.Name, ID: id, Entity: kind == scheduler.Entities, Since: since}
	}
	return nil
}

func (s *hubScan) walk(ctx context.Context, kind scheduler.Kind, see func(scheduler.Row) error) error {
	w := walk{reader: s.hub.Reader, kind: kind, now: s.now, see: func(page scheduler.Page) error {
		for _, row := range page.Rows {
			if err := see(row); err != nil {
				return s.errorAt(row.ID, err)
			}
		}
		_, err := s.mark(page.Rest)
		return err
	}}
	return w.run(ctx)
}

// now stands for the scheduler's clock, which cannot be read. Of two other clocks it
// takes the earlier, since a time in the future would keep a walk following its rows.
func (s *hubScan) now(ctx context.Context) (time.Time, error) {
	now, err := s.pass.source.Container.Now(ctx)
	if local := time.Now(); local.Before(now) {
		return local, err
	}
	return now, err
}

func (s *hubScan) readInstances(ctx context.Context) (map[string]instance, error) {
	instances := map[string]instance{}
	err := s.walk(ctx, scheduler.Instances, func(row scheduler.Row) error {
		unlisted, err := s.markInstance(row)
		// An instance that was unfinished at any sight counts as unfinished.
		if !instances[row.ID].unfinished {
			instances[row.ID] = instance{created: row.Time, unfinished: !row.Status.Finished(), unlisted: unlisted}
		}
		s.pass.source.Progress.found(len(instances))
		return err
	})
	s.count.Instances = len(instances)
	return instances, err
}

func (s *hubScan) readEntities(ctx context.Context) error {
	s.pass.source.Progress.Begin(ReadingEntities, s.hub.Name, 0)
	seen := map[string]struct{}{}
	return s.walk(ctx, scheduler.Entities, func(row scheduler.Row) error {
		seen[row.ID] = struct{}{}
		s.count.Entities = len(seen)
		s.pass.source.Progress.found(len(seen))
		if _, err := s.mark(row.Content); err != nil || !row.Busy {
			return err
		}
		return s.holdBack(row.ID, scheduler.Entities, row.Time)
	})
}

// readHistories reads finished instances too, since a rewind replays them.
func (s *hubScan) readHistories(ctx context.Context, instances map[string]instance) error {
	s.pass.source.Progress.Begin(ReadingHistories, s.hub.Name, int64(len(instances)))
	err := parallel.Each(ctx, maps.Keys(instances), historiesAtOnce, func(ctx context.Context, id string) error {
		defer s.pass.source.Progress.Advance(1)
		return s.errorAt(id, fault.Guard(func() error { return s.readInstance(ctx, id, instances[id]) }))
	})
	return cmp.Or(err, ctx.Err())
}

func (s *hubScan) readInstance(ctx context.Context, id string, known instance) error {
	for range historyTries {
		history, unlisted, err := s.markHistory(ctx, id)
		if err != nil {
			return err
		}
		if history.Events == 0 {
			row, exists, err := s.hub.Get(ctx, scheduler.Instances, id)
			if err != nil || !exists {
				return err
			}
			if unlisted, err = s.markInstance(row); err != nil {
				return err
			}
			if row.Status != scheduler.Pending {
				continue
			}
			known = instance{created: row.Time, unfinished: true}
		}
		if !known.unfinished {
			return nil
		}
		since := history.Started
		if since.IsZero() {
			since = known.created
		}
		if err := s.holdBack(id, scheduler.Instances, since); err != nil {
			return err
		}
		return s.checkBlobs(ctx, id, append(unlisted, known.unlisted...))
	}
	return doubt(NoHistory)
}

func (s *hubScan) markHistory(ctx context.Context, id string) (history scheduler.History, unlisted []reference, err error) {
	history, err = s.hub.History(ctx, id, func(part scheduler.Content) error {
		more, err := s.mark(part)
		unlisted = append(unlisted, more...)
		return err
	})
	return history, unlisted, err
}

// checkBlobs fails if an unfinished instance needs a blob that is not there.
// Then the container is the wrong one, or something already deletes live blobs.
func (s *hubScan) checkBlobs(ctx context.Context, id string, unlisted []reference) error {
	missing := map[string]bool{}
	slices.SortFunc(unlisted, func(a, b reference) int { return strings.Compare(a.token, b.token) })
	for _, to := range slices.Compact(unlisted) {
		// Most were written after the listing, or to another account of the hub.
		exists, err := s.pass.source.Container.Has(ctx, to.token, to.name)
		if err != nil {
			return err
		}
		if !exists {
			missing[to.name] = true
		}
	}
	if len(missing) == 0 {
		return nil
	}
	// The instance may have let go of the blob since it was read, and the purge deleted it.
	row, exists, err := s.hub.Get(ctx, scheduler.Instances, id)
	if err != nil || !exists {
		return err
	}
	inState, err := s.markInstance(row)
	if err != nil || row.Status.Finished() {
		return err
	}
	_, inHistory, err := s.markHistory(ctx, id)
	if err == nil && slices.ContainsFunc(append(inState, inHistory...), func(to reference) bool { return missing[to.name] }) {
		return doubt(MissingBlob)
	}
	return err
}
