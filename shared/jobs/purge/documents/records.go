package documents

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"sexton/shared/azure/state"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/core/parallel"
	"sexton/shared/durable/deletes"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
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
	// scopes is those of the picked hubs.
	scopes []payload.Scope
	// only is the name that --hub gave.
	only          string
	picked, known func(hub.Ref) bool

	leftOut   int64
	otherHubs map[string]bool
}

func (d *Documents) records(ctx context.Context, prefix string) (*Records, error) {
	r := &Records{only: d.Hubs.Only, otherHubs: map[string]bool{}}
	var pickedErr, knownErr error
	r.picked, pickedErr = d.Hubs.Filter()
	r.known, knownErr = hub.Set{All: d.Hubs.All}.Filter()
	hubs, err := d.Hubs.Picked()
	if err != nil {
		hubs = d.Hubs.All // the name may be one that only the documents have
	}
	var inUse, earlier []*state.Store
	var placeErr error
	for _, h := range hubs {
		if h.Payloads.Err == nil {
			r.scopes = append(r.scopes, h.Payloads.Value.Scope())
		}
		own, err := d.Of(h)
		if err != nil {
			placeErr, r.Unread = cmp.Or(placeErr, err), append(r.Unread, "that of hub "+h.Name+" (wrong settings)")
			continue
		}
		inUse = append(inUse, own.Store)
		for _, place := range h.Places()[1:] {
			if other, opened := d.byAccount[place.Account]; opened {
				earlier = append(earlier, other.Store)
			}
		}
	}
	if inUse != nil {
		placeErr = nil
	}
	if err := config.Join(placeErr, pickedErr, knownErr); err != nil {
		return nil, err
	}
	return r, r.keepReadable(ctx, distinct(inUse, nil), distinct(earlier, inUse), prefix)
}

// distinct leaves out repeats, and the stores among the others. It goes by address, since two settings can name one account.
func distinct(stores, others []*state.Store) (kept []*state.Store) {
	for _, store := range stores {
		if same := func(other *state.Store) bool { return other.String() == store.String() }; !slices.ContainsFunc(kept, same) && !slices.ContainsFunc(others, same) {
			kept = append(kept, store)
		}
	}
	slices.SortFunc(kept, func(a, b *state.Store) int { return cmp.Compare(a.String(), b.String()) })
	return kept
}

// keepReadable tries each store first, so that an account that is down costs only its own part of the record. The
// earlier ones are payload accounts, to which only runs without AzureWebJobsStorage wrote. It fails if none in use answers.
func (r *Records) keepReadable(ctx context.Context, inUse, earlier []*state.Store, prefix string) (failure error) {
	stores := slices.Concat(earlier, inUse)
	times, errs := parallel.Map(stores, len(stores), func(store *state.Store) (time.Time, error) {
		if slices.Contains(inUse, store) {
			return store.Now(ctx)
		}
		for _, err := range store.Names(ctx, prefix) {
			return time.Time{}, err
		}
		return time.Time{}, nil
	})
	for i, store := range stores {
		switch err := errs[i]; {
		case err == nil:
			r.stores, r.Now = append(r.stores, store), times[i]
		case i >= len(earlier):
			failure = cmp.Or(failure, err)
			fallthrough
		// Most roles cover only the payload container of an earlier account.
		case !fault.Is(err, fault.Denied) && !fault.Is(err, fault.NoToken):
			r.Unread = append(r.Unread, store.String()+" ("+string(fault.Of(err).Cause)+")")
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
func (r *Records) picks(hub hub.Ref, token string) bool {
	if r.picked(hub) {
		return true
	}
	if hub.ID != "" && r.known(hub) {
		return false
	}
	if r.only == "" || hub.ID == "" || strings.EqualFold(hub.Name, r.only) || r.covers(token) {
		if r.leftOut++; hub.ID != "" && len(r.otherHubs) < maxOtherHubs {
			r.otherHubs[hub.Name] = true
		}
	}
	return false
}

// covers reports whether a picked hub's scope holds the token's blob.
func (r *Records) covers(token string) bool {
	return slices.ContainsFunc(r.scopes, func(scope payload.Scope) bool { return scope.Covers(token) })
}

// Deleted is the record of deletes.
type Deleted struct{ *Records }

// Deleted opens the record of the hubs that are picked.
func (d *Documents) Deleted(ctx context.Context) (Deleted, error) {
	records, err := d.records(ctx, deletes.Prefix)
	return Deleted{records}, err
}

// Entries reads the record anew, as [deletes.Read] does.
func (d Deleted) Entries(ctx context.Context, filter deletes.Filter) iter.Seq2[deletes.Entry, error] {
	return func(yield func(deletes.Entry, error) bool) {
		d.leftOut = 0
		for _, store := range d.stores {
			for entry, err := range deletes.Read(ctx, store, filter) {
				if (err != nil || d.picksDelete(entry)) && !yield(entry, err) {
					return
				}
			}
		}
	}
}

func (d Deleted) picksDelete(entry deletes.Entry) bool {
	token := entry.Token()
	if entry.By == deletes.ByCollect {
		// Release 8fb9796 filed these under a hub.
		return d.only == "" || d.covers(token) || (entry.Hub.ID != "" && d.picked(entry.Hub))
	}
	return d.picks(entry.Hub, token)
}

// Leftovers is the record of blobs that stay.
type Leftovers struct{ *Records }

// Leftovers opens the record of the hubs that are picked.
func (d *Documents) Leftovers(ctx context.Context) (Leftovers, error) {
	records, err := d.records(ctx, leftovers.Prefix)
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
