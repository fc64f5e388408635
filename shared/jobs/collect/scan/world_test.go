package scan

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
)

const (
	day       = 24 * time.Hour
	container = "payloads"
)

// world is a container and its hubs, as the collector's interfaces show them.
type world struct {
	mu     sync.Mutex
	dice   *rand.Rand
	now    time.Time
	blobs  map[string]payload.Listed
	hubs   []*modelHub
	writes int
	// storageAhead is how far storage's clock is ahead of the scheduler's.
	storageAhead time.Duration
	// onCall runs under the lock before every call, and may fail it.
	onCall func(call string) error
}

// ref is a token of a blob, or other text that holds its name.
type ref struct{ name, text string }

type modelInstance struct {
	id                        string
	status                    scheduler.Status
	created, started, visible time.Time
	state, history            []ref
	noHistory                 bool
	// queued is what no read shows: events, results, and a Functions app's activity inputs.
	queued []ref
}

type modelEntity struct {
	id             string
	changed        time.Time
	state, backlog []ref
	locked         bool
}

type tokenStyle int

const (
	tokenIfMore tokenStyle = iota
	tokenAlways
	tokenNever
	// tokenByTime is the time of a page's last row, for a hub that is newest first.
	tokenByTime
	// tokenOpaque is an offset that does not look like one.
	tokenOpaque
)

type modelHub struct {
	*world
	name       string
	instances  []*modelInstance
	entities   []*modelEntity
	tombstones []ref
	elsewhere  bool

	pageCap                                   int
	tokens                                    tokenStyle
	newestFirst, openEdges, ignoresCase       bool
	ignoresTime, ignoresPrefix, hidesBacklogs bool
	// tooLargeAbove is the most rows that may be asked for, if it is not zero.
	tooLargeAbove int
	// emptyPages come before each page, and have a token.
	emptyPages int
	// churns says that new entities keep coming.
	churns bool
}

func newWorld(seed uint64) *world {
	return &world{dice: rand.New(rand.NewPCG(seed, 12)), now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), blobs: map[string]payload.Listed{}}
}

// addHub gives the hub one reference, without which no scan of the container counts.
func (w *world) addHub() *modelHub {
	hub := &modelHub{world: w, name: "hub" + strconv.Itoa(len(w.hubs)), pageCap: 100}
	hub.start("anchor", scheduler.Completed).state = []ref{w.upload()}
	w.hubs = append(w.hubs, hub)
	return hub
}

func (h *modelHub) start(id string, status scheduler.Status) *modelInstance {
	instance := &modelInstance{id: id, status: status, created: h.now, started: h.now, noHistory: status == scheduler.Pending}
	h.instances = append(h.instances, instance)
	return instance
}

// upload writes a blob as one of the SDKs does.
func (w *world) upload() ref {
	digits := fmt.Sprintf("%016x%016x", w.dice.Uint64(), w.dice.Uint64())
	address := "https://" + pick(w, "a.blob.core.windows.net", "a.privatelink.example", "127.0.0.1:10000/account") + "/" + container + "/"
	wrapped := base64.RawURLEncoding.EncodeToString([]byte(`{"location":"` + v2Prefix + address + digits + `"}`))
	written := pick(w,
		ref{digits, v1Prefix + container + ":" + digits},
		ref{digits, v2Prefix + address + digits},
		ref{digits, wrappedPrefix + wrapped},
		ref{"order: é/" + digits, v1Prefix + container + ":order: é/" + digits},
		ref{"order: é/" + digits, v2Prefix + address + url.PathEscape("order: é/"+digits)})
	w.put(payload.Listed{Name: written.name, Plain: true, Owned: true})
	return written
}

func (w *world) put(blob payload.Listed) {
	w.writes++
	blob.ETag, blob.Modified, blob.Bytes = strconv.Itoa(w.writes), w.now, 1
	w.blobs[blob.Name] = blob
}

func pick[T any](w *world, choices ...T) T { return choices[w.dice.IntN(len(choices))] }

func inJSON(r ref) ref { return ref{r.name, `{"saved":` + strconv.Quote(r.text) + `}`} }

func inGoEnvelope(r ref) string {
	return `{"$durabletaskPayload":{"version":1,"reference":` + strconv.Quote(r.text) + `}}`
}

func contentOf(refs []ref) (content scheduler.Content) {
	for _, r := range refs {
		// On the wire, the tag of executionId is this byte.
		content.Bytes = append(content.Bytes, "\n"+r.text+"b"...)
		if scheduler.IsToken([]byte(r.text)) {
			content.Tokens = append(content.Tokens, r.text)
		}
	}
	return content
}

func (w *world) call(name string) error {
	if w.onCall == nil {
		return nil
	}
	return w.onCall(name)
}

func (w *world) Now(context.Context) (time.Time, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.call("Now")
	return w.now.Add(w.storageAhead), err
}

func (w *world) List(context.Context) iter.Seq2[[]payload.Listed, error] {
	return func(yield func([]payload.Listed, error) bool) {
		for names := range slices.Chunk(slices.Sorted(maps.Keys(w.blobs)), 20) {
			err := w.call("List")
			var page []payload.Listed
			for _, name := range names {
				if blob, exists := w.blobs[name]; exists {
					page = append(page, blob)
				}
			}
			if !yield(page, err) {
				return
			}
		}
	}
}

func (w *world) Has(_ context.Context, _, name string) (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.call("Has")
	_, exists := w.blobs[name]
	return exists, err
}

func (h *modelHub) rows(kind scheduler.Kind, lagging bool) (rows []scheduler.Row) {
	if kind == scheduler.Entities {
		for _, e := range h.entities {
			rows = append(rows, scheduler.Row{ID: e.id, Time: e.changed, Busy: e.locked || (len(e.backlog) > 0 && !h.hidesBacklogs), Content: contentOf(e.state)})
		}
		return rows
	}
	for _, i := range h.instances {
		if !lagging || !i.visible.After(h.now) {
			rows = append(rows, scheduler.Row{ID: i.id, Time: i.created, Status: i.status, Content: contentOf(i.state)})
		}
	}
	return rows
}

func (h *modelHub) matches(query scheduler.Query, row scheduler.Row) bool {
	id, prefix := row.ID, query.Prefix
	if h.ignoresCase {
		id, prefix = strings.ToLower(id), strings.ToLower(prefix)
	}
	outside := row.Time.Before(query.From) || (!query.To.IsZero() && row.Time.After(query.To)) ||
		(h.openEdges && (row.Time.Equal(query.From) || row.Time.Equal(query.To)) && !row.Time.IsZero())
	return (h.ignoresTime || !outside) && (h.ignoresPrefix || strings.HasPrefix(id, prefix))
}

// Query pages by offset.
func (h *modelHub) Query(_ context.Context, query scheduler.Query) (scheduler.Page, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.call([]string{"QueryInstances", "QueryEntities"}[query.Kind]); err != nil {
		return scheduler.Page{}, err
	}
	if h.tooLargeAbove > 0 && query.Size > h.tooLargeAbove {
		return scheduler.Page{}, &fault.Error{Cause: fault.TooLarge}
	}
	if strings.Count(query.Continuation, "+") < h.emptyPages {
		return scheduler.Page{Continuation: query.Continuation + "+"}, nil
	}
	rows := slices.DeleteFunc(h.rows(query.Kind, true), func(row scheduler.Row) bool { return !h.matches(query, row) })
	slices.SortFunc(rows, func(a, b scheduler.Row) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID)) })
	if h.newestFirst {
		slices.Reverse(rows)
	}
	if last, err := time.Parse(time.RFC3339Nano, query.Continuation); err == nil {
		rows = slices.DeleteFunc(rows, func(row scheduler.Row) bool { return !row.Time.Before(last) })
	}
	offset, _ := strconv.Atoi(strings.Trim(query.Continuation, "#+"))
	end := min(offset+min(query.Size, h.pageCap), len(rows))
	page := scheduler.Page{Rows: rows[min(offset, end):end]}
	if (h.tokens == tokenIfMore && end < len(rows)) || (h.tokens == tokenAlways && len(page.Rows) > 0) {
		page.Continuation = strconv.Itoa(end)
	}
	if h.tokens == tokenOpaque && end < len(rows) {
		page.Continuation = "#" + strconv.Itoa(end)
	}
	if h.tokens == tokenByTime && end < len(rows) {
		page.Continuation = rows[end-1].Time.Format(time.RFC3339Nano)
	}
	return page, nil
}

func (h *modelHub) Get(_ context.Context, kind scheduler.Kind, id string) (scheduler.Row, bool, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.call("Get"); err != nil {
		return scheduler.Row{}, false, err
	}
	for _, row := range h.rows(kind, false) {
		if row.ID == id || (h.ignoresCase && strings.EqualFold(row.ID, id)) {
			return row, true, nil
		}
	}
	return scheduler.Row{}, false, nil
}

func (h *modelHub) History(_ context.Context, id string, see func(scheduler.Content) error) (scheduler.History, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.call("History"); err != nil {
		return scheduler.History{}, err
	}
	for _, i := range h.instances {
		if i.id == id && !i.noHistory {
			return scheduler.History{Events: 1 + len(i.history), Started: i.started}, see(contentOf(i.history))
		}
	}
	return scheduler.History{}, nil
}

func (h *modelHub) Tombstones(context.Context) (tokens []string) {
	for _, r := range h.tombstones {
		tokens = append(tokens, r.text)
	}
	return tokens
}

type memorySpool struct{ blobs []payload.Listed }

func (s *memorySpool) Add(page []payload.Listed) error {
	s.blobs = append(s.blobs, page...)
	return nil
}
func (s *memorySpool) All() iter.Seq2[payload.Listed, error] { return each(s.blobs) }

func each(blobs []payload.Listed) iter.Seq2[payload.Listed, error] {
	return func(yield func(payload.Listed, error) bool) {
		for _, blob := range blobs {
			if !yield(blob, nil) {
				return
			}
		}
	}
}

func (w *world) source() Source {
	source := Source{Account: "https://a", ContainerName: container, Container: w, Spool: &memorySpool{}, Progress: &Progress{}}
	for _, hub := range w.hubs {
		source.Hubs = append(source.Hubs, Hub{Ref: refOf(hub.name), WritesHere: !hub.elsewhere, Reader: hub})
	}
	return source
}

func orphansOf(t *testing.T, verdicts iter.Seq2[Judged, error]) (orphans []payload.Listed) {
	for blob, err := range verdicts {
		require.NoError(t, err)
		if blob.Verdict == Orphan {
			orphans = append(orphans, blob.Listed)
		}
	}
	return orphans
}

func refOf(name string) hub.Ref { return hub.Ref{ID: "id of " + name, Name: name} }
