package table

import (
	"slices"
	"strings"
	"unicode"
)

// Span is a part of a table's rows: a range of partitions, or the rest of
// one. Keys are compared only by the service, so adjacent spans leave no gap
// whatever its sort order. The zero Span is the whole table. Its JSON is part
// of stored checkpoints.
type Span struct {
	// From, After and Below bound the PartitionKey: ≥, > and <. An empty Below is open.
	From  string  `json:"from,omitempty"`
	After *string `json:"after,omitempty"`
	Below string  `json:"below,omitempty"`
	// Partition is used instead of those bounds, and AfterRow bounds its RowKey.
	Partition *string `json:"partition,omitempty"`
	AfterRow  *string `json:"after_row,omitempty"`
	// FromRow, in place of AfterRow, and BelowRow bound that RowKey too: ≥ and <.
	FromRow  string `json:"from_row,omitempty"`
	BelowRow string `json:"below_row,omitempty"`
	// Token is where the service stopped after pages without a row.
	Token Token `json:"token,omitzero"`
}

// Token is the service's continuation token.
type Token struct {
	Partition string `json:"partition,omitempty"`
	Row       string `json:"row,omitempty"`
}

// Partition returns the rows with exactly that PartitionKey.
func Partition(key string) Span {
	return Span{Partition: &key}
}

// Prefix returns a span that holds every partition whose key starts with prefix.
// It can hold more if the prefix ends in characters that UTF-8 and UTF-16 sort differently.
func Prefix(prefix string) Span {
	return Span{From: prefix, Below: above([]rune(prefix))}
}

// above returns a key above all that start with prefix, or "" if there is no safe one.
func above(prefix []rune) string {
	// From the surrogates on, UTF-8 and UTF-16 sort differently.
	const lastCertain = 0xD7FF
	for i, char := range slices.Backward(prefix) {
		next := char + 1
		for unicode.IsControl(next) {
			next++
		}
		if next <= lastCertain {
			return string(prefix[:i]) + string(next)
		}
	}
	return ""
}

// Range is the keys with From ≤ key < Below. An empty Below is open.
type Range struct {
	From, Below string
}

// restOfPartition returns the rows after last, in its partition, that lie in the ranges.
func restOfPartition(last Key, ranges []Range) []Span {
	var rest []Span
	for _, r := range ranges {
		_, fromKnown := compareKeys(last.Row, r.From)
		_, belowKnown := compareKeys(last.Row, r.Below)
		switch {
		case !fromKnown || !belowKnown:
			return []Span{{Partition: &last.Partition, AfterRow: &last.Row}}
		case last.Row < r.From:
			rest = append(rest, Span{Partition: &last.Partition, FromRow: r.From, BelowRow: r.Below})
		case r.Below == "" || last.Row < r.Below:
			rest = append(rest, Span{Partition: &last.Partition, AfterRow: &last.Row, BelowRow: r.Below})
		}
	}
	return rest
}

// where returns the OData condition for the span's rows that filter matches.
func (s Span) where(filter Filter) string {
	var terms []string
	bound := func(comparison string, key *string) {
		if key != nil {
			terms = append(terms, comparison+" '"+escape(*key)+"'")
		}
	}
	bound("PartitionKey eq", s.Partition)
	bound("RowKey gt", s.AfterRow)
	bound("RowKey ge", unlessEmpty(s.FromRow))
	bound("RowKey lt", unlessEmpty(s.BelowRow))
	bound("PartitionKey ge", unlessEmpty(s.From))
	bound("PartitionKey gt", s.After)
	bound("PartitionKey lt", unlessEmpty(s.Below))
	if filter.text != "" {
		terms = append(terms, "("+filter.text+")")
	}
	return strings.Join(terms, " and ")
}

// escape makes text fit between OData's quotes.
func escape(text string) string {
	return strings.ReplaceAll(text, "'", "''")
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
