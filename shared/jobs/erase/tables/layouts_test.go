package tables_test

import (
	"net/http"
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

func ownTable(t *testing.T, client *table.Client, template string, ids task.IDKind) *tables.Table {
	name, err := tables.ParseTable(template, ids)
	require.NoError(t, err)
	return tables.NewTable(client, name)
}

func partitionPrefix(t *testing.T, client *table.Client, name, template string) *tables.Partition {
	place, err := tables.ParsePrefix(name, template, task.Integers)
	require.NoError(t, err)
	return place.In(client)
}

// assertErases counts, and then checks what each pass deletes.
func assertErases(t *testing.T, target task.Target, id string, passes ...int64) {
	t.Helper()
	counted, err := target.Count(t.Context(), tenant(t, id))
	require.NoError(t, err)
	for _, deleted := range append(passes, 0) {
		erased, err := pass(t, target, id)
		require.NoError(t, err)
		assert.Equal(t, task.Tally{Found: deleted, Deleted: deleted}, erased)
		counted.Found -= deleted
	}
	assert.Zero(t, counted, "the count differs from what was deleted")
}

func TestLayoutsOnAzurite(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts Azurite")
	}
	server, err := azurite.Start(storage.Table)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	client := table.Open(config.FromMap(map[string]string{"TABLE_STORAGE_CONNECTION_STRING": server.ConnectionString()}).Reader())
	create := func(t *testing.T, name string, partitions ...string) erasetest.Table {
		events, err := erasetest.CreateTable(t.Context(), server.ConnectionString(), name)
		require.NoError(t, err)
		for _, partition := range partitions {
			require.NoError(t, events.Put(t.Context(), partition, 1))
		}
		return events
	}

	t.Run("a prefix takes the tenant's partitions and no other", func(t *testing.T) {
		events := create(t, "shared", "1_", "1_2026", "1_o'b", "1_Отчёт", "1", "10_2026", "1`", "1^", "21_2026")
		assertErases(t, partitionPrefix(t, client, "shared", "{tenant}_"), "1", 4)
		left, err := events.Partitions(t.Context())
		require.NoError(t, err)
		assert.Equal(t, map[string]int{"1": 1, "10_2026": 1, "1`": 1, "1^": 1, "21_2026": 1}, left)
	})

	t.Run("a table is emptied and then dropped", func(t *testing.T) {
		const id = "3f2504e0-4f89-41d3-9a0c-0305e82c3301"
		create(t, "Events1", "a", "b")
		create(t, "Events10", "a")
		create(t, "Events"+strings.ReplaceAll(id, "-", ""), "a")
		assertErases(t, ownTable(t, client, "Events{tenant}", task.Integers), "1", 2, 1)
		assertErases(t, ownTable(t, client, "Events{tenant}", task.UUIDs), strings.ToUpper(id), 1, 1)
		names, err := client.Tables(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{"Events10", "shared"}, names)
		for template, want := range map[string]bool{"events{tenant}": true, "event{tenant}": false} {
			matches, err := ownTable(t, client, template, task.Integers).MatchesAny(t.Context())
			require.NoError(t, err)
			assert.Equal(t, want, matches, template)
		}
	})
}

func likeAzure(t *testing.T, test func(*testing.T, *tableserver.Server, *table.Client)) {
	synctest.Test(t, func(t *testing.T) {
		server := tableserver.New(tableserver.LikeAzure())
		client, err := table.NewClient(server.Account(), azcore.ClientOptions{Transport: server})
		require.NoError(t, err)
		test(t, server, client)
	})
}

func TestAPrefixTakesOnlyItsOwnKeysFromAWiderRange(t *testing.T) {
	likeAzure(t, func(t *testing.T, server *tableserver.Server, client *table.Client) {
		for _, partition := range []string{"1😀a", "1😀b", "1😁"} {
			erasetest.Fill(server, partition, 600)
		}
		assertErases(t, partitionPrefix(t, client, "event", "{tenant}😀"), "1", 1200)
		assert.Equal(t, map[string]int{"1😁": 600}, erasetest.Filled(server))
	})
}

func TestAnIDOfAnotherKindReachesNothing(t *testing.T) {
	likeAzure(t, func(t *testing.T, server *tableserver.Server, client *table.Client) {
		erasetest.Fill(server, "t_1", 1)
		for _, target := range []task.Target{ownTable(t, client, "even{tenant}", task.Integers), partitionPrefix(t, client, "event", "{tenant}_")} {
			_, countErr := target.Count(t.Context(), tenant(t, "t"))
			_, eraseErr := pass(t, target, "t")
			assert.Equal(t, []error{task.RefuseTenant(task.NotInteger), task.RefuseTenant(task.NotInteger)}, []error{countErr, eraseErr})
		}
		assert.Len(t, server.Keys("event"), 1)
	})
}

func TestATableIsAbsentOnlyOnTheServicesWord(t *testing.T) {
	likeAzure(t, func(t *testing.T, server *tableserver.Server, client *table.Client) {
		server.Put("event1")
		server.OnDrop(func(string) tableserver.Fault {
			return tableserver.Fault{Status: http.StatusForbidden, Code: "AuthorizationFailure"}
		})
		target := ownTable(t, client, "event{tenant}", task.Integers)
		_, err := pass(t, target, "1")
		assert.True(t, fault.Is(err, fault.Denied), err)

		server.Intercept(func(tableserver.Request) tableserver.Fault { return tableserver.Fault{Status: http.StatusNotFound} })
		_, err = pass(t, target, "1")
		assert.True(t, fault.Is(err, fault.NotFound), err)
	})
}

func TestATableThatGetsARowBetweenTwoTriesIsNotDropped(t *testing.T) {
	likeAzure(t, func(t *testing.T, server *tableserver.Server, client *table.Client) {
		server.Put("event1")
		busy := make(chan struct{})
		server.OnDrop(func(string) tableserver.Fault {
			close(busy)
			return tableserver.Fault{Status: http.StatusServiceUnavailable, Code: "ServerBusy"}
		})
		go func() {
			<-busy
			server.Put("event1", tableserver.Entity{Key: tableserver.Key{Partition: "p", Row: "r"}})
		}()
		tally, err := pass(t, ownTable(t, client, "event{tenant}", task.Integers), "1")
		require.NoError(t, err)
		assert.Equal(t, task.Tally{Found: 1}, tally)
		assert.Len(t, server.Keys("event1"), 1)
	})
}
