package deletes

import (
	"context"
	"iter"
	"strings"
	"time"

	"sexton/shared/azure/state"
	"sexton/shared/core/retry"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
)

// Entry is one line of the record. A blob can have several, as when a batch is repeated after a crash.
type Entry struct {
	// Time is when the blob's batch went on record, by storage's clock.
	Time time.Time `json:"time"`
	Hub  hub.Ref   `json:"hub"`
	By   string    `json:"by"`
	payload.Address
	// Confirmed says that storage accepted the delete. Without it, the blob may or may not have gone.
	Confirmed bool `json:"confirmed"`
	// ETag and Bytes are missing only where a batch of release 8fb9796 was killed.
	ETag      string `json:"etag,omitempty"`
	Bytes     int64  `json:"bytes"`
	VersionID string `json:"version_id,omitempty"`
	// ConfirmedAt is a time by which a confirmed delete had taken effect.
	ConfirmedAt time.Time `json:"-"`
}

// Filter selects entries. Its zero value selects all.
type Filter struct {
	// Since and Until both belong to the range, which is in whole seconds.
	Since, Until time.Time
	// Name is text that the blob's name must hold.
	Name string
	// By is the function or command that deleted.
	By string
}

// Read lists the record, oldest first. It goes on after a [state.BadDocument], and ends after any other error.
func Read(ctx context.Context, store *state.Store, filter Filter) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for loaded, err := range state.ReadEach(filter.pageNames(ctx, store), func(name string) (loadedPage, error) { return load(ctx, store, name) }) {
			if err != nil && (!yield(Entry{}, err) || !state.IsBad(err)) {
				return
			}
			for entry := range loaded.entries {
				if filter.matches(entry) && !yield(entry, nil) {
					return
				}
			}
		}
	}
}

// pageNames lists the pages that can hold a match.
func (f Filter) pageNames(ctx context.Context, store *state.Store) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		first, end := "", namesFrom(f.Until.Add(maxNameSkew+time.Second))
		if !f.Since.IsZero() {
			first = namesFrom(f.Since.Add(-maxNameSkew))
		}
		for name, err := range store.NamesFrom(ctx, Prefix, first) {
			switch {
			case err != nil:
				yield("", err)
				return
			case !f.Until.IsZero() && name > end:
				return
			// An account with a hierarchical namespace also lists the folder.
			case !strings.HasSuffix(name, ".json"):
			case !yield(name, nil):
				return
			}
		}
	}
}

func (f Filter) matches(entry Entry) bool {
	return !entry.Time.Before(f.Since.Truncate(time.Second)) && (f.Until.IsZero() || !entry.Time.After(f.Until)) &&
		strings.Contains(entry.Name, f.Name) && (f.By == "" || strings.EqualFold(f.By, entry.By))
}

type loadedPage struct {
	page    page
	written time.Time
}

// load gives an empty page for one that has expired since it was listed.
func load(ctx context.Context, store *state.Store, name string) (loadedPage, error) {
	return retry.Value(ctx, state.ReadRetries, func() (loadedPage, error) {
		read, stamp, err := state.LoadStamped[page](ctx, store, name)
		return loadedPage{page: read, written: stamp.Written}, err
	})
}

func (l loadedPage) entries(yield func(Entry) bool) {
	begun := l.page.Begun
	if begun.IsZero() {
		begun = l.written
	}
	for _, part := range l.page.Containers {
		for _, line := range part.Blobs {
			entry := Entry{
				Time: begun, Hub: l.page.Hub, By: l.page.By, Address: payload.Address{Account: part.Account, Container: part.Container, Name: line.Name},
				Confirmed: line.Confirmed, ETag: line.ETag, Bytes: line.Bytes, VersionID: line.VersionID,
			}
			// A confirmed delete was answered before the second write.
			if line.Confirmed {
				entry.ConfirmedAt = l.written
			}
			if !yield(entry) {
				return
			}
		}
	}
}
