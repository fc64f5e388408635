package table

const (
	// maxTokenRepeats is how often one continuation token may come back. A few
	// repeats are normal: a busy service can answer before it has read a row.
	maxTokenRepeats = 32
	// maxEmptyPages limits consecutive empty pages of a query without a filter.
	// With a filter there is no limit, since any number of rows may fail to match.
	maxEmptyPages = 20_000
)

func pagingStuck() error { return badReply(PagingStuck) }

// pagingGuard notices a sequence of pages that stands still or goes round in a
// circle. A copy continues the sequence independently of the original.
type pagingGuard struct {
	lastKeys cycleDetector[Key]
	// tokens and emptyPages cover the pages since the last one with rows.
	tokens     cycleDetector[Token]
	emptyPages int
}

// check takes the next page, and returns an error if the paging is stuck.
func (g *pagingGuard) check(p page, filter Filter) error {
	if len(p.rows) > 0 {
		g.tokens, g.emptyPages = cycleDetector[Token]{}, 0
		// Each query starts after the last key of the page before, so that key cannot come again.
		if g.lastKeys.see(p.rows[len(p.rows)-1].Key) > 0 {
			return pagingStuck()
		}
		return nil
	}
	if !p.more() {
		return nil
	}
	g.emptyPages++
	if g.tokens.see(p.next) > maxTokenRepeats || filter == (Filter{}) && g.emptyPages > maxEmptyPages {
		return pagingStuck()
	}
	return nil
}

// cycleDetector finds a cycle of any length in constant memory, by Brent's
// method: it remembers one value, and replaces it at intervals that double.
type cycleDetector[T comparable] struct {
	remembered             T
	repeats, age, interval int
}

// see returns how often value has come back, or 0 if it is not the remembered one.
func (c *cycleDetector[T]) see(value T) (repeats int) {
	if c.interval > 0 && value == c.remembered {
		c.repeats++
		return c.repeats
	}
	if c.age++; c.age >= c.interval {
		*c = cycleDetector[T]{remembered: value, interval: max(2*c.interval, 1)}
	}
	return 0
}
