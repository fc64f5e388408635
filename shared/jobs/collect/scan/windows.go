package scan

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/durable/scheduler"
)

const (
	maxPageSize = 1000
	// overlap widens each window, since it is not documented whether the
	// scheduler includes an edge, or how it rounds one.
	overlap = 5 * time.Millisecond
	// narrowest is the width below which a window is split by id and not by time.
	narrowest = 4 * overlap
	// slack is how far outside its window a row may lie before the filter counts as ignored.
	slack = time.Second
	// catchUps is how often the walk goes on by time to the rows that were written meanwhile.
	catchUps = 3

	// maxPagings is how often a dense window is paged before it counts as never at rest.
	maxPagings = 32
	// maxPages bounds one paging, and maxPrefixes the prefixes of one length.
	maxPages    = 20_000
	maxPrefixes = 500_000
	// prefixesAtOnce is enough for the default rate, and keeps few pages in memory.
	prefixesAtOnce = 4
)

// window is the rows of a span of time whose ids have a prefix. A zero time is an open end.
type window struct {
	from, to time.Time
	prefix   string
}

// isOpen reports whether a row that is written now falls into the window.
func (in window) isOpen() bool { return in.to.IsZero() }

func (in window) isNarrowest() bool {
	return !in.from.IsZero() && !in.isOpen() && in.to.Sub(in.from) <= narrowest
}

// walk reads every row of one kind. A continuation token is probably an offset,
// so a purge between two pages would skip a live row. The walk therefore splits
// windows until each fits one page. It goes oldest first and leaves both ends
// open, so that a row whose time changes moves into the last window. That one it
// reads as a dense window, since splitting it by time would follow the clock for ever.
type walk struct {
	reader Reader
	kind   scheduler.Kind
	// now tells when the walk has reached the present. A wrong time only costs queries.
	now func(context.Context) (time.Time, error)
	// see gets every page that is read, one at a time, and so most rows more than once.
	see func(scheduler.Page) error

	mu sync.Mutex
	// size is the most rows to ask for, and largest the most rows of any page.
	size, largest int
	// expected is the time of each row that a split window showed, until one of its parts returns it.
	expected map[string]time.Time
}

func (w *walk) run(ctx context.Context) error {
	w.size, w.expected = maxPageSize, map[string]time.Time{}
	present, err := w.now(ctx)
	if err != nil {
		return err
	}
	caughtUp := 0
	for pending := []window{{}}; len(pending) > 0; {
		in := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		rows, whole, err := w.read(ctx, in)
		if err != nil {
			return err
		}
		if whole {
			continue
		}
		w.expect(rows)
		if in.isOpen() && in.from.After(present) {
			caughtUp++
			if present, err = w.now(ctx); err != nil {
				return err
			}
		}
		var parts []window
		if in.isNarrowest() || (in.isOpen() && caughtUp > catchUps) {
			err = w.readDense(ctx, in, rows)
		} else {
			parts, err = splitByTime(in, rows)
		}
		if err != nil {
			return err
		}
		slices.Reverse(parts)
		pending = append(pending, parts...)
	}
	return w.checkExpected(ctx)
}

// answer is the next page that has rows, or else the last.
type answer struct {
	scheduler.Page
	// asked is the size that was asked for.
	asked int
	// afterEmpty says that empty pages came first.
	afterEmpty bool
}

// read returns rows of the window, at least one unless they are the whole of it.
func (w *walk) read(ctx context.Context, in window) (rows []scheduler.Row, whole bool, err error) {
	page, err := w.query(ctx, in, "", maxPageSize)
	if err != nil || w.mayBeCapped(page) {
		return page.Rows, false, err
	}
	// A last page may have a token too.
	if page.Continuation != "" {
		after, err := w.query(ctx, in, page.Continuation, maxPageSize)
		if err != nil || len(after.Rows) > 0 {
			return page.Rows, false, err
		}
	}
	// Several calls show the whole only if no row has gone meanwhile, and so moved another one forward.
	if page.Continuation != "" || page.afterEmpty {
		again, err := w.query(ctx, in, "", maxPageSize)
		if err != nil || !slices.Equal(sortedIDs(page.Rows), sortedIDs(again.Rows)) {
			if len(page.Rows) == 0 {
				page = again
			}
			return page.Rows, false, err
		}
	}
	w.received(sortedIDs(page.Rows)...)
	return page.Rows, true, nil
}

// mayBeCapped knows that the scheduler may cap a page below the size asked for.
// So a page of several rows counts as short only if a longer one has been seen.
func (w *walk) mayBeCapped(page answer) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(page.Rows) >= min(page.asked, max(w.largest, 2))
}

// query follows the tokens of empty pages.
func (w *walk) query(ctx context.Context, in window, continuation string, size int) (answer, error) {
	query := scheduler.Query{Kind: w.kind, Prefix: in.prefix, Continuation: continuation}
	if !in.from.IsZero() {
		query.From = in.from.Add(-overlap)
	}
	if !in.isOpen() {
		query.To = in.to.Add(overlap)
	}
	stuck := false
	for empty := range maxPages {
		page, err := w.send(ctx, query, size)
		// A token that twice gives nothing but itself is the end.
		repeated := len(page.Rows) == 0 && page.Continuation == query.Continuation
		if repeated && stuck {
			page.Continuation = ""
		}
		if err != nil || len(page.Rows) > 0 || page.Continuation == "" {
			page.afterEmpty = empty > 0
			return page, err
		}
		query.Continuation, stuck = page.Continuation, repeated
	}
	return answer{}, doubt(Unsplittable)
}

// send asks for fewer rows for as long as the reply is too large.
func (w *walk) send(ctx context.Context, query scheduler.Query, size int) (answer, error) {
	w.mu.Lock()
	query.Size = min(size, w.size)
	w.mu.Unlock()
	page, err := w.reader.Query(ctx, query)
	for fault.Is(err, fault.TooLarge) && query.Size >= 4 {
		query.Size /= 2
		page, err = w.reader.Query(ctx, query)
	}
	if err != nil {
		return answer{}, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if query.Size < size {
		w.size = 2 * query.Size
	}
	w.largest = max(w.largest, len(page.Rows))
	return answer{Page: page, asked: query.Size}, w.see(page)
}

func sortedIDs(rows []scheduler.Row) []string {
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	slices.Sort(ids)
	return ids
}

// splitByTime cuts out the narrowest window around the middle row.
func splitByTime(in window, rows []scheduler.Row) ([]window, error) {
	var times []time.Time
	for _, row := range rows {
		if row.Time.IsZero() {
			return nil, doubt(NoTime)
		}
		if row.Time.After(in.from.Add(-slack)) && (in.isOpen() || row.Time.Before(in.to.Add(slack))) {
			times = append(times, row.Time)
		}
	}
	if len(times) == 0 {
		return nil, doubt(Unsplittable)
	}
	slices.SortFunc(times, time.Time.Compare)
	start := times[len(times)/2].Add(-narrowest / 2)
	if !in.isOpen() && start.After(in.to.Add(-narrowest)) {
		start = in.to.Add(-narrowest)
	}
	if start.Before(in.from) {
		start = in.from
	}
	end := start.Add(narrowest)
	parts := []window{{from: in.from, to: start}, {from: start, to: end}, {from: end, to: in.to}}
	return slices.DeleteFunc(parts, func(part window) bool { return part.from.Equal(part.to) }), nil
}

// checkExpected fails if a split has lost a row that is still there. The filters
// then hide rows, and so may hide those that no page has shown.
func (w *walk) checkExpected(ctx context.Context) error {
	if len(w.expected) == 0 {
		return nil
	}
	// Get does not show an entity that has no state, but a query does.
	page, err := w.query(ctx, window{}, "", maxPageSize)
	if err != nil {
		return err
	}
	if lost := slices.IndexFunc(page.Rows, w.isLost); lost >= 0 {
		return unsplittable(page.Rows[lost].ID)
	}
	for _, id := range slices.Sorted(maps.Keys(w.expected)) {
		row, exists, err := w.get(ctx, id)
		if err != nil {
			return err
		}
		if exists && w.isLost(row) {
			return unsplittable(id)
		}
	}
	return nil
}

// isLost reports whether a row is expected, and has not moved to another time since.
func (w *walk) isLost(row scheduler.Row) bool {
	shown, isExpected := w.expected[row.ID]
	return isExpected && row.Time.Sub(shown).Abs() < slack
}

func (w *walk) received(ids ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		delete(w.expected, id)
	}
}

func (w *walk) expect(rows []scheduler.Row) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, row := range rows {
		w.expected[row.ID] = row.Time
	}
}

func (w *walk) get(ctx context.Context, id string) (scheduler.Row, bool, error) {
	row, exists, err := w.reader.Get(ctx, w.kind, id)
	if err == nil && exists {
		w.mu.Lock()
		defer w.mu.Unlock()
		err = w.see(scheduler.Page{Rows: []scheduler.Row{row}})
	}
	return row, exists, err
}

func unsplittable(id string) error { return &Error{Row: id, Err: doubt(Unsplittable)} }
