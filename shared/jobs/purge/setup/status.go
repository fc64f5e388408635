package setup

import (
	"cmp"
	"context"
	"slices"
	"time"

	"sexton/shared/azure/state"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/status"
)

// Status is the purge's part of `sexton status`: all hubs in sum, and each by itself.
type Status struct {
	Standing
	Hubs []HubStatus `json:"hubs"`
	// Earlier is the part of the totals from a release that did not tell hubs apart.
	Earlier *Totals `json:"earlier_totals,omitempty"`
}

// HubStatus is one hub's part.
type HubStatus struct {
	Hub purge.Hub `json:"hub"`
	Standing
}

// Standing is what a purge is doing and has done.
type Standing struct {
	State status.State `json:"state"`
	// StalledBy is why the state is stalled.
	StalledBy fault.Cause `json:"stalled_by,omitempty"`
	// SentBack is set until later deletes or changed settings show its cause cured.
	SentBack     *status.SentBack `json:"sent_back,omitempty"`
	BackoffUntil time.Time        `json:"backoff_until,omitzero"`
	LastRun      status.Run       `json:"last_run,omitzero"`
	LastError    status.Failure   `json:"last_error,omitzero"`
	Totals       Totals           `json:"totals"`
}

// Totals counts every outcome since the status began.
type Totals struct {
	Approximate bool      `json:"approximate"`
	Since       time.Time `json:"since,omitzero"`
	purge.Tally
	BytesByMonth map[string]int64 `json:"bytes_by_month,omitempty"`
}

// states lists the states from the best to the worst, which is that of the whole.
var states = []status.State{
	status.NeverRun, status.Active, status.NotRunning, status.PurgeOff, status.Unsupported, status.BackingOff, status.Stalled, status.Failing,
}

// Status reads the status. It needs only the account of the documents. A hub whose
// document cannot be read is failing, unless it is the only one.
func (s *Session) Status(ctx context.Context) (Status, error) {
	usable := slices.IndexFunc(s.hubs, func(hub *Hub) bool { return hub.Config.Documents.Err == nil })
	first, err := s.hubs[max(usable, 0)].documents()
	if err != nil {
		return Status{}, err
	}
	wanted, err := s.RecordsOf(s.config.Only)
	if err != nil {
		return Status{}, err
	}
	hubs, err := s.hubsWithStatus(ctx, first.store)
	if err != nil {
		return Status{}, err
	}
	// The last document is the first release's.
	documents, errs := s.loadAll(ctx, first.store, append(slices.Clone(hubs), purge.Hub{}))
	earlier, earlierErr := documents[len(hubs)], errs[len(hubs)]
	// Nothing writes that document any more, so nothing would replace a damaged one.
	// Nor does its account's failure hide the hubs that have their documents in another.
	if earlierErr != nil && !fault.Is(earlierErr, fault.Unreadable) && !slices.ContainsFunc(documents, func(p status.Purge) bool { return p.Version != 0 }) {
		return Status{}, earlierErr
	}

	now, shown := time.Now(), Status{Hubs: []HubStatus{}}
	var sum status.Purge
	if wanted(purge.Hub{}) && earlier.Version != 0 {
		sum.Merge(earlier)
		shown.Earlier = new(standingOf(earlier, now).Totals)
	}
	for i, hub := range hubs {
		if hub.Name = cmp.Or(hub.Name, documents[i].Hub.Name); !wanted(hub) && hub.ID != "" {
			continue
		}
		if hub.ID == "" {
			documents[i], errs[i] = status.Purge{}, &fault.Error{Cause: fault.Settings}
		} else if errs[i] != nil && len(hubs) == 1 {
			return Status{}, errs[i]
		}
		if errs[i] != nil {
			documents[i] = unreadable(errs[i], now)
		}
		if documents[i].Version != 0 {
			sum.Merge(documents[i])
		}
		shown.Hubs = append(shown.Hubs, HubStatus{Hub: hub, Standing: standingOf(documents[i], now)})
	}
	slices.SortStableFunc(shown.Hubs, func(a, b HubStatus) int { return cmp.Compare(a.Hub.Name, b.Hub.Name) })
	if len(shown.Hubs) == 0 && shown.Earlier == nil && s.config.Only != "" {
		return Status{}, s.hubFlagError("names no hub that has a status")
	}
	shown.Standing = standingOf(sum, now)
	if len(shown.Hubs) > 1 {
		worst := slices.MaxFunc(shown.Hubs, func(a, b HubStatus) int { return slices.Index(states, a.State) - slices.Index(states, b.State) })
		shown.State, shown.StalledBy, shown.SentBack, shown.BackoffUntil = worst.State, worst.StalledBy, worst.SentBack, worst.BackoffUntil
	}
	return shown, nil
}

// hubsWithStatus returns the selected hubs of the settings, or else those that have a document.
func (s *Session) hubsWithStatus(ctx context.Context, store *state.Store) (hubs []purge.Hub, err error) {
	if s.namesHubs() {
		selected, err := s.Picked()
		for _, hub := range selected {
			hubs = append(hubs, hub.Record())
		}
		return hubs, err
	}
	ids, err := status.HubIDs(ctx, store)
	for _, id := range ids {
		hubs = append(hubs, purge.Hub{ID: id})
	}
	return hubs, err
}

// loadAll reads from store the documents of hubs that the settings do not have.
func (s *Session) loadAll(ctx context.Context, store *state.Store, hubs []purge.Hub) (documents []status.Purge, errs []error) {
	ids := func(yield func(string, error) bool) {
		for _, hub := range hubs {
			if !yield(hub.ID, nil) {
				return
			}
		}
	}
	load := func(id string) (status.Purge, error) {
		i := slices.IndexFunc(s.hubs, func(hub *Hub) bool { return id != "" && hub.ID() == id })
		if i < 0 {
			return status.LoadHub(ctx, store, id)
		}
		own, err := s.hubs[i].documents()
		if err != nil {
			return status.Purge{}, err
		}
		document, err := status.LoadHub(ctx, own.store, id)
		// The next drain from here would have these settings. The app's may be others.
		document.Drains.ForgetCured(s.hubs[i].statusSettings())
		return document, err
	}
	for document, err := range state.ReadEach(ids, load) {
		documents, errs = append(documents, document), append(errs, err)
	}
	return documents, errs
}

func unreadable(err error, now time.Time) status.Purge {
	return status.Purge{
		Version: 1, LastRun: status.Run{State: status.Failing, Cause: fault.Of(err).Cause},
		LastError: status.Failure{At: now.UTC(), Function: "status", Error: *fault.Of(err)},
	}
}

func standingOf(document status.Purge, now time.Time) Standing {
	shown := Standing{
		State: document.StateAt(now), LastError: document.LastError, SentBack: document.SentBack(status.Settings{}),
		Totals: Totals{Approximate: true, Since: document.Since, Tally: purge.NewTally(), BytesByMonth: document.BytesByMonth},
	}
	if !document.LastRun.Ended.IsZero() {
		shown.LastRun = document.LastRun
	}
	shown.Totals.Add(document.Totals)
	// Release 8fb9796 counted another owner's blobs among the unmarked.
	if causes := shown.Totals.Causes; shown.Totals.OtherOwner > causes[purge.OtherOwner] {
		causes[purge.Unmarked] -= shown.Totals.OtherOwner - causes[purge.OtherOwner]
		causes[purge.OtherOwner] = shown.Totals.OtherOwner
	}
	switch shown.State {
	case status.BackingOff:
		shown.BackoffUntil = document.BackoffUntil
	case status.Stalled:
		shown.StalledBy = document.Stall()
	}
	return shown
}
