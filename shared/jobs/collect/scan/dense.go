package scan

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"sexton/shared/core/parallel"
	"sexton/shared/durable/scheduler"
)

// denseWindow is a window that is not split by time, and may not fit one
// page: the rows of one instant, or those that keep changing during the walk.
type denseWindow struct {
	*walk
	window

	idsMu sync.Mutex
	// ids is every row that has been seen in the window.
	ids map[string]bool
}

// paging is what following the tokens to their end gave.
type paging struct {
	ids map[string]bool
	// rows counts a row each time it came.
	rows int
	// cutShort says that the first page was full and had no token.
	cutShort bool
	// countsRows says that the window had that many rows when the last page was read.
	countsRows bool
}

// readDense reads the rest of a window whose first page was not all of it.
func (w *walk) readDense(ctx context.Context, in window, first []scheduler.Row) error {
	c := &denseWindow{walk: w, window: in, ids: map[string]bool{}}
	c.note(first)
	last, fewest, counted, err := c.count(ctx, len(first))
	if err != nil || counted {
		return err
	}
	// Only paging finds the characters beyond ASCII, since there are too many to try.
	if beyond := c.beyondASCII(); last.cutShort && len(beyond) > 0 {
		return unsplittable(beyond[0])
	}
	if err := c.splitByID(ctx); err != nil {
		return err
	}
	// A row was counted that neither paging nor any prefix has shown.
	if last.countsRows && len(c.ids) < fewest {
		return unsplittable(first[0].ID)
	}
	return nil
}

// count pages through the window until every row is accounted for. A paging by offset
// can skip a row and repeat another, but its last offset is the size of the window at
// that moment. A row that is seen both before and after that moment was there at it.
// Once there are as many such rows as that size, no row is left that was never seen.
// It returns the last paging, and the fewest rows that any gave.
func (c *denseWindow) count(ctx context.Context, pageRows int) (last paging, fewest int, counted bool, err error) {
	var seenAgain map[string]bool
	// The budget ends the count of a window that grows as fast as it is read.
	for round, budget := 0, 1; round < maxPagings && budget > 0; round++ {
		known, before := len(c.ids), last
		// A page that the scheduler caps may come without a token, so ask for less than it gave.
		// Two sizes show a fault that depends on where a page ends.
		if last, err = c.pageThrough(ctx, max(pageRows-1-round%2, 1)); err != nil || (last.cutShort && before.cutShort) {
			return last, fewest, false, err
		}
		if round == 0 {
			budget, fewest = maxPagings*max(last.rows, pageRows), last.rows
		}
		budget, fewest = budget-last.rows, min(fewest, last.rows)
		if !last.countsRows || !before.countsRows || last.rows != before.rows || len(c.ids) > known {
			seenAgain = map[string]bool{}
			continue
		}
		if maps.Copy(seenAgain, last.ids); len(seenAgain) == last.rows {
			c.received(slices.Collect(maps.Keys(seenAgain))...)
			return last, fewest, true, nil
		}
	}
	return last, fewest, false, nil
}

func (c *denseWindow) pageThrough(ctx context.Context, size int) (paging, error) {
	p, continuation, byOffset := paging{ids: map[string]bool{}}, "", true
	for range maxPages {
		page, err := c.query(ctx, c.window, continuation, size)
		if err != nil {
			return p, err
		}
		c.note(page.Rows)
		c.expect(page.Rows)
		for _, row := range page.Rows {
			p.ids[row.ID] = true
		}
		p.rows += len(page.Rows)
		if page.Continuation == "" {
			p.cutShort = continuation == "" && len(page.Rows) >= page.asked
			// Any other token may skip rows without repeating any. It counts only if
			// the rows cannot move, and it has skipped none that another page has shown.
			p.countsRows = !p.cutShort && (byOffset || (!c.isOpen() && len(p.ids) == len(c.ids)))
			return p, nil
		}
		continuation = page.Continuation
		byOffset = byOffset && continuation == strconv.Itoa(p.rows)
	}
	return p, doubt(TooBusy)
}

func (c *denseWindow) note(rows []scheduler.Row) {
	c.idsMu.Lock()
	defer c.idsMu.Unlock()
	for _, row := range rows {
		c.ids[row.ID] = true
	}
}

func (c *denseWindow) beyondASCII() (ids []string) {
	for id := range c.ids {
		if strings.ContainsFunc(id, func(r rune) bool { return r < ' ' || r > '~' }) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// splitByID lengthens prefixes until the rows of each fit one page. An id never
// changes, so this ends however often the rows are written.
func (c *denseWindow) splitByID(ctx context.Context) error {
	for full := []string{""}; len(full) > 0; {
		prefixes := extend(full, c.beyondASCII())
		if len(prefixes) > maxPrefixes {
			return doubt(TooBusy)
		}
		var mu sync.Mutex
		full = nil
		err := parallel.Each(ctx, slices.Values(prefixes), prefixesAtOnce, func(ctx context.Context, prefix string) error {
			isFull, err := c.readPrefix(ctx, prefix)
			if isFull {
				mu.Lock()
				defer mu.Unlock()
				full = append(full, prefix)
			}
			return err
		})
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// extend adds to each prefix every character that can follow it: all of
// printable ASCII, and any other that one of the ids has there.
func extend(prefixes, ids []string) (longer []string) {
	for _, prefix := range prefixes {
		for letter := ' '; letter <= '~'; letter++ {
			longer = append(longer, prefix+string(letter))
		}
		position := utf8.RuneCountInString(prefix)
		for _, id := range ids {
			if letters := []rune(id); position < len(letters) && hasPrefixFold(id, prefix) {
				longer = append(longer, prefix+string(letters[position]))
			}
		}
	}
	slices.Sort(longer)
	return slices.Compact(longer)
}

// readPrefix reports whether the prefix must be made longer.
func (c *denseWindow) readPrefix(ctx context.Context, prefix string) (full bool, err error) {
	rows, whole, err := c.read(ctx, window{from: c.from, to: c.to, prefix: prefix})
	if c.note(rows); whole || err != nil {
		return false, err
	}
	exact := true
	for _, row := range rows {
		if !hasPrefixFold(row.ID, prefix) {
			return false, unsplittable(row.ID)
		}
		exact = exact && strings.HasPrefix(row.ID, prefix)
	}
	// This scheduler ignores case, so the prefix with the lower-case letter has the same rows.
	if letter := prefix[len(prefix)-1]; !exact && letter >= 'A' && letter <= 'Z' {
		return false, nil
	}
	c.expect(rows)
	// No longer prefix matches the id that is the prefix itself.
	row, exists, err := c.get(ctx, prefix)
	if exists {
		c.note([]scheduler.Row{row})
	}
	c.received(prefix, row.ID)
	return true, err
}

func hasPrefixFold(id, prefix string) bool {
	return strings.HasPrefix(strings.ToLower(id), strings.ToLower(prefix))
}
