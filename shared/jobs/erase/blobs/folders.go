package blobs

import (
	"maps"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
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
