package blobs_test

import (
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/lease"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/storage"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/blobs"
	"sexton/shared/jobs/erase/task"
	"sexton/shared/testbed/azurite"
	"sexton/shared/testbed/erasetest"
)

func newPrefix(t *testing.T, connectionString, container string) *blobs.Prefix {
	r := config.FromMap(map[string]string{"BLOB_STORAGE_CONNECTION_STRING": connectionString}).Reader()
	account := blobs.Connect(r, blobs.ReadNamedAccount(r, ""))
	place, err := blobs.ParsePlace(container, "{tenant}/")
	require.NoError(t, err)
	require.NoError(t, r.Err())
	return place.In(account)
}

func tenant(t *testing.T, id string) task.Tenant {
	parsed, err := task.ParseTenant(id)
	require.NoError(t, err)
	return parsed
}

func pass(t *testing.T, prefix task.Target, id string) (total task.Tally, err error) {
	err = prefix.Erase(t.Context(), tenant(t, id), func(batch task.Tally) error {
		total.Add(batch)
		return nil
	})
	return total, err
}

func TestOnAzurite(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts Azurite")
	}
	server, err := azurite.Start(storage.Blob)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	create := func(t *testing.T, name string, blobNames ...string) (erasetest.Container, *blobs.Prefix) {
		files, err := erasetest.CreateContainer(t.Context(), server.ConnectionString(), name)
		require.NoError(t, err)
		require.NoError(t, files.Put(t.Context(), blobNames...))
		return files, newPrefix(t, server.ConnectionString(), name)
	}
	left := func(t *testing.T, files erasetest.Container) []string {
		names, err := files.Names(t.Context())
		require.NoError(t, err)
		return names
	}

	t.Run("all of a tenant goes, and nothing else", func(t *testing.T) {
		theirs := []string{"t1/a", "t1/deep/er/b", "t1/with space", "t1/Отчёт.pdf", "t1/100%25", "t1/a?b#c", "t1/dir/", "t1//x", "t1/../t2/a"}
		others := []string{"t1", "t10/a", "t1-b/a", "T1/a", "t2/a", "t2/t1/a"}
		files, prefix := create(t, "names", append(theirs, others...)...)
		_, err := files.NewBlobClient("t1/a").CreateSnapshot(t.Context(), nil)
		require.NoError(t, err)
		_, err = files.NewBlockBlobClient("t1/unfinished").StageBlock(t.Context(), "AAAA", streaming.NopCloser(strings.NewReader("data")), nil)
		require.NoError(t, err)

		counted, err := prefix.Count(t.Context(), tenant(t, "t1"))
		require.NoError(t, err)
		erased, err := pass(t, prefix, "t1")
		require.NoError(t, err)
		assert.EqualValues(t, len(theirs)+1, erased.Deleted)
		assert.Equal(t, counted.Found, erased.Deleted)
		assert.ElementsMatch(t, others, left(t, files))
		erased, err = pass(t, prefix, "t1")
		require.NoError(t, err)
		assert.Zero(t, erased)
	})

	t.Run("an id is a value", func(t *testing.T) {
		ids := []string{"t%31", "t.", "t*", "a&prefix=", "a b", "a+b", "o'b", "t1", "a"}
		var names []string
		for _, id := range ids {
			names = append(names, id+"/file")
		}
		files, prefix := create(t, "ids", names...)
		for i, id := range ids {
			_, err := pass(t, prefix, id)
			require.NoError(t, err, id)
			require.ElementsMatch(t, names[i+1:], left(t, files), id)
		}
	})

	t.Run("an id that is a path is refused", func(t *testing.T) {
		files, prefix := create(t, "paths", "t1/a/b")
		for _, id := range []string{"t1/a", `t1\a`, "/", ".", "..", "..."} {
			_, err := pass(t, prefix, id)
			assert.Equal(t, task.RefuseTenant(task.PathID), err, id)
		}
		assert.Len(t, left(t, files), 1)
	})

	t.Run("a GUID goes in either case", func(t *testing.T) {
		const id = "3f2504e0-4f89-41d3-9a0c-0305e82c33ab"
		files, prefix := create(t, "guids", id+"/a", strings.ToUpper(id)+"/a")
		_, err := pass(t, prefix, strings.ToUpper(id))
		require.NoError(t, err)
		assert.Empty(t, left(t, files))
	})

	t.Run("a leased blob costs only itself", func(t *testing.T) {
		files, prefix := create(t, "leases", "t1/a", "t1/b", "t1/c")
		leaser, err := lease.NewBlobClient(files.NewBlobClient("t1/a"), nil)
		require.NoError(t, err)
		_, err = leaser.AcquireLease(t.Context(), -1, nil)
		require.NoError(t, err)
		erased, err := pass(t, prefix, "t1")
		assert.True(t, fault.Is(err, blobs.Leased), err)
		assert.Equal(t, task.Tally{Found: 3, Deleted: 2, Refused: 1}, erased)
	})

	t.Run("a missing container is not an empty one", func(t *testing.T) {
		_, err := pass(t, newPrefix(t, server.ConnectionString(), "missing"), "t1")
		assert.True(t, fault.Is(err, fault.NotFound), err)
	})
}
