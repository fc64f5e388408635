package table

import (
	"context"
	"strings"
)

// maxSplits is the maximum number of range splits after each full page. Without
// a limit, thousands of small ranges would each cost a query.
const maxSplits = maxReaders

// split cuts a range of partitions in two where its keys first differ: keys from
// "log-a1" to "log-c9" are split into those that start with "log-a" and the rest.
// The second half can be split again at the same depth with one query. It returns
// nil if it finds no place to cut.
//
// Any cut would be safe, since each row is either below it or not.
func (d *Deletion) split(ctx context.Context, s *step) (halves []*step, err error) {
	// The token is valid only for the whole span. Dropping it is safe, since no
	// matching row lies before it.
	span := s.span
	span.Token = Token{}
	cut, depth := "", s.depth
	if depth > 0 {
		cut, err = d.nextBranch(ctx, span, []rune(span.From), depth)
	} else {
		cut, depth, err = d.firstBranch(ctx, span)
	}
	if cut == "" || err != nil {
		return nil, err
	}
	paging := pagingGuard{lastKeys: s.paging.lastKeys}
	return []*step{
		{span: Span{From: span.From, After: span.After, Below: cut}, paging: paging},
		{span: Span{From: cut, Below: span.Below}, splitsLeft: s.splitsLeft - 1, depth: depth, paging: paging},
	}, nil
}

// firstBranch finds the shortest prefix of the span's first key that some other
// key does not share. It uses binary search, and assumes nothing about the keys.
func (d *Deletion) firstBranch(ctx context.Context, span Span) (cut string, depth int, err error) {
	first, err := d.probe(ctx, span)
	key := []rune(first)
	for short, long := 1, len(key); short <= long && err == nil; {
		length := (short + long) / 2
		var next string
		if next, err = d.nextBranch(ctx, span, key, length); next == "" {
			short = length + 1
		} else {
			cut, depth, long = next, length, length-1
		}
	}
	return cut, depth, err
}

// nextBranch returns the span's first key above all that share depth characters with key, or "".
func (d *Deletion) nextBranch(ctx context.Context, span Span, key []rune, depth int) (string, error) {
	prefix := key[:min(depth, len(key))]
	from := above(prefix)
	if from == "" {
		return "", nil
	}
	next, err := d.probe(ctx, Span{From: from, Below: span.Below})
	// The query excludes this prefix. A service that ignores that would cause endless splits.
	if strings.HasPrefix(next, string(prefix)) {
		return "", pagingStuck()
	}
	return next, err
}

// probe returns the first PartitionKey of a span, or "".
func (d *Deletion) probe(ctx context.Context, span Span) (string, error) {
	// Probes do not wait behind the pages, since idle readers wait for them.
	d.pace.account.charge(1)
	first, _, err := d.table.first(ctx, span, Filter{})
	return first.Partition, err
}
