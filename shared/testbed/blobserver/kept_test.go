package blobserver

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/storage"
)

// Azurite has neither soft delete nor versions, so these tests follow Azure's documentation.

func startProtected(t *testing.T, options Options) (*Server, suite) {
	server := Start(options)
	t.Cleanup(server.Close)
	client, err := container.NewClientFromConnectionString(server.ConnectionString(), "files", &container.ClientOptions{ClientOptions: storage.WithBlobVersion(azcore.ClientOptions{})})
	require.NoError(t, err)
	_, err = client.Create(t.Context(), nil)
	require.NoError(t, err)
	return server, suite{t, client}
}

// kinds lists one item a page, and says what each is.
func (s suite) kinds(include container.ListBlobsInclude) (kinds []string) {
	for pager := s.container.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Include: include, MaxResults: new(int32(1))}); pager.More(); {
		page, err := pager.NextPage(s.Context())
		require.NoError(s, err)
		for _, item := range page.Segment.BlobItems {
			kind := "blob"
			switch {
			case item.IsCurrentVersion != nil:
				kind = "current"
			case item.VersionID != nil:
				kind = "version"
			case item.Snapshot != nil:
				kind = "snapshot"
			}
			if item.Deleted != nil && item.Properties.DeletedTime != nil {
				kind = fmt.Sprint("deleted ", kind)
			}
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

func (s suite) undelete(name string) error {
	_, err := s.container.NewBlobClient(name).Undelete(s.Context(), nil)
	return err
}

var everything = container.ListBlobsInclude{Deleted: true, Versions: true, Snapshots: true}

func TestSoftDeleteKeepsABlobForItsDays(t *testing.T) {
	server, s := startProtected(t, Options{SoftDeleteDays: 2})
	etag := s.mustPut("a")
	require.NoError(t, s.delete("a", etag))
	s.refused(s.read("a"), http.StatusNotFound, "BlobNotFound")
	assert.Empty(t, s.kinds(container.ListBlobsInclude{}))
	assert.Equal(t, []string{"deleted blob"}, s.kinds(everything))

	server.Advance(day)
	require.NoError(t, s.undelete("a"))
	assert.Equal(t, []string{"blob"}, s.kinds(everything))
	require.NoError(t, s.delete("a", etag))
	etag = s.mustPut("a")
	assert.Equal(t, []string{"deleted snapshot", "blob"}, s.kinds(everything))

	require.NoError(t, s.delete("a", etag))
	server.Advance(2 * day)
	assert.Empty(t, s.kinds(everything))
	s.refused(s.undelete("a"), http.StatusNotFound, "BlobNotFound")
}

func TestUndeleteMakesNoVersionCurrent(t *testing.T) {
	server, s := startProtected(t, Options{SoftDeleteDays: 2})
	s.mustPut("a")
	server.Protect(2, true)
	etag := s.mustPut("a")
	assert.Equal(t, []string{"version", "current"}, s.kinds(everything))
	properties, err := s.container.NewBlobClient("a").GetProperties(t.Context(), nil)
	require.NoError(t, err)
	require.NoError(t, s.delete("a", etag))
	assert.Empty(t, s.kinds(container.ListBlobsInclude{Deleted: true}))

	last, err := s.container.NewBlobClient("a").WithVersionID(*properties.VersionID)
	require.NoError(t, err)
	_, err = last.Delete(t.Context(), nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"version", "deleted version"}, s.kinds(everything))
	require.NoError(t, s.undelete("a"))
	assert.Equal(t, []string{"version", "version"}, s.kinds(everything))
	s.refused(s.read("a"), http.StatusNotFound, "BlobNotFound")
}
