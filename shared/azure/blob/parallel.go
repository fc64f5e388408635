package blob

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"sexton/shared/azure/storage"
	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
)

const (
	// rangesAtOnce is the number of ranges below which one is split. Each holds a page in memory.
	rangesAtOnce = 16
	// A request cannot say where its range ends, so what a page holds beyond
	// that is wasted. Pages are small for that reason, and a range's first is smaller.
	rangePageSize = 1000
	firstPageSize = 100
)

// parallelProperties is the only properties that the items of [Parallel] are sure to have.
var parallelProperties = []string{"Last-Modified", "Etag", "Content-Length", "BlobType"}

var pageRetries = retry.Policy{FirstPause: 250 * time.Millisecond, LongestPause: 4 * time.Second, MaxTries: 5}

// Parallel is [Pages] in no order, and faster: it lists adjoining ranges of names
// side by side, and splits them by the names that it sees. A blob that exists
// throughout is listed exactly once. A page is retried for a few seconds. The
// loop's body runs on the caller's goroutine, and the listing waits for it.
// Of an item's properties, only those in parallelProperties are set.
func Parallel(ctx context.Context, client *container.Client, query Query) iter.Seq2[[]*container.BlobItem, error] {
	return func(yield func([]*container.BlobItem, error) bool) {
		ctx, cancel := context.WithCancel(storage.WithListedProperties(ctx, parallelProperties))
		query.PageSize = cmp.Or(query.PageSize, rangePageSize)
		l := &lister{client: client, query: query, pages: make(chan listed), abandoned: make(chan struct{})}
		defer func() {
			cancel()
			close(l.abandoned)
			l.workers.Wait()
		}()
		l.start(ctx, nameRange{from: query.StartFrom}, query.PageSize)
		for page := range l.pages {
			if !yield(page.items, page.err) || page.err != nil {
				return
			}
		}
	}
}

// nameRange is the blobs from the first that has reached from, up to the first
// that has reached to. An empty to is the container's end.
type nameRange struct{ from, to string }

type listed struct {
	items []*container.BlobItem
	err   error
}

type lister struct {
	client *container.Client
	query  Query
	// pages is closed by the last range to end.
	pages     chan listed
	abandoned chan struct{}
	workers   sync.WaitGroup
	running   atomic.Int32

	seekTest sync.Once
	seeks    bool
}

func (l *lister) start(ctx context.Context, names nameRange, size int32) {
	l.running.Add(1)
	l.workers.Go(func() {
		if err := fault.Guard(func() error { return l.list(ctx, names, size) }); err != nil {
			l.send(listed{err: err})
		}
		if l.running.Add(-1) == 0 {
			close(l.pages)
		}
	})
}

func (l *lister) send(page listed) bool {
	select {
	case l.pages <- page:
		return true
	case <-l.abandoned:
		return false
	}
}

func (l *lister) list(ctx context.Context, names nameRange, size int32) error {
	query := l.query
	query.StartFrom = names.from
	listing := newCursor(l.client, query)
	for begun := false; !listing.ended; {
		page, err := retry.Value(ctx, pageRetries, func() ([]*container.BlobItem, error) { return listing.next(ctx, size) })
		if err != nil {
			return err
		}
		if end := firstToReach(page, names.to); names.to != "" && end < len(page) {
			page, listing.ended = page[:end], true
		}
		if !begun {
			page = page[firstToReach(page, names.from):]
			begun = len(page) > 0
		}
		size = l.query.PageSize
		if len(page) > 1 && !listing.ended {
			names.to = l.split(ctx, page, names.to)
			size = nextPageSize(page, names.to, size)
		}
		if len(page) > 0 && !l.send(listed{items: page}) {
			return nil
		}
	}
	return nil
}

func firstToReach(page []*container.BlobItem, bound string) int {
	if i := slices.IndexFunc(page, func(item *container.BlobItem) bool { return reached(*item.Name, bound) }); i >= 0 {
		return i
	}
	return len(page)
}

// split hands the far parts of what follows the page to new ranges, and returns the range's new end.
func (l *lister) split(ctx context.Context, page []*container.BlobItem, to string) string {
	if l.running.Load() >= rangesAtOnce {
		return to
	}
	points := cuts(page, to, l.query.PageSize)
	if len(points) == 0 || !l.canSeek(ctx, page) {
		return to
	}
	for _, cut := range slices.Backward(points) {
		l.start(ctx, nameRange{from: cut, to: to}, min(firstPageSize, l.query.PageSize))
		to = cut
	}
	return to
}

// canSeek tests once whether the service knows startFrom. If not, one range lists everything.
func (l *lister) canSeek(ctx context.Context, page []*container.BlobItem) bool {
	l.seekTest.Do(func() {
		query := l.query
		query.StartFrom = *page[len(page)-1].Name
		found, err := retry.Value(ctx, pageRetries, func() ([]*container.BlobItem, error) { return newCursor(l.client, query).next(ctx, 1) })
		l.seeks = err == nil && (len(found) == 0 || *found[0].Name >= query.StartFrom)
	})
	return l.seeks
}
