package tables_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/tables"
	"sexton/shared/jobs/erase/task"
	"sexton/shared/testbed/azurite"
	"sexton/shared/testbed/erasetest"
	"sexton/shared/testbed/tableserver"
)

func newPartition(t *testing.T, client *table.Client, name string) *tables.Partition {
	place, err := tables.ParsePlace(name, "Org={tenant}")
	require.NoError(t, err)
	return place.In(client)
}

func tenant(t *testing.T, id string) task.Tenant {
	parsed, err := task.ParseTenant(id)
	require.NoError(t, err)
	return parsed
}

func pass(t *testing.T, partition task.Target, id string) (total task.Tally, err error) {
	err = partition.Erase(t.Context(), tenant(t, id), func(batch task.Tally) error {
		total.Add(batch)
		return nil
	})
	return total, err
}

func TestOnAzurite(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts Azurite")
	}
	server, err := azurite.Start(storage.Table)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	client := table.Open(config.FromMap(map[string]string{"TABLE_STORAGE_CONNECTION_STRING": server.ConnectionString()}).Reader())
	create := func(t *testing.T, name string, ids ...string) (erasetest.Table, *tables.Partition) {
		events, err := erasetest.CreateTable(t.Context(), server.ConnectionString(), name)
		require.NoError(t, err)
		for _, id := range ids {
			require.NoError(t, events.Put(t.Context(), "Org="+id, 2))
		}
		return events, newPartition(t, client, name)
	}

	t.Run("an id matches itself and no look-alike", func(t *testing.T) {
		ids := []string{"x' or PartitionKey ne 'x", "o''b", "o'b", "t%31", "t1", "T1", "t10", "t1-b", "a+b", "a b", "a&b", "Клиент"}
		events, partition := create(t, "ids", ids...)
		for i, id := range ids {
			counted, err := partition.Count(t.Context(), tenant(t, id))
			require.NoError(t, err, id)
			erased, err := pass(t, partition, id)
			require.NoError(t, err, id)
			assert.Equal(t, task.Tally{Found: counted.Found, Deleted: 2}, erased, id)
			want := map[string]int{}
			for _, other := range ids[i+1:] {
				want["Org="+other] = 2
			}
			left, err := events.Partitions(t.Context())
			require.NoError(t, err)
			require.Equal(t, want, left, id)
		}
	})

	t.Run("a GUID goes in either case", func(t *testing.T) {
		const id = "3f2504e0-4f89-41d3-9a0c-0305e82c33ab"
		_, partition := create(t, "guids", id, strings.ToUpper(id))
		erased, err := pass(t, partition, strings.ToUpper(id))
		require.NoError(t, err)
		assert.EqualValues(t, 4, erased.Deleted)
	})

	t.Run("an id that no key can hold finds nothing", func(t *testing.T) {
		_, partition := create(t, "keys", "t1")
		erased, err := pass(t, partition, "t1#")
		require.NoError(t, err)
		assert.Equal(t, task.Tally{CannotHold: true}, erased)
	})

	t.Run("a missing table is not an empty one", func(t *testing.T) {
		_, err := pass(t, newPartition(t, client, "missing"), "t1")
		assert.True(t, fault.Is(err, table.Missing), err)
	})
}

func onServer(t *testing.T, rows int, test func(*testing.T, *tableserver.Server, *tables.Partition)) {
	synctest.Test(t, func(t *testing.T) {
		server := tableserver.New(tableserver.LikeAzure())
		erasetest.Fill(server, "Org=t1", rows)
		client, err := table.NewClient(server.Account(), azcore.ClientOptions{Transport: server})
		require.NoError(t, err)
		test(t, server, newPartition(t, client, "event"))
	})
}

func TestAStoppedPassReportsEveryDelete(t *testing.T) {
	onServer(t, 5000, func(t *testing.T, server *tableserver.Server, partition *tables.Partition) {
		stop := errors.New("stop")
		var total task.Tally
		err := partition.Erase(t.Context(), tenant(t, "t1"), func(batch task.Tally) error {
			if total.Add(batch); total.Deleted >= 1000 {
				return stop
			}
			return nil
		})
		assert.Equal(t, stop, err)
		left := erasetest.Filled(server)["Org=t1"]
		assert.Positive(t, left)
		assert.EqualValues(t, 5000-left, total.Deleted)
	})
}

func TestARowThatIsGoneOrRefusedCostsOnlyItself(t *testing.T) {
	onServer(t, 10, func(t *testing.T, server *tableserver.Server, partition *tables.Partition) {
		keys := server.Keys("event")
		server.Intercept(func(request tableserver.Request) tableserver.Fault {
			for _, key := range request.Deletes {
				server.Remove("event", keys[0])
				if key == keys[1] {
					return tableserver.Fault{Status: 400, Code: "InvalidInput"}
				}
			}
			return tableserver.Fault{}
		})
		erased, err := pass(t, partition, "t1")
		assert.True(t, fault.Is(err, fault.BadRequest), err)
		assert.Equal(t, task.Tally{Found: 10, Deleted: 8, Refused: 1}, erased)
	})
}
