package payload

import (
	"context"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"sexton/shared/azure/blob"
	"sexton/shared/core/parallel"
)

// Writer is who wrote a blob, as far as its name and metadata tell.
type Writer int

// The writers.
const (
	// MarkingSDK is an SDK that writes the marker.
	MarkingSDK Writer = iota
	GoSDK
	// PythonSDK is told by the instance's folder in a name.
	PythonSDK
	// UnmarkedSDK is any SDK that writes a plain name and no metadata.
	UnmarkedSDK
	AnotherOwner
	NoSDK
	writers
)

// Sampled counts one writer's blobs, and those of them that today's settings would not delete.
type Sampled struct{ Blobs, Unproved int }

const (
	// sampleStarts spreads the sample over the names. Python's begin with an instance id, which can be anything.
	sampleStarts  = "!0123456789:AGNT_abcdefgjmpsv{"
	blobsOfAStart = 100
)

// Sample lists a few thousand blobs from all over the payload container, and counts them by writer.
func (s *Store) Sample(ctx context.Context) (sample [writers]Sampled, err error) {
	var mu sync.Mutex
	seen := map[string]bool{}
	count := func(item *container.BlobItem) {
		mu.Lock()
		defer mu.Unlock()
		if seen[*item.Name] || hasName(item.Metadata, folderMarker) {
			return
		}
		seen[*item.Name] = true
		sampled := &sample[writerOf(*item.Name, item.Metadata)]
		if sampled.Blobs++; !s.Owns(*item.Name, item.Metadata) {
			sampled.Unproved++
		}
	}
	samplePage := func(ctx context.Context, start string) error {
		query := blob.Query{StartFrom: start, PageSize: blobsOfAStart, Include: container.ListBlobsInclude{Metadata: true}}
		for page, err := range blob.Pages(ctx, s.containers[0], query) {
			for _, item := range page {
				count(item)
			}
			if err != nil || len(page) > 0 {
				return err
			}
		}
		return nil
	}
	err = parallel.Each(ctx, strings.SplitSeq(sampleStarts, ""), 8, samplePage)
	return sample, err
}

func writerOf(name string, metadata map[string]*string) Writer {
	switch {
	case hasOtherOwner(metadata):
		return AnotherOwner
	case hasMarker(metadata):
		return MarkingSDK
	case hasName(metadata, goSDKMarker):
		return GoSDK
	case !namedLikePayload(name, metadata):
		return NoSDK
	case strings.Contains(name, "/"):
		return PythonSDK
	default:
		return UnmarkedSDK
	}
}
