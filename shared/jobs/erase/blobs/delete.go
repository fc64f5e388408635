package blobs

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"sexton/shared/azure/storage"
	"sexton/shared/core/fault"
	"sexton/shared/core/parallel"
	"sexton/shared/jobs/erase/task"
)

// folderNotEmpty is the code that refuses the delete of a folder with content.
const folderNotEmpty = "DirectoryIsNotEmpty"

// isFolder tells a folder of a Data Lake account, which is listed among the
// blobs and before its content, but can be deleted only after it.
func isFolder(item *container.BlobItem) bool {
	return item.Properties != nil && item.Properties.ResourceType != nil && *item.Properties.ResourceType == "directory"
}

// openFolders are the listed folders whose content may go on in the next page.
// Their names are prefixes of one name, so there are few.
type openFolders []*container.BlobItem

// next returns what can be deleted now that the page is listed, in groups that
// must go one after the other.
func (open *openFolders) next(page []*container.BlobItem) [][]*container.BlobItem {
	if len(page) == 0 {
		return nil
	}
	last, items := *page[len(page)-1].Name, slices.Concat(*open, page)
	var files, closed []*container.BlobItem
	*open = nil
	for _, item := range items {
		switch {
		case !isFolder(item):
			files = append(files, item)
		case strings.HasPrefix(last, *item.Name):
			*open = append(*open, item)
		default:
			closed = append(closed, item)
		}
	}
	return append([][]*container.BlobItem{files}, deepestFirst(closed)...)
}

// deepestFirst groups folders by their depth.
func deepestFirst(folders []*container.BlobItem) (groups [][]*container.BlobItem) {
	byDepth := map[int][]*container.BlobItem{}
	for _, folder := range folders {
		depth := strings.Count(*folder.Name, "/")
		byDepth[depth] = append(byDepth[depth], folder)
	}
	for _, depth := range slices.Backward(slices.Sorted(maps.Keys(byDepth))) {
		groups = append(groups, byDepth[depth])
	}
	return groups
}

// The causes for which a single blob cannot be deleted.
const (
	Immutable fault.Cause = "immutable" // a legal hold or a retention policy
	Leased    fault.Cause = "leased"
)

const maxParallelDeletes = 32

// batch is the result of deleting one page.
type batch struct {
	mu    sync.Mutex
	tally task.Tally
	// refusal is the first failure that concerned a single blob. outage is the
	// first that any other blob would have had too.
	refusal, outage error
}

// deleteAll deletes one group after the other, each in parallel. It starts no
// delete after an outage, but waits for those under way, so that they are counted.
func deleteAll(ctx context.Context, client *container.Client, groups [][]*container.BlobItem) *batch {
	b := new(batch)
	for _, group := range groups {
		b.tally.Found += int64(len(group))
		// The deletes run under ctx, and not under the context that an outage ends.
		err := parallel.Each(ctx, slices.Values(group), maxParallelDeletes, func(_ context.Context, item *container.BlobItem) error {
			return b.count(deleteOne(ctx, client, item))
		})
		if err != nil {
			b.outage = storage.Translate(err)
			break
		}
	}
	return b
}

// count records the result of one delete. It returns an error only for an outage.
func (b *batch) count(err error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil {
		b.tally.Deleted++
		return nil
	}
	failure := storage.Translate(err)
	switch {
	case strings.HasPrefix(failure.Code, "BlobImmutable"), failure.Code == "ContainerHasLegalHold", strings.HasPrefix(failure.Code, "ContainerImmutab"):
		failure.Cause = Immutable
		b.refuse(failure)
	case strings.HasPrefix(failure.Code, "Lease"):
		failure.Cause = Leased
		b.refuse(failure)
	case failure.Code == string(bloberror.BlobNotFound), failure.Cause == fault.Changed:
		// The blob is gone or was rewritten. If it still exists, the next pass finds it.
	case failure.Code == folderNotEmpty:
		// Its content was refused, which is counted, or is new, and the next pass finds it.
	case failure.Cause == fault.Conflict, failure.Cause == fault.BadRequest:
		b.refuse(failure)
	default:
		return failure
	}
	return nil
}

func (b *batch) refuse(failure error) {
	b.tally.Refused++
	b.refusal = cmp.Or(b.refusal, failure)
}

// deleteOne deletes a folder, a blob with its snapshots, or one version. Under
// versioning, deleting the blob only makes its current version a previous one.
func deleteOne(ctx context.Context, client *container.Client, item *container.BlobItem) error {
	base := client.NewBlobClient(*item.Name)
	versioned := item.VersionID != nil && *item.VersionID != ""
	if !versioned || isSet(item.IsCurrentVersion) {
		conditions, err := deleteConditions(item)
		options := &blob.DeleteOptions{AccessConditions: conditions}
		if !isFolder(item) { // the service refuses the option for a folder
			options.DeleteSnapshots = new(blob.DeleteSnapshotsOptionTypeInclude)
		}
		if err == nil {
			_, err = base.Delete(ctx, options)
		}
		if err != nil || !versioned {
			return err
		}
	}
	version, err := base.WithVersionID(*item.VersionID)
	if err == nil {
		_, err = version.Delete(ctx, nil)
	}
	return err
}

// deleteConditions requires the listed ETag for a name such as t1/../t2/a. A proxy
// or the service might resolve the dots, and the delete would then hit another
// tenant's blob. Other names need no condition, so a blob that was rewritten or
// has only uncommitted blocks is deleted too.
func deleteConditions(item *container.BlobItem) (*blob.AccessConditions, error) {
	if !hasDotDot(*item.Name) {
		return nil, nil
	}
	if item.Properties == nil || item.Properties.ETag == nil || *item.Properties.ETag == "" {
		return nil, &fault.Error{Cause: fault.BadRequest, Code: "UnsafeName"}
	}
	etag := azcore.ETag(`"` + strings.Trim(string(*item.Properties.ETag), `"`) + `"`)
	return &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: &etag}}, nil
}

var dotDotSegment = regexp.MustCompile(`[/\\]\.\.([/\\]|$)`)

func hasDotDot(name string) bool { return dotDotSegment.MatchString(name) }
