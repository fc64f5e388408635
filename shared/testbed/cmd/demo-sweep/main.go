// Command demo-sweep shows `sexton sweep` on Azurite: a dry run, the sweep, and
// a check of what is left that uses none of Sexton's code.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"sexton/shared/azure/storage"
	"sexton/shared/testbed/azurite"
	"sexton/shared/testbed/cli"
)

const tableName = "Logs"

// row is an entity of the demo's table.
type row struct {
	PartitionKey, RowKey string
	LoggedAt             time.Time `json:",omitzero"`
	Type                 string    `json:"LoggedAt@odata.type,omitempty"`
}

func (r row) String() string { return fmt.Sprintf("%q/%q", r.PartitionKey, r.RowKey) }

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "demo-sweep:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	emulator, err := azurite.Start(storage.Table)
	if err != nil {
		return err
	}
	defer emulator.Close()
	service, err := aztables.NewServiceClientFromConnectionString(emulator.ConnectionString(), nil)
	if err != nil {
		return err
	}
	client := service.NewClient(tableName)
	old, staying := rows()
	all := slices.Concat(old, staying)
	fmt.Printf("Filling %s on Azurite: %d old rows, and %d that are young or have no usable time.\n", tableName, len(old), len(staying))
	fmt.Println("Some old keys have a young look-alike, such as o''brien and o'brien.")
	if err := fill(ctx, client, all); err != nil {
		return err
	}
	for _, step := range []struct {
		flag, claim string
		left        []row
	}{{"--dry-run", "the dry run deleted nothing", all}, {"--yes", "exactly the old rows are gone", staying}} {
		if err := sweep(emulator, step.flag); err != nil {
			return err
		}
		if err := verify(ctx, client, step.left); err != nil {
			return err
		}
		fmt.Printf("\nChecked: %s; %d rows are in the table.\n", step.claim, len(step.left))
	}
	return nil
}

func rows() (old, staying []row) {
	aged := func(partition, key string, days int) row {
		return row{PartitionKey: partition, RowKey: key, LoggedAt: time.Now().AddDate(0, 0, -days).UTC().Truncate(time.Second), Type: "Edm.DateTime"}
	}
	for server := range 5 {
		for i := range 120 {
			partition := fmt.Sprint("web-", server)
			old = append(old, aged(partition, fmt.Sprintf("old-%03d", i), 91+i))
			staying = append(staying, aged(partition, fmt.Sprintf("young-%03d", i), i%90))
		}
	}
	for key, lookAlike := range map[string]string{"o''brien": "o'brien", "'": "''", "%41": "A", "a b": "a+b", "журнал": "журнaл", "": " "} {
		old = append(old, aged("odd", key, 365), aged(key, key, 365))
		staying = append(staying, aged("odd", lookAlike, 1), aged(lookAlike, lookAlike, 1))
	}
	return old, append(staying, row{PartitionKey: "web-0", RowKey: "no-time"}, aged("web-0", "last-century", 50*365))
}

func fill(ctx context.Context, client *aztables.Client, rows []row) error {
	if _, err := client.CreateTable(ctx, nil); err != nil {
		return err
	}
	for _, r := range rows {
		entity, err := json.Marshal(r)
		if err == nil {
			_, err = client.AddEntity(ctx, entity, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func sweep(emulator *azurite.Server, flag string) error {
	settings := map[string]string{"TABLE_STORAGE_CONNECTION_STRING": emulator.ConnectionString()}
	return cli.Show(os.TempDir(), settings, 0, "sweep", "--table", tableName, "--age-property", "LoggedAt", "--older-than", "90d", flag)
}

// verify lists the table with the plain SDK.
func verify(ctx context.Context, client *aztables.Client, want []row) error {
	missing := map[string]bool{}
	for _, r := range want {
		missing[r.String()] = true
	}
	for pager := client.NewListEntitiesPager(nil); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return err
		}
		for _, entity := range page.Entities {
			var r row
			if err := json.Unmarshal(entity, &r); err != nil {
				return err
			}
			if !missing[r.String()] {
				return fmt.Errorf("the old row %s is still there", r)
			}
			delete(missing, r.String())
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%d rows are gone that had to stay", len(missing))
	}
	return nil
}
