package collect

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"sexton/shared/core/fault"
)

const (
	// maxPagings is how often a crowd is paged before it counts as never at rest.
	maxPagings = 32
	// maxPages bounds one paging, and maxPrefixes the prefixes of one length.
	maxPages    = 20_000
	maxPrefixes = 500_000
	// prefixesAtOnce is enough for the default rate, and keeps few pages in memory.
	prefixesAtOnce = 4
)

// crowd is the rows of a window that is not split by time, and may not fit one
// page: those of one instant, or those that keep changing during the walk.
type crowd struct {
	*walk
	window

	idsMu sync.Mutex
	// ids is every row that has been seen in the crowd.
	ids map[string]bool
}

// paging is what following the tokens to their end gave.
type paging struct {
	ids map[string]bool
	// rows counts a row each time it came.
	rows int
	// cutShort says that the first page was full and had no token.
	cutShort bool
	// countsRows says that the crowd had that many rows when the last page was read.
	countsRows bool
}

// readCrowd reads the rest of a window whose first page was not all of it.
func (w *walk) readCrowd(ctx context.Context, in window, first []Row) error {
	c := &crowd{walk: w, window: in, ids: map[string]bool{}}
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

// count pages through the crowd until every row is accounted for. A paging by offset
// can skip a row and repeat another, but its last offset is the size of the crowd at
// that moment. A row that is seen both before and after that moment was there at it.
// Once there are as many such rows as that size, no row is left that was never seen.
// It returns the last paging, and the fewest rows that any gave.
func (c *crowd) count(ctx context.Context, pageRows int) (last paging, fewest int, counted bool, err error) {
	var seenAgain map[string]bool
	// The budget ends the count of a crowd that grows as fast as it is read.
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
			c.settle(slices.Collect(maps.Keys(seenAgain))...)
			return last, fewest, true, nil
		}
	}
	return last, fewest, false, nil
}

func (c *crowd) pageThrough(ctx context.Context, size int) (paging, error) {
	p, continuation, byOffset := paging{ids: map[string]bool{}}, "", true
	for range maxPages {
		page, err := c.query(ctx, c.window, continuation, size)
		if err != nil {
			return p, err
		}
		c.note(page.Rows)
		c.owe(page.Rows)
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

func (c *crowd) note(rows []Row) {
	c.idsMu.Lock()
	defer c.idsMu.Unlock()
	for _, row := range rows {
		c.ids[row.ID] = true
	}
}

func (c *crowd) beyondASCII() (ids []string) {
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
func (c *crowd) splitByID(ctx context.Context) error {
	for full := []string{""}; len(full) > 0; {
		prefixes := extend(full, c.beyondASCII())
		if len(prefixes) > maxPrefixes {
			return doubt(TooBusy)
		}
		isFull := make([]bool, len(prefixes))
		reads, readCtx := errgroup.WithContext(ctx)
		reads.SetLimit(prefixesAtOnce)
		for i := 0; i < len(prefixes) && readCtx.Err() == nil; i++ {
			reads.Go(func() error {
				return fault.Guard(func() (err error) {
					isFull[i], err = c.readPrefix(readCtx, prefixes[i])
					return err
				})
			})
		}
		if err := cmp.Or(reads.Wait(), ctx.Err()); err != nil {
			return err
		}
		full = nil
		for i, prefix := range prefixes {
			if isFull[i] {
				full = append(full, prefix)
			}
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
func (c *crowd) readPrefix(ctx context.Context, prefix string) (full bool, err error) {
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
	c.owe(rows)
	// No longer prefix matches the id that is the prefix itself.
	row, exists, err := c.get(ctx, prefix)
	if exists {
		c.note([]Row{row})
	}
	c.settle(prefix, row.ID)
	return true, err
}

func hasPrefixFold(id, prefix string) bool {
	return strings.HasPrefix(strings.ToLower(id), strings.ToLower(prefix))
}
