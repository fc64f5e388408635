package collect

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"sexton/shared/core/fault"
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

// scan marks every listed blob that one hub refers to.
type scan struct {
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
	unlisted []Reference
}

func scanHub(ctx context.Context, pass *Pass, hub Hub) (*scan, error) {
	s := &scan{pass: pass, hub: hub, count: HubCount{Name: hub.Name}}
	pass.source.Progress.scanning(hub.Name)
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
	if placed, isPlaced := errors.AsType[*ScanError](err); isPlaced {
		return s, s.blame(placed.Row, placed.Err)
	}
	return s, s.blame("", err)
}

func (s *scan) blame(row string, err error) error {
	if err == nil {
		return nil
	}
	return &ScanError{Hub: s.hub.Name, Row: row, Err: err}
}

// mark marks the names in content. It returns the tokens that name this
// container, but a blob that the listing lacks.
func (s *scan) mark(content Content) (unlisted []Reference, err error) {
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
		k, isPayload := keyOfName(to.Name)
		listed := isPayload && s.pass.listed.mark(k)
		// Another hub's container can have the same name, in another account.
		if to.Name != "" && !listed && s.hub.WritesHere {
			unlisted = append(unlisted, to)
		}
	}
	return unlisted, nil
}

func (s *scan) markInstance(row Row) (unlisted []Reference, err error) {
	if !row.Status.known() {
		return nil, doubt(UnknownStatus)
	}
	return s.mark(row.Content)
}

func (s *scan) holdBack(id string, kind Kind, since time.Time) error {
	if since.IsZero() {
		return doubt(NoTime)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hold == nil || since.Before(s.hold.Since) {
		s.hold = &Hold{Hub: s.hub.Name, ID: id, Entity: kind == Entities, Since: since}
	}
	return nil
}

func (s *scan) walk(ctx context.Context, kind Kind, see func(Row) error) error {
	w := walk{reader: s.hub.Reader, kind: kind, now: s.now, see: func(page Page) error {
		for _, row := range page.Rows {
			if err := see(row); err != nil {
				return s.blame(row.ID, err)
			}
		}
		_, err := s.mark(page.Rest)
		return err
	}}
	return w.run(ctx)
}

// now stands for the scheduler's clock, which cannot be read. Of two other clocks it
// takes the earlier, since a time in the future would keep a walk following its rows.
func (s *scan) now(ctx context.Context) (time.Time, error) {
	now, err := s.pass.source.Container.Now(ctx)
	if local := time.Now(); local.Before(now) {
		return local, err
	}
	return now, err
}

func (s *scan) readInstances(ctx context.Context) (map[string]instance, error) {
	instances := map[string]instance{}
	err := s.walk(ctx, Instances, func(row Row) error {
		unlisted, err := s.markInstance(row)
		// An instance that was unfinished at any sight counts as unfinished.
		if !instances[row.ID].unfinished {
			instances[row.ID] = instance{created: row.Time, unfinished: !row.Status.terminal(), unlisted: unlisted}
		}
		s.pass.source.Progress.foundInstances(len(instances))
		return err
	})
	s.count.Instances = len(instances)
	return instances, err
}

func (s *scan) readEntities(ctx context.Context) error {
	seen := map[string]struct{}{}
	return s.walk(ctx, Entities, func(row Row) error {
		seen[row.ID] = struct{}{}
		s.count.Entities = len(seen)
		s.pass.source.Progress.foundEntities(len(seen))
		if _, err := s.mark(row.Content); err != nil || !row.Busy {
			return err
		}
		return s.holdBack(row.ID, Entities, row.Time)
	})
}

// readHistories reads finished instances too, since a rewind replays them.
func (s *scan) readHistories(ctx context.Context, instances map[string]instance) error {
	reads, readCtx := errgroup.WithContext(ctx)
	reads.SetLimit(historiesAtOnce)
	for id, known := range instances {
		if readCtx.Err() != nil {
			break
		}
		reads.Go(func() error {
			defer s.pass.source.Progress.readHistory()
			return s.blame(id, fault.Guard(func() error { return s.readInstance(readCtx, id, known) }))
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func (s *scan) readInstance(ctx context.Context, id string, known instance) error {
	for range historyTries {
		history, unlisted, err := s.markHistory(ctx, id)
		if err != nil {
			return err
		}
		if history.Events == 0 {
			row, exists, err := s.hub.Get(ctx, Instances, id)
			if err != nil || !exists {
				return err
			}
			if unlisted, err = s.markInstance(row); err != nil {
				return err
			}
			if row.Status != Pending {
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
		if err := s.holdBack(id, Instances, since); err != nil {
			return err
		}
		return s.checkBlobs(ctx, id, append(unlisted, known.unlisted...))
	}
	return doubt(NoHistory)
}

func (s *scan) markHistory(ctx context.Context, id string) (history History, unlisted []Reference, err error) {
	history, err = s.hub.History(ctx, id, func(part Content) error {
		more, err := s.mark(part)
		unlisted = append(unlisted, more...)
		return err
	})
	return history, unlisted, err
}

// checkBlobs fails if an unfinished instance needs a blob that is not there.
// Then the container is the wrong one, or something already deletes live blobs.
func (s *scan) checkBlobs(ctx context.Context, id string, unlisted []Reference) error {
	missing := map[string]bool{}
	slices.SortFunc(unlisted, func(a, b Reference) int { return strings.Compare(a.Token, b.Token) })
	for _, to := range slices.Compact(unlisted) {
		// Most were written after the listing, or to another account of the hub.
		exists, err := s.pass.source.Container.Has(ctx, to)
		if err != nil {
			return err
		}
		if !exists {
			missing[to.Name] = true
		}
	}
	if len(missing) == 0 {
		return nil
	}
	// The instance may have let go of the blob since it was read, and the purge deleted it.
	row, exists, err := s.hub.Get(ctx, Instances, id)
	if err != nil || !exists {
		return err
	}
	inState, err := s.markInstance(row)
	if err != nil || row.Status.terminal() {
		return err
	}
	_, inHistory, err := s.markHistory(ctx, id)
	if err == nil && slices.ContainsFunc(append(inState, inHistory...), func(to Reference) bool { return missing[to.Name] }) {
		return doubt(MissingBlob)
	}
	return err
}
