package setup

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"sexton/shared/azure/state"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/durable/deletions"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/restore"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/leftovers"
)

// maxOtherHubs is how many are named.
const maxOtherHubs = 10

// Records is one kind of the picked hubs' records, for reading.
type Records struct {
	// Now is by storage's clock, as the records' times are.
	Now time.Time
	// Unread names each place that may hold more of the record but cannot be read, with the cause.
	Unread []string

	stores []*state.Store
	hubs   []*Hub
	// only is the name that --hub gave.
	only          string
	picked, known purge.HubFilter

	leftOut   int64
	otherHubs map[string]bool
}

func (s *Session) records(ctx context.Context, prefix string) (*Records, error) {
	r := &Records{hubs: s.hubs, only: s.config.Only, otherHubs: map[string]bool{}}
	var pickedErr, knownErr error
	r.picked, pickedErr = s.RecordsOf(r.only)
	r.known, knownErr = s.RecordsOf("")
	if s.namesHubs() && pickedErr == nil {
		r.hubs, pickedErr = s.Picked()
	}
	stores, storesErr := r.candidateStores(s)
	if err := config.Join(storesErr, pickedErr, knownErr); err != nil {
		return nil, err
	}
	return r, r.keepReadable(ctx, stores, prefix)
}

// candidateStore is a container that may hold a part of the record.
type candidateStore struct {
	*state.Store
	// inUse is false for a payload account that was written to only by runs without AzureWebJobsStorage.
	inUse bool
}

// probe returns storage's time for a store that is in use. Of another it tries the record's listing.
func (c candidateStore) probe(ctx context.Context, prefix string) (time.Time, error) {
	if c.inUse {
		return c.Now(ctx)
	}
	for _, err := range c.Names(ctx, prefix) {
		return time.Time{}, err
	}
	return time.Time{}, nil
}

// candidateStores goes by address, since two settings can name one account. It fails if no hub has a store.
func (r *Records) candidateStores(s *Session) (map[string]candidateStore, error) {
	stores := map[string]candidateStore{}
	var failure error
	for _, hub := range r.hubs {
		written, err := hub.documents()
		if err != nil {
			failure, r.Unread = cmp.Or(failure, err), append(r.Unread, "that of hub "+hub.Name()+" (wrong settings)")
			continue
		}
		if !stores[written.store.String()].inUse {
			stores[written.store.String()] = candidateStore{written.store, true}
		}
		for _, place := range hub.Config.Places()[1:] {
			if other, err := s.documents[place.Account].Get(); err == nil && stores[other.store.String()].Store == nil {
				stores[other.store.String()] = candidateStore{other.store, false}
			}
		}
	}
	if len(stores) == 0 {
		return nil, failure
	}
	return stores, nil
}

// keepReadable tries each store first, so that an account that is down costs
// only its own part of the record. It fails if no store that is in use answers.
func (r *Records) keepReadable(ctx context.Context, stores map[string]candidateStore, prefix string) error {
	addresses := slices.Sorted(maps.Keys(stores))
	times, errs := make([]time.Time, len(addresses)), make([]error, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() {
			errs[i] = fault.Guard(func() (err error) {
				times[i], err = stores[address].probe(ctx, prefix)
				return err
			})
		})
	}
	asking.Wait()
	var failure error
	for i, address := range addresses {
		store, err := stores[address], errs[i]
		switch {
		case err == nil && store.inUse:
			r.stores, r.Now = append(r.stores, store.Store), times[i]
		case err == nil:
			// Its part is the older one.
			r.stores = slices.Insert(r.stores, 0, store.Store)
		case store.inUse:
			failure = cmp.Or(failure, err)
			fallthrough
		// Most roles cover only the payload container of such an account.
		case !fault.Is(err, fault.Denied) && !fault.Is(err, fault.NoToken):
			r.Unread = append(r.Unread, address+" ("+string(fault.Of(err).Cause)+")")
		}
	}
	if r.Now.IsZero() {
		return failure
	}
	return nil
}

// Places names the containers that are read.
func (r *Records) Places() (places []string) {
	for _, store := range r.stores {
		places = append(places, store.String())
	}
	return places
}

// LeftOut counts the entries of the last reading that the user may have meant, although
// the settings do not pick them. It names some of their hubs.
func (r *Records) LeftOut() (entries int64, hubs []string) {
	return r.leftOut, slices.Sorted(maps.Keys(r.otherHubs))
}

// picks reports whether a hub's entry is to be worked on. A hub has another id after its
// scheduler's failover, so an unknown one is meant if it has the name or the container.
func (r *Records) picks(hub purge.Hub, token string) bool {
	if r.picked(hub) {
		return true
	}
	if hub.ID != "" && r.known(hub) {
		return false
	}
	if r.only == "" || hub.ID == "" || strings.EqualFold(hub.Name, r.only) || r.covering(token) != nil {
		if r.leftOut++; hub.ID != "" && len(r.otherHubs) < maxOtherHubs {
			r.otherHubs[hub.Name] = true
		}
	}
	return false
}

// covering returns the first picked hub whose scope holds the token's blob, or nil.
func (r *Records) covering(token string) *Hub {
	for _, hub := range r.hubs {
		if payloads, err := hub.Payloads(); err == nil && payloads.Covers(token) {
			return hub
		}
	}
	return nil
}

// Deleted is the record of deletes.
type Deleted struct{ *Records }

// Deleted opens the record of the hubs that [Config.Only] picks.
func (s *Session) Deleted(ctx context.Context) (Deleted, error) {
	records, err := s.records(ctx, deletions.Prefix)
	return Deleted{records}, err
}

// Entries reads the record anew, as [deletions.Read] does.
func (d Deleted) Entries(ctx context.Context, filter deletions.Filter) iter.Seq2[deletions.Entry, error] {
	return func(yield func(deletions.Entry, error) bool) {
		d.leftOut = 0
		for _, store := range d.stores {
			for entry, err := range deletions.Read(ctx, store, filter) {
				if (err != nil || d.picksDelete(entry)) && !yield(entry, err) {
					return
				}
			}
		}
	}
}

func (d Deleted) picksDelete(entry deletions.Entry) bool {
	token := payload.Address(entry.Blob).Token()
	if entry.By == deletions.ByCollect {
		// Release 8fb9796 filed these under a hub.
		return d.only == "" || d.covering(token) != nil || (entry.Hub.ID != "" && d.picked(entry.Hub))
	}
	return d.picks(entry.Hub, token)
}

// hubStorage is a hub's payloads under its rate.
type hubStorage struct {
	*payload.Store
	*purge.Fetcher
}

// Restorer returns a restore for the picked hubs. Skipped is those whose settings
// are wrong. It fails if that leaves none.
func (s *Session) Restorer() (run *restore.Run, skipped []*Hub, err error) {
	hubs, err := s.Picked()
	if err != nil {
		return nil, nil, err
	}
	var usable []hubStorage
	byID := map[string]restore.Storage{}
	var problems error
	for _, hub := range hubs {
		payloads, err := hub.Payloads()
		if err = config.Join(hub.Config.Err(), err); err != nil {
			problems, skipped = config.Join(problems, err), append(skipped, hub)
			continue
		}
		usable = append(usable, hubStorage{payloads, s.shares.Fetcher(nil, hub.Config.Timing.Value)})
		byID[hub.ID()] = usable[len(usable)-1]
	}
	if usable == nil {
		return nil, nil, problems
	}
	return &restore.Run{StorageOf: func(entry deletions.Entry) restore.Storage {
		if entry.By != deletions.ByCollect {
			return byID[entry.Hub.ID]
		}
		if i := slices.IndexFunc(usable, func(hub hubStorage) bool { return hub.Covers(payload.Address(entry.Blob).Token()) }); i >= 0 {
			return usable[i]
		}
		return nil
	}}, skipped, nil
}

// Leftovers is the record of blobs that stay.
type Leftovers struct{ *Records }

// Leftovers opens the record of the hubs that [Config.Only] picks.
func (s *Session) Leftovers(ctx context.Context) (Leftovers, error) {
	records, err := s.records(ctx, leftovers.Prefix)
	return Leftovers{records}, err
}

// Entries lists the wanted entries, as [leftovers.Journal.All] does.
func (l Leftovers) Entries(ctx context.Context, wanted func(leftovers.Entry) bool) iter.Seq2[leftovers.Entry, error] {
	return func(yield func(leftovers.Entry, error) bool) {
		l.leftOut = 0
		for _, store := range l.stores {
			for entry, err := range (leftovers.Journal{Store: store}).All(ctx) {
				if (err != nil || (wanted(entry) && l.picks(entry.Hub, entry.Token))) && !yield(entry, err) {
					return
				}
			}
		}
	}
}

// Omitted is the part of a record that a command did not work on.
type Omitted struct {
	state.Skipped
	// OtherHubs counts the entries that were left out as no hub's of the settings.
	OtherHubs int64 `json:"other_hubs"`
	// Unread is [Records.Unread].
	Unread []string `json:"unread_places,omitempty"`
}

// Any reports whether anything was omitted.
func (o Omitted) Any() bool { return o.Pages > 0 || o.OtherHubs > 0 || len(o.Unread) > 0 }

// Revisit is [leftovers.Journal.Revisit] for the picked hubs.
func (l Leftovers) Revisit(ctx context.Context, wanted func(leftovers.Entry) bool, visit leftovers.Visit) (omitted Omitted, err error) {
	l.leftOut = 0
	picks := func(entry leftovers.Entry) bool { return wanted(entry) && l.picks(entry.Hub, entry.Token) }
	for _, store := range l.stores {
		err = cmp.Or(err, leftovers.Journal{Store: store}.Revisit(ctx, picks, visit, &omitted.Skipped))
	}
	omitted.OtherHubs, omitted.Unread = l.leftOut, l.Unread
	return omitted, err
}
