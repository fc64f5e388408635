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
)

const inventoryReadDeadline = 30 * time.Second

var inventoryRetries = retry.Policy{FirstPause: 250 * time.Millisecond, LongestPause: 4 * time.Second, MaxTries: 5}

// Listed is an entry of the payload container's listing. Its JSON is a line of a stored plan, and must not change.
type Listed struct {
	Name     string    `json:"name"`
	ETag     string    `json:"etag"`
	Bytes    int64     `json:"bytes"`
	Modified time.Time `json:"modified"`
	// Plain says that it is a block blob whose name can address no other blob.
	Plain bool `json:"-"`
	// Owned is the verdict of [Store.Owns].
	Owned bool `json:"-"`
	// OtherOwner says that it is not owned because of another owner's marker.
	OtherOwner bool `json:"-"`
}

// Now reads storage's clock. It asks for a listing, so that it needs no further right.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	return retry.Value(ctx, inventoryRetries, func() (time.Time, error) {
		ctx, cancel := context.WithTimeout(ctx, inventoryReadDeadline)
		defer cancel()
		page, err := s.containers[0].NewListBlobsFlatPager(&container.ListBlobsFlatOptions{MaxResults: new(int32(1))}).NextPage(ctx)
		if err != nil {
			return time.Time{}, storage.Translate(err)
		}
		if page.Date == nil || page.Segment == nil {
			return time.Time{}, storage.StatusFault(http.StatusOK, "NoTime")
		}
		return page.Date.UTC(), nil
	})
}

// List yields every blob of the first account's payload container once, in any order. A blob's
// ETag and metadata come from one entry, so the ETag is that of the proof of ownership.
func (s *Store) List(ctx context.Context) iter.Seq2[[]Listed, error] {
	return func(yield func([]Listed, error) bool) {
		for items, err := range blob.Parallel(ctx, s.containers[0], blob.Query{Include: container.ListBlobsInclude{Metadata: true}}) {
			page := make([]Listed, len(items))
			for n, item := range items {
				page[n] = s.listed(item)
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

func (s *Store) listed(item *container.BlobItem) Listed {
	name, properties := *item.Name, valueOf(item.Properties)
	return Listed{
		Name: name,
		// A listing leaves out the quotes that a header has.
		ETag:     `"` + strings.Trim(string(valueOf(properties.ETag)), `"`) + `"`,
		Bytes:    valueOf(properties.ContentLength),
		Modified: valueOf(properties.LastModified).UTC(),
		Plain:    valueOf(properties.BlobType) == sdkblob.BlobTypeBlockBlob && !reachesAnotherBlob(name) && !hasName(item.Metadata, folderMarker),
		Owned:    s.Owns(name, item.Metadata), OtherOwner: hasOtherOwner(item.Metadata),
	}
}

// Has looks for the blob of that name in the account that its token names, if that is a configured one, and else in the first.
func (s *Store) Has(ctx context.Context, token, name string) (bool, error) {
	// The name is a token's, and must not lead out of the container.
	if reachesAnotherBlob(name) {
		return false, nil
	}
	// A v1 token names no account, and an unknown host can be another name of the first.
	in := s.containers[0]
	if at, cause := s.scope.locate(token); cause == "" {
		in = s.containers[at.account]
	}
	return retry.Value(ctx, inventoryRetries, func() (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, inventoryReadDeadline)
		defer cancel()
		_, err := in.NewBlobClient(name).GetProperties(ctx, nil)
		if err == nil {
			return true, nil
		}
		if failure := storage.Translate(err); !isBlobNotFound(failure) {
			return false, failure
		}
		return false, nil
	})
}
