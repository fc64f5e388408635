package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/durable/scheduler"
)

func TestEveryRowOfADenseWindowIsRead(t *testing.T) {
	for name, arrange := range map[string]func(*modelHub){
		"capped":                   func(*modelHub) {},
		"capped without a word":    func(h *modelHub) { h.tokens = tokenNever },
		"capped at one":            func(h *modelHub) { h.pageCap = 1 },
		"a token on the last page": func(h *modelHub) { h.tokens = tokenAlways },
		"case is ignored":          func(h *modelHub) { h.ignoresCase = true },
		"large rows":               func(h *modelHub) { h.pageCap, h.tooLargeAbove, h.tokens = 100, 3, tokenNever },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(1)
			hub := w.addHub()
			hub.pageCap, hub.newestFirst = 3, true
			arrange(hub)
			refs := hub.startAtOnce("Fan", "Fan ", "Fan:1", "Fan:10", "Fan:11", "Fan:12", "Fan:13", "Fan:2", "Fan~", "%", "_")
			w.wait(30 * day)
			_, verdicts := w.verdicts(t, week)
			for _, r := range refs {
				assert.Equal(t, Referenced, verdicts[r.name])
			}
		})
	}
}

// walkIDs reads a hub's rows with one change just before a certain query.
func walkIDs(t *testing.T, hub *modelHub, kind scheduler.Kind, before int, change func()) (ids []string, queries int) {
	t.Helper()
	hub.onCall = func(call string) error {
		if call == "Now" {
			return nil
		}
		if queries++; queries == before {
			change()
		}
		return nil
	}
	w := walk{reader: hub, kind: kind, now: hub.Now, see: func(page scheduler.Page) error {
		ids = append(ids, sortedIDs(page.Rows)...)
		return nil
	}}
	require.NoError(t, w.run(t.Context()))
	return ids, queries
}

func TestNoSingleChangeHidesARow(t *testing.T) {
	const rows = 7
	for variant := range 8 * rows {
		for before, queries := 1, 1; before <= queries; before++ {
			hub := &modelHub{world: newWorld(1), pageCap: 3, newestFirst: variant&1 > 0, openEdges: true}
			for i := range rows {
				// Every second row lies on the edge of its neighbour's window.
				hub.wait([]time.Duration{time.Hour, narrowest / 2}[i%2])
				hub.start(fmt.Sprint(i), scheduler.Completed)
				hub.entities = append(hub.entities, &modelEntity{id: fmt.Sprint(i), changed: hub.now})
			}
			kind, victim := scheduler.Kind(variant>>1&1), variant>>3
			var ids []string
			ids, queries = walkIDs(t, hub, kind, before, func() {
				hub.instances = slices.Delete(hub.instances, victim, victim+1)
				hub.entities[victim].changed = hub.now.Add(time.Hour)
				if variant&4 > 0 {
					hub.pageCap = 1 // as when rows are large
				}
			})
			for _, row := range hub.rows(kind, false) {
				require.Contains(t, ids, row.ID, "variant %d, before query %d", variant, before)
			}
		}
	}
}

func TestAnEmptyNextPageAfterAPurgeProvesNothing(t *testing.T) {
	hub := &modelHub{world: newWorld(1), pageCap: 1}
	hub.startAtOnce("purged")
	hub.wait(time.Hour)
	hub.startAtOnce("live")
	ids, _ := walkIDs(t, hub, scheduler.Instances, 2, func() { hub.instances = hub.instances[1:] })
	assert.Contains(t, ids, "live")
}

// busyHub has entities that each keep an old blob. Every call takes 25 ms, in which some of them are written.
func busyHub(ids []string, writesPerCall int, arrange func(*modelHub)) (hub *modelHub, kept []ref, calls *int) {
	w := newWorld(1)
	hub, calls = w.addHub(), new(int)
	for _, id := range ids {
		kept = append(kept, w.upload())
		hub.entities = append(hub.entities, &modelEntity{id: id, changed: w.now.Add(30 * day), state: kept[len(kept)-1:]})
	}
	w.wait(30 * day)
	hub.pageCap = 20
	arrange(hub)
	w.onCall = func(string) error {
		for range writesPerCall {
			w.wait(25 * time.Millisecond / time.Duration(writesPerCall))
			pick(w, hub.entities...).changed = w.now
		}
		if hub.churns && *calls%10 == 0 {
			hub.entities = append(hub.entities, &modelEntity{id: fmt.Sprint("@c@", 100+*calls/10), changed: w.now})
		}
		if *calls++; *calls > 10_000 {
			return errors.New("the scan does not end")
		}
		return nil
	}
	return hub, kept, calls
}

func TestTheScanOfBusyEntitiesEndsAndLosesNoPayload(t *testing.T) {
	ids := []string{"@zebra@1", "@c@ü", "@c@"}
	for len(ids) < 60 {
		ids = append(ids, fmt.Sprint("@c@", len(ids)))
	}
	for name, c := range map[string]struct {
		ids           []string
		writesPerCall int
		arrange       func(*modelHub)
		// mostCalls is 6,000 for a minute at the default rate.
		mostCalls int
	}{
		"two":                                 {ids[:2], 4, func(*modelHub) {}, 100},
		"a few at a time, all of one instant": {ids, 1, func(*modelHub) {}, 6000},
		"oldest first":                        {ids, 10, func(*modelHub) {}, 1000},
		"newest first":                        {ids, 10, func(h *modelHub) { h.newestFirst = true }, 1000},
		"faster than a page":                  {ids, 80, func(h *modelHub) { h.newestFirst = true }, 1000},
		"new ones all the time":               {ids, 80, func(h *modelHub) { h.newestFirst, h.churns = true, true }, 6000},
		"tokens that hold a time":             {ids, 80, func(h *modelHub) { h.newestFirst, h.tokens = true, tokenByTime }, 6000},
		"no tokens":                           {ids[2:], 80, func(h *modelHub) { h.tokens = tokenNever }, 6000},
		"storage's clock is ahead":            {ids, 80, func(h *modelHub) { h.now, h.storageAhead = time.Now(), day }, 1000},
	} {
		t.Run(name, func(t *testing.T) {
			hub, kept, calls := busyHub(c.ids, c.writesPerCall, c.arrange)
			_, verdicts := hub.verdicts(t, week)
			for _, r := range kept {
				require.Equal(t, Referenced, verdicts[r.name])
			}
			assert.Less(t, *calls, c.mostCalls)
		})
	}
}

func TestAnEntityThatEveryPagingSkipsIsFoundOrEndsThePass(t *testing.T) {
	for name, c := range map[string]struct {
		skipped       string
		writesPerCall int
		// inItsPlace is the row that a paging gives instead, at that call.
		inItsPlace func(call int) string
		want       fault.Cause
	}{
		"another comes twice":  {"z", 100, func(int) string { return "a" }, ""},
		"others come and go":   {"z", 0, func(call int) string { return fmt.Sprint("new", call) }, ""},
		"and no prefix has it": {"ü", 100, func(int) string { return "a" }, Unsplittable},
	} {
		hub, kept, calls := busyHub([]string{c.skipped, "a", "b", "c", "d", "e", "f"}, c.writesPerCall, func(h *modelHub) { h.pageCap = 4 })
		source := hub.source()
		source.Hubs[0].Reader = faultyHub{modelHub: hub, spoil: func(q scheduler.Query, page *scheduler.Page) {
			if at := slices.IndexFunc(page.Rows, func(row scheduler.Row) bool { return row.ID == c.skipped }); at >= 0 && q.Prefix == "" {
				page.Rows[at] = scheduler.Row{ID: c.inItsPlace(*calls), Time: page.Rows[at].Time}
			}
		}}
		pass, err := Run(t.Context(), source, week)
		if c.want != "" {
			assert.True(t, fault.Is(err, c.want), "%s: %v", name, err)
			continue
		}
		require.NoError(t, err, name)
		assert.Equal(t, Referenced, pass.judge(hub.blobs[kept[0].name]), name)
	}
}

// globalOffsets is a hub whose token is a position among all of its rows, not among
// those that match. So a purge outside the window skips rows inside it.
type globalOffsets struct{ *modelHub }

func (h globalOffsets) Query(ctx context.Context, query scheduler.Query) (scheduler.Page, error) {
	page, err := h.modelHub.Query(ctx, scheduler.Query{Kind: query.Kind, Size: maxPageSize})
	if err != nil {
		return page, err
	}
	all := page.Rows
	next, _ := strconv.Atoi(query.Continuation)
	for page.Rows = nil; next < len(all); next++ {
		if !h.matches(query, all[next]) {
			continue
		}
		if len(page.Rows) == min(query.Size, 10) {
			page.Continuation = strconv.Itoa(next)
			break
		}
		page.Rows = append(page.Rows, all[next])
	}
	return page, nil
}

func TestAPurgeOutsideADenseWindowHidesNoRowOfIt(t *testing.T) {
	hub := &modelHub{world: newWorld(1), pageCap: maxPageSize}
	for i := range 200 {
		hub.start(fmt.Sprint("old", i), scheduler.Completed)
	}
	hub.wait(day)
	instant, want := hub.now, strings.Split("abcdefghijklmno", "")
	hub.startAtOnce(want...)
	hub.onCall = func(string) error {
		if hub.instances[3].created.Before(instant) {
			hub.instances = hub.instances[3:]
		}
		return nil
	}
	assert.Subset(t, denseIDs(t, globalOffsets{hub}, window{from: instant, to: instant.Add(narrowest)}), want)
}

// denseIDs reads the instances of a window as a dense window.
func denseIDs(t *testing.T, reader Reader, in window) (ids []string) {
	t.Helper()
	w := walk{reader: reader, size: maxPageSize, expected: map[string]time.Time{}, see: func(page scheduler.Page) error {
		ids = append(ids, sortedIDs(page.Rows)...)
		return nil
	}}
	first, _, err := w.read(t.Context(), in)
	require.NoError(t, err)
	require.NoError(t, w.readDense(t.Context(), in, first))
	return ids
}

func TestATokenThatHoldsATimeHidesNoRowOfEqualTime(t *testing.T) {
	const rows = 11
	for tie := 1; tie < rows; tie++ {
		hub := &modelHub{world: newWorld(1), pageCap: 5, newestFirst: true, tokens: tokenByTime}
		for i := range rows {
			if i != tie {
				hub.wait(time.Microsecond)
			}
			hub.start(string(rune('a'+i)), scheduler.Completed)
		}
		ids, _ := walkIDs(t, hub, scheduler.Instances, 0, nil)
		assert.Subset(t, ids, sortedIDs(hub.rows(scheduler.Instances, false)), "tie %d", tie)
	}
}

func TestOnlyOffsetsCountRowsThatCanChange(t *testing.T) {
	hub := &modelHub{world: newWorld(1), pageCap: 4, tokens: tokenOpaque}
	hub.startAtOnce("a", "b", "c", "d", "e", "z")
	// Every paging passes over z, as a token that holds a time does over a row that has just changed.
	skipping := faultyHub{modelHub: hub, spoil: func(q scheduler.Query, page *scheduler.Page) {
		page.Rows = slices.DeleteFunc(page.Rows, func(row scheduler.Row) bool { return row.ID == "z" && q.Prefix == "" })
	}}
	assert.Contains(t, denseIDs(t, skipping, window{from: hub.now}), "z")
}

func TestAPurgeAfterAnEmptyPageHidesNoRow(t *testing.T) {
	w := newWorld(1)
	hub := w.addHub()
	source, first := w.source(), true
	// The empty page passed over a row. When that has gone, the offset skips the next.
	source.Hubs[0].Reader = faultyHub{modelHub: hub, spoil: func(_ scheduler.Query, page *scheduler.Page) {
		if first {
			*page, first = scheduler.Page{Continuation: "1"}, false
		}
	}}
	pass, err := Run(t.Context(), source, week)
	require.NoError(t, err)
	assert.Equal(t, 1, pass.Hubs[0].Instances)
}

func TestAFanOutTakesFewQueries(t *testing.T) {
	for _, tokens := range []tokenStyle{tokenIfMore, tokenOpaque} {
		hub := &modelHub{world: newWorld(1), pageCap: 100, newestFirst: true, tokens: tokens}
		want := []string{"another"}
		for i := range 150 {
			want = append(want, fmt.Sprint("5f0c1d2e3a4b5c6d7e8f9a0b1c2d3e4f:", i))
		}
		hub.startAtOnce(want...)
		ids, queries := walkIDs(t, hub, scheduler.Instances, 0, nil)
		assert.Subset(t, ids, want)
		assert.Less(t, queries, 20)
	}
}

func TestAnEmptyPageWithATokenIsOrdinaryPaging(t *testing.T) {
	w := newWorld(1)
	hub := w.addHub()
	hub.pageCap, hub.emptyPages = 3, 2
	var refs []ref
	for _, ids := range [][]string{{"1"}, {"2"}, {"a", "b", "c", "d", "ü"}} {
		w.wait(time.Hour)
		refs = append(refs, hub.startAtOnce(ids...)...)
	}
	w.wait(30 * day)
	_, verdicts := w.verdicts(t, week)
	for _, r := range refs {
		assert.Equal(t, Referenced, verdicts[r.name])
	}
}

func TestARowOnTheEdgeOfTwoWindowsIsRead(t *testing.T) {
	hub := &modelHub{world: newWorld(1), pageCap: 2, openEdges: true}
	for i := range 20 {
		hub.wait(narrowest / 2)
		hub.start(fmt.Sprint(i), scheduler.Completed)
	}
	ids, _ := walkIDs(t, hub, scheduler.Instances, 0, nil)
	slices.Sort(ids)
	assert.Len(t, slices.Compact(ids), 20)
}

func TestNoPurgeHidesAnIDBeyondASCII(t *testing.T) {
	ids := []string{"a", "b", "c", "d", "e", "f", "g", "über", "Ab\t", "日本", "日光"}
	for variant := range 4 {
		// The pagings come first, and the split after them follows no token.
		for before := 1; before < 30; before++ {
			hub := &modelHub{world: newWorld(1), pageCap: 2 + variant, ignoresCase: variant == 1, tokens: tokenStyle(variant / 3)}
			hub.startAtOnce(ids...)
			got, _ := walkIDs(t, hub, scheduler.Instances, before, func() { hub.instances = hub.instances[1:] })
			require.Subset(t, got, ids[1:], "variant %d, before query %d", variant, before)
		}
	}
}

func TestTwoEntitiesOfOneInstantMayHaveAnyID(t *testing.T) {
	hub := &modelHub{world: newWorld(1), pageCap: 100}
	hub.entities = []*modelEntity{{id: "@account@müller", changed: hub.now}, {id: "@account@smith", changed: hub.now.Add(3 * time.Millisecond)}}
	ids, _ := walkIDs(t, hub, scheduler.Entities, 0, nil)
	assert.Subset(t, ids, []string{"@account@müller", "@account@smith"})
}

// faultyHub changes the answers of a hub.
type faultyHub struct {
	*modelHub
	spoil    func(scheduler.Query, *scheduler.Page)
	blindGet bool
}

func (h faultyHub) Query(ctx context.Context, query scheduler.Query) (scheduler.Page, error) {
	page, err := h.modelHub.Query(ctx, query)
	h.spoil(query, &page)
	return page, err
}

func (h faultyHub) Get(ctx context.Context, kind scheduler.Kind, id string) (scheduler.Row, bool, error) {
	row, exists, err := h.modelHub.Get(ctx, kind, id)
	return row, exists && !h.blindGet, err
}

func TestAnswersThatLoseRowsEndThePass(t *testing.T) {
	emptyIf := func(hidden func(scheduler.Query) bool) func(scheduler.Query, *scheduler.Page) {
		return func(query scheduler.Query, page *scheduler.Page) {
			if hidden(query) {
				*page = scheduler.Page{}
			}
		}
	}
	filtered := emptyIf(func(q scheduler.Query) bool { return !q.From.IsZero() || !q.To.IsZero() })
	pagings := 0
	for name, hub := range map[string]faultyHub{
		"any filter finds nothing":  {spoil: filtered},
		"and neither does Get":      {spoil: filtered, blindGet: true},
		"an open end finds nothing": {spoil: emptyIf(func(q scheduler.Query) bool { return q.From.IsZero() != q.To.IsZero() })},
		"a prefix finds nothing": {spoil: func(q scheduler.Query, page *scheduler.Page) {
			page.Continuation, page.Rows = "", slices.DeleteFunc(page.Rows, func(row scheduler.Row) bool { return q.Prefix != "" || row.ID == "ü" })
		}},
		"empty pages never end": {spoil: func(_ scheduler.Query, page *scheduler.Page) {
			pagings++
			*page = scheduler.Page{Continuation: fmt.Sprint(pagings)}
		}},
		"paging repeats a row": {spoil: func(q scheduler.Query, page *scheduler.Page) {
			if last := len(page.Rows) - 1; q.Continuation != "" && last >= 0 && page.Rows[last].ID == "ü" {
				page.Rows[last].ID = "a"
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(1)
			hub.modelHub = w.addHub()
			hub.pageCap = 3
			for _, ids := range [][]string{{"1"}, {"2"}, {"a", "b", "c", "d", "ü"}} {
				w.wait(time.Hour)
				hub.startAtOnce(ids...)
			}
			source := w.source()
			source.Hubs[0].Reader = hub
			_, err := Run(t.Context(), source, week)
			require.True(t, fault.Is(err, Unsplittable), err)
			stopped, _ := errors.AsType[*Error](err)
			assert.Equal(t, "hub0", stopped.Hub)
			assert.Equal(t, name == "empty pages never end", stopped.Row == "")
		})
	}
}
