package table

import (
	"context"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
)

// request asks for the first rows of a span.
type request struct {
	span         Span
	filter       Filter
	timeProperty string
	// whole asks for every property, and not only for the keys and the time.
	whole bool
	limit int
	// pace, if set, is told of throttling, and may hold back each try.
	pace *pace
}

// HasRows reports whether any row of the span matches filter.
func (t *Table) HasRows(ctx context.Context, span Span, filter Filter) (bool, error) {
	_, found, err := t.first(ctx, span, filter)
	return found, err
}

// Check sends one query, to see that the table exists and the filter is accepted.
func (t *Table) Check(ctx context.Context, filter Filter) error {
	_, err := t.read(ctx, request{filter: filter, limit: 1})
	return err
}

// Clock returns storage's time, in whole seconds, if the table exists.
func (t *Table) Clock(ctx context.Context) (time.Time, error) {
	// Any query would do. One for a partition that is not there reads no row.
	page, err := t.read(ctx, request{span: Partition("sexton-clock"), limit: 1})
	return requireDate(page.date, err)
}

func requireDate(date time.Time, err error) (time.Time, error) {
	if err == nil && date.IsZero() {
		err = badReply("NoDate")
	}
	return date, err
}

func (t *Table) first(ctx context.Context, span Span, filter Filter) (key Key, found bool, err error) {
	var paging pagingGuard
	for {
		page, err := t.read(ctx, request{span: span, filter: filter, limit: 1})
		if len(page.rows) > 0 {
			return page.rows[0].Key, true, nil
		}
		if err != nil || !page.more() {
			return Key{}, false, err
		}
		if err := paging.check(page, filter); err != nil {
			return Key{}, false, err
		}
		span.Token = page.next
	}
}

// read returns one page, and retries transient failures.
func (t *Table) read(ctx context.Context, r request) (page, error) {
	options := &aztables.ListEntitiesOptions{
		Filter:           unlessEmpty(r.span.where(r.filter)),
		Top:              new(int32(r.limit)),
		NextPartitionKey: unlessEmpty(r.span.Token.Partition),
		NextRowKey:       unlessEmpty(r.span.Token.Row),
		Format:           new(aztables.MetadataFormatMinimal), // the smallest format that includes ETags and types
	}
	if !r.whole {
		options.Select = new("PartitionKey,RowKey")
		if r.timeProperty != "" {
			*options.Select += "," + r.timeProperty
		}
	}
	var onThrottle func()
	if r.pace != nil {
		onThrottle = func() { r.pace.throttled(r.limit) }
	}
	return withRetries(ctx, onThrottle, func() (page, error) {
		if r.pace != nil {
			if err := r.pace.beforeRead(ctx, r.limit); err != nil {
				return page{}, err
			}
		}
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		reply, err := t.query(ctx, options)
		if err != nil {
			return page{}, err
		}
		return r.decode(reply)
	})
}
