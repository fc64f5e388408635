package collect

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"sexton/shared/azure/state"
	"sexton/shared/core/config"
	"sexton/shared/core/digest"
	"sexton/shared/core/parallel"
	"sexton/shared/core/result"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
)

const statusPrefix = "collect/"

// Running is the ending of a collection that is under way, or was killed.
const Running result.Ending = "running"

// Collection is the last run of apply on one container, which is the run's target.
type Collection struct {
	Planned      payload.Sum `json:"planned"`
	Deleted      payload.Sum `json:"deleted"`
	MaybeDeleted int64       `json:"maybe_deleted"`
	// Left is the orphans that failed, were not tried, or lack a marker under the run's settings.
	Left int64 `json:"left"`
	Undo
	Run result.Run `json:"run"`
}

// storedCollection leaves out the rest of a result, which can name an instance.
type storedCollection struct {
	Version int `json:"version"`
	Collection
}

func (storedCollection) FormatVersion() int { return 1 }

// saveStatus is also for a run that was interrupted.
func (j *Job) saveStatus(ctx context.Context, r ApplyResult) {
	err := state.Update(context.WithoutCancel(ctx), j.stores[0], statusPrefix+digest.V1(j.Target())+".json", func(stored *storedCollection) {
		*stored = storedCollection{Version: stored.FormatVersion(), Collection: Collection{
			Planned: r.Planned, Deleted: r.Deleted, MaybeDeleted: r.MaybeDeleted, Left: r.left(), Undo: r.Undo, Run: r.Run,
		}}
	})
	if err != nil {
		j.goOnAfter(err, "`sexton status` may not show this run: %v")
	}
}

// Status reads the last collections.
type Status struct {
	// stores is by address. Written holds those that collections are written to under these settings.
	stores  map[string]*state.Store
	written map[string]bool
}

// OpenStatus passes over wrong settings, which the purge's status names. It sends no request.
func OpenStatus(settings config.Settings) *Status {
	s := &Status{stores: map[string]*state.Store{}, written: map[string]bool{}}
	for _, hub := range hub.Read(settings).All {
		for i, place := range hub.Places() {
			address := place.Account.Endpoint.String()
			s.written[address] = s.written[address] || i == 0
			if s.stores[address] != nil {
				continue
			}
			if store, err := place.Open(); err == nil {
				s.stores[address] = store
			}
		}
	}
	return s
}

// Collections returns the last one of each container, in the order of their addresses.
func (s *Status) Collections(ctx context.Context) ([]Collection, error) {
	found, errs := parallel.Map(slices.Collect(maps.Keys(s.stores)), state.ReadsAtOnce, func(address string) ([]Collection, error) { return s.read(ctx, address) })
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	last := map[string]Collection{}
	for _, collection := range slices.Concat(found...) {
		if run := collection.Run; run.StartedAt.After(last[run.Target].Run.StartedAt) {
			last[run.Target] = collection
		}
	}
	return slices.SortedFunc(maps.Values(last), func(a, b Collection) int { return cmp.Compare(a.Run.Target, b.Run.Target) }), nil
}

func (s *Status) read(ctx context.Context, address string) (found []Collection, err error) {
	store := s.stores[address]
	for stored, err := range state.ReadEach(store.Names(ctx, statusPrefix), func(name string) (storedCollection, error) {
		stored, _, err := state.Load[storedCollection](ctx, store, name)
		return stored, err
	}) {
		// Most roles cannot look into an account that is not written to.
		if err != nil && s.written[address] {
			return nil, err
		}
		found = append(found, stored.Collection)
	}
	return found, nil
}

// Close closes the clients.
func (s *Status) Close() {
	for _, store := range s.stores {
		store.Close()
	}
}
