package erasetest

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"sexton/shared/azure/storage"
	"sexton/shared/testbed/tableserver"
)

// Container is a blob container, as the application uses it.
type Container struct {
	*container.Client
}

// CreateContainer creates one.
func CreateContainer(ctx context.Context, connectionString, name string) (Container, error) {
	client, err := container.NewClientFromConnectionString(connectionString, name, &container.ClientOptions{ClientOptions: storage.WithBlobVersion(azcore.ClientOptions{})})
	if err == nil {
		_, err = client.Create(ctx, nil)
	}
	return Container{client}, err
}

// Put uploads small blobs.
func (c Container) Put(ctx context.Context, names ...string) error {
	for _, name := range names {
		if _, err := c.NewBlockBlobClient(name).UploadBuffer(ctx, []byte("data"), nil); err != nil {
			return err
		}
	}
	return nil
}

// Names lists all blobs, snapshots and unfinished uploads.
func (c Container) Names(ctx context.Context) (names []string, err error) {
	pager := c.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Include: container.ListBlobsInclude{Snapshots: true, UncommittedBlobs: true}})
	for pager.More() {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, item := range page.Segment.BlobItems {
			names = append(names, *item.Name)
		}
	}
	return names, nil
}

// Table is a table of Table Storage, as the application uses it.
type Table struct {
	client *aztables.Client
}

// CreateTable creates one.
func CreateTable(ctx context.Context, connectionString, name string) (Table, error) {
	service, err := aztables.NewServiceClientFromConnectionString(connectionString, nil)
	if err != nil {
		return Table{}, err
	}
	_, err = service.CreateTable(ctx, name, nil)
	return Table{service.NewClient(name)}, err
}

// Put inserts rows into a partition.
func (t Table) Put(ctx context.Context, partition string, count int) error {
	for i := range count {
		row, err := json.Marshal(map[string]string{"PartitionKey": partition, "RowKey": rowKey(i)})
		if err == nil {
			_, err = t.client.AddEntity(ctx, row, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Partitions counts all rows by their partition.
func (t Table) Partitions(ctx context.Context) (map[string]int, error) {
	counts := map[string]int{}
	for pager := t.client.NewListEntitiesPager(nil); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, text := range page.Entities {
			var row struct{ PartitionKey string }
			if err := json.Unmarshal(text, &row); err != nil {
				return nil, err
			}
			counts[row.PartitionKey]++
		}
	}
	return counts, nil
}

// Fill stores rows in a partition of the in-process server's table "event".
func Fill(server *tableserver.Server, partition string, count int) {
	rows := make([]tableserver.Entity, count)
	for i := range rows {
		rows[i].Key = tableserver.Key{Partition: partition, Row: rowKey(i)}
	}
	server.Put("event", rows...)
}

// Filled counts the rows of that table by their partition.
func Filled(server *tableserver.Server) map[string]int {
	counts := map[string]int{}
	for _, key := range server.Keys("event") {
		counts[key.Partition]++
	}
	return counts
}

func rowKey(i int) string { return fmt.Sprintf("%08d", i) }
