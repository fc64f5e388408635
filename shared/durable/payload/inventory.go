package payload

import (
	"context"
	"iter"
	"net/http"
	"strings"
	"time"

	sdkblob "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"sexton/shared/azure/blob"
	"sexton/shared/azure/storage"
	"sexton/shared/core/retry"
	"sexton/shared/jobs/collect"
)

const inventoryReadDeadline = 30 * time.Second

var inventoryRetries = retry.Policy{FirstPause: 250 * time.Millisecond, LongestPause: 4 * time.Second, MaxTries: 5}

// Inventory is the payload container as the collector sees it. It implements [collect.Container].
type Inventory struct{ store *Store }

// Inventory returns the payload container of the first account. Only [Inventory.Has] reads the others.
func (s *Store) Inventory() Inventory { return Inventory{s} }

// Now implements [collect.Container]. It asks for a listing, so that it needs no further right.
func (i Inventory) Now(ctx context.Context) (time.Time, error) {
	return retry.Value(ctx, inventoryRetries, func() (time.Time, error) {
		ctx, cancel := context.WithTimeout(ctx, inventoryReadDeadline)
		defer cancel()
		page, err := i.store.containers[0].NewListBlobsFlatPager(&container.ListBlobsFlatOptions{MaxResults: new(int32(1))}).NextPage(ctx)
		if err != nil {
			return time.Time{}, storage.Translate(err)
		}
		if page.Date == nil || page.Segment == nil {
			return time.Time{}, storage.StatusFault(http.StatusOK, "NoTime")
		}
		return page.Date.UTC(), nil
	})
}

// List implements [collect.Container]. A blob's ETag and metadata come from one
// entry, so the ETag is that of the proof of ownership.
func (i Inventory) List(ctx context.Context) iter.Seq2[[]collect.Blob, error] {
	return func(yield func([]collect.Blob, error) bool) {
		for items, err := range blob.Parallel(ctx, i.store.containers[0], blob.Query{Include: container.ListBlobsInclude{Metadata: true}}) {
			page := make([]collect.Blob, len(items))
			for n, item := range items {
				page[n] = i.describe(item)
				if page[n].Plain && (!isCondition(page[n].ETag) || page[n].Modified.IsZero()) {
					err = storage.StatusFault(http.StatusOK, "NoProperties")
				}
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(page, nil) {
				return
			}
		}
	}
}

func (i Inventory) describe(item *container.BlobItem) collect.Blob {
	name, properties := *item.Name, valueOf(item.Properties)
	return collect.Blob{
		Name: name,
		// A listing leaves out the quotes that a header has.
		ETag:     `"` + strings.Trim(string(valueOf(properties.ETag)), `"`) + `"`,
		Bytes:    valueOf(properties.ContentLength),
		Modified: valueOf(properties.LastModified).UTC(),
		Plain:    valueOf(properties.BlobType) == sdkblob.BlobTypeBlockBlob && !reachesAnotherBlob(name) && !hasName(item.Metadata, folderMarker),
		Owned:    i.store.Owns(name, item.Metadata), OtherOwner: hasOtherOwner(item.Metadata),
	}
}

// Has implements [collect.Container].
func (i Inventory) Has(ctx context.Context, to collect.Reference) (bool, error) {
	// The name is a token's, and must not lead out of the container.
	if reachesAnotherBlob(to.Name) {
		return false, nil
	}
	// A v1 token names no account, and an unknown host can be another name of the first.
	in := i.store.containers[0]
	if at, cause := i.store.scope.locate(to.Token); cause == "" {
		in = i.store.containers[at.account]
	}
	return retry.Value(ctx, inventoryRetries, func() (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, inventoryReadDeadline)
		defer cancel()
		_, err := in.NewBlobClient(to.Name).GetProperties(ctx, nil)
		if err == nil {
			return true, nil
		}
		if failure := storage.Translate(err); !isBlobNotFound(failure) {
			return false, failure
		}
		return false, nil
	})
}
