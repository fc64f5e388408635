package tableserver_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/core/pace"
	"sexton/shared/testbed/azurite"
	"sexton/shared/testbed/tableserver"
)

// realAccount names a connection string. The suite makes and drops its own tables there.
const realAccount = "SEXTON_TEST_TABLE_CONNECTION_STRING"

func TestConformance(t *testing.T) {
	t.Run("tableserver", func(t *testing.T) {
		server := tableserver.Start(tableserver.Options{EmptyPageEvery: 3})
		t.Cleanup(server.Close)
		conform(t, server.ConnectionString())
	})
	t.Run("Azurite", func(t *testing.T) {
		emulator := azurite.For(t, storage.Table)
		conform(t, emulator.ConnectionString())
	})
	if connection := os.Getenv(realAccount); connection != "" {
		t.Run("Azure", func(t *testing.T) { conform(t, connection) })
	}
}

func conform(t *testing.T, connection string) {
	for name, check := range map[string]func(*testing.T, fixture){
		"rows come in key order across pages": pagesInOrder,
		"filters":                             filters,
		"select":                              selects,
		"a missing table":                     missingTable,
		"tables are listed and dropped":       listAndDrop,
		"a row is read whole and inserted as it was": wholeRows,
		"a delete obeys its ETag":                    conditionalDelete,
		"a transaction is atomic and names the row":  atomicTransaction,
		"a transaction holds 100 rows":               transactionSize,
		"odd keys go and their look-alikes stay":     oddKeys,
		"pages may end in any partition":             smallPages,
		"a changed or missing row costs only itself": disturbedRows,
	} {
		t.Run(name, func(t *testing.T) { check(t, newFixture(t, connection)) })
	}
}

type key = table.Key

func at(partition, row string) key { return key{Partition: partition, Row: row} }

// fixture is a new table, through the plain SDK and through Sexton's adapter.
type fixture struct {
	name    string
	client  *table.Client
	sdk     *aztables.Client
	adapter *table.Table
	// absent is a table that does not exist.
	absent *table.Table
}

func newFixture(t *testing.T, connection string) fixture {
	name := "sextontest" + rand.Text()
	service, err := aztables.NewServiceClientFromConnectionString(connection, nil)
	require.NoError(t, err)
	_, err = service.CreateTable(t.Context(), name, nil)
	require.NoError(t, err)
	r := config.FromMap(map[string]string{"TABLE_STORAGE_CONNECTION_STRING": connection}).Reader()
	client := table.Connect(r, table.ReadNamedAccount(r, ""))
	require.NoError(t, r.Err())
	t.Cleanup(func() { drop(t, client.Table(name)) })
	return fixture{name: name, client: client, sdk: service.NewClient(name), adapter: client.Table(name), absent: client.Table(name + "x")}
}

func entity(k key, properties string) []byte {
	keys, _ := json.Marshal(map[string]string{"PartitionKey": k.Partition, "RowKey": k.Row}) // strings always encode
	return []byte(strings.TrimSuffix(string(keys), "}") + properties + "}")
}

func (f fixture) add(t *testing.T, k key, properties string) azcore.ETag {
	added, err := f.sdk.AddEntity(t.Context(), entity(k, properties), nil)
	require.NoError(t, err)
	return added.ETag
}

func (f fixture) rewrite(t *testing.T, k key) {
	_, err := f.sdk.UpsertEntity(t.Context(), entity(k, `,"New":true`), &aztables.UpsertEntityOptions{UpdateMode: aztables.UpdateModeReplace})
	assert.NoError(t, err)
}

func (f fixture) list(t *testing.T, options aztables.ListEntitiesOptions) (rows []map[string]any) {
	for pager := f.sdk.NewListEntitiesPager(&options); pager.More(); {
		page, err := pager.NextPage(t.Context())
		require.NoError(t, err)
		if options.Top != nil {
			require.LessOrEqual(t, len(page.Entities), int(*options.Top))
		}
		for _, text := range page.Entities {
			var row map[string]any
			require.NoError(t, json.Unmarshal(text, &row))
			rows = append(rows, row)
		}
	}
	return rows
}

func (f fixture) keys(t *testing.T, options aztables.ListEntitiesOptions) (keys []key) {
	for _, row := range f.list(t, options) {
		keys = append(keys, at(row["PartitionKey"].(string), row["RowKey"].(string)))
	}
	return keys
}

func (f fixture) all(t *testing.T) []key { return f.keys(t, aztables.ListEntitiesOptions{}) }

func requireRefusal(t *testing.T, err error, status int, code string) {
	t.Helper()
	require.Error(t, err)
	failure := storage.Translate(err)
	require.Equal(t, fmt.Sprint(status, code), fmt.Sprint(failure.Status, failure.Code))
}

func pagesInOrder(t *testing.T, f fixture) {
	sorted := []key{at("1", "a"), at("10", "a"), at("2", "a"), at("B", "B"), at("B", "a"), at("B", "a a"), at("a", "1")}
	for _, i := range []int{3, 6, 0, 5, 2, 4, 1} {
		f.add(t, sorted[i], "")
	}
	assert.Equal(t, sorted, f.keys(t, aztables.ListEntitiesOptions{Top: new(int32(2))}))
}

func filters(t *testing.T, f fixture) {
	a, b, c := at("a", "1"), at("o'b", "2"), at("o'b", "3")
	f.add(t, a, `,"Level":"Debug","Size":1,"Done":true,"At":"2020-01-01T00:00:00Z","At@odata.type":"Edm.DateTime"`)
	f.add(t, b, `,"Level":"Error","Size":5,"Done":false,"At":"2022-01-01T00:00:00Z","At@odata.type":"Edm.DateTime"`)
	f.add(t, c, "")
	for filter, want := range map[string][]key{
		"PartitionKey ge 'a' and PartitionKey lt 'o''b'":          {a},
		"PartitionKey gt 'a'":                                     {b, c},
		"PartitionKey gt ''":                                      {a, b, c},
		"PartitionKey eq 'o''b' and RowKey gt '2'":                {c},
		"PartitionKey eq 'O''B'":                                  nil,
		"PartitionKey gt 'a' and (Level eq 'Debug' or Size ge 5)": {b},
		"Level eq 'Debug' or Size eq 5 and Done eq false":         {a, b},
		"Size le 5 and not (Done eq true)":                        {b},
		"At lt datetime'2021-01-01T00:00:00Z'":                    {a},
		"Misspelt eq 'Debug'":                                     nil,
	} {
		assert.Equal(t, want, f.keys(t, aztables.ListEntitiesOptions{Filter: &filter}), filter)
	}
	_, err := f.sdk.NewListEntitiesPager(&aztables.ListEntitiesOptions{Filter: new("Level eq")}).NextPage(t.Context())
	requireRefusal(t, err, http.StatusBadRequest, "InvalidInput")
}

func selects(t *testing.T, f fixture) {
	etag := f.add(t, at("a", "1"), `,"Large":"text","At":"2020-01-01T00:00:00Z","At@odata.type":"Edm.DateTime"`)
	rows := f.list(t, aztables.ListEntitiesOptions{Select: new("PartitionKey,RowKey,At,Absent")})
	require.Len(t, rows, 1)
	assert.Equal(t, string(etag), rows[0]["odata.etag"])
	assert.Regexp(t, `^2020-01-01T00:00:00(\.0+)?Z$`, rows[0]["At"])
	assert.Nil(t, rows[0]["Absent"])
	assert.NotContains(t, rows[0], "Large")
}

func missingTable(t *testing.T, f fixture) {
	found, err := f.adapter.HasRows(t.Context(), table.Span{}, table.Filter{})
	require.NoError(t, err)
	assert.False(t, found)
	assert.Equal(t, table.Missing, fault.Of(f.absent.Check(t.Context(), table.Filter{})).Cause)
}

func drop(t *testing.T, target *table.Table) {
	dropped, refusal, err := target.DropIf(context.WithoutCancel(t.Context()), func() (bool, error) { return true, nil })
	require.NoError(t, err)
	assert.True(t, dropped, refusal)
}

func listAndDrop(t *testing.T, f fixture) {
	f.add(t, at("a", "1"), "")
	drop(t, f.absent)
	names, err := f.client.Tables(t.Context())
	require.NoError(t, err)
	assert.Contains(t, names, f.name)

	drop(t, f.adapter)
	names, err = f.client.Tables(t.Context())
	require.NoError(t, err)
	assert.NotContains(t, names, f.name)
}

func wholeRows(t *testing.T, f fixture) {
	typed := func(name, value, edmType string) string {
		return fmt.Sprintf(`,%q:%s,"%s@odata.type":"Edm.%s"`, name, value, name, edmType)
	}
	f.add(t, at("", "o'b"), `,"Text":"5","Count":5,"Ratio":0.5,"Done":true`+typed("Whole", "5", "Double")+typed("NaN", `"NaN"`, "Double")+
		typed("Long", `"9007199254740993"`, "Int64")+typed("At", `"2020-01-01T00:00:00.1234567Z"`, "DateTime")+
		typed("Bytes", `"AP8="`, "Binary")+typed("ID", `"c9da6455-213d-42c9-9a79-3e9149a57833"`, "Guid"))
	timestamp := regexp.MustCompile(`,"Timestamp[^"]*":"[^"]*"`)
	readAndDelete := func() (entity string) {
		require.NoError(t, f.adapter.NewDeletion(table.Plan{Spans: []table.Span{{}}, Archive: func(_ context.Context, rows []table.Row, _ time.Time) error {
			entity = rows[0].Entity
			return nil
		}}).Run(t.Context()))
		return entity
	}
	entity := readAndDelete()
	for _, part := range []string{`"Whole@odata.type":"Edm.Double"`, `"Count":5,"Done"`, `"9007199254740993"`, "00.1234567Z", "Edm.Binary", "Edm.Guid"} {
		assert.Contains(t, entity, part)
	}
	require.NoError(t, f.adapter.Create(t.Context()))
	for _, want := range []bool{true, false} {
		inserted, err := f.adapter.NewInserter(0).Insert(t.Context(), "p", []byte(entity))
		require.NoError(t, err)
		assert.Equal(t, want, inserted)
	}
	assert.JSONEq(t, timestamp.ReplaceAllString(entity, ""), timestamp.ReplaceAllString(readAndDelete(), ""))
}

func conditionalDelete(t *testing.T, f fixture) {
	stale := f.add(t, at("a", "1"), "")
	f.rewrite(t, at("a", "1"))
	_, err := f.sdk.DeleteEntity(t.Context(), "a", "1", &aztables.DeleteEntityOptions{IfMatch: &stale})
	requireRefusal(t, err, http.StatusPreconditionFailed, "UpdateConditionNotSatisfied")

	current := f.add(t, at("a", "2"), "")
	_, err = f.sdk.DeleteEntity(t.Context(), "a", "2", &aztables.DeleteEntityOptions{IfMatch: &current})
	require.NoError(t, err)
	_, err = f.sdk.DeleteEntity(t.Context(), "a", "2", &aztables.DeleteEntityOptions{IfMatch: &current})
	requireRefusal(t, err, http.StatusNotFound, "ResourceNotFound")
	assert.Equal(t, []key{at("a", "1")}, f.all(t))
}

func (f fixture) addForDelete(t *testing.T, rows int) []aztables.TransactionAction {
	actions := make([]aztables.TransactionAction, rows)
	for i := range actions {
		k := at("p", fmt.Sprintf("%03d", i))
		actions[i] = aztables.TransactionAction{ActionType: aztables.TransactionTypeDelete, Entity: entity(k, ""), IfMatch: new(f.add(t, k, ""))}
	}
	return actions
}

func atomicTransaction(t *testing.T, f fixture) {
	actions := f.addForDelete(t, 3)
	f.rewrite(t, at("p", "001"))
	_, err := f.sdk.SubmitTransaction(t.Context(), actions, nil)
	var refused *azcore.ResponseError
	require.ErrorAs(t, err, &refused)
	assert.Equal(t, http.StatusAccepted, refused.StatusCode)
	body, err := io.ReadAll(refused.RawResponse.Body)
	require.NoError(t, err)
	assert.Regexp(t, `(?s)HTTP/1.1 412 .*"code":"UpdateConditionNotSatisfied".*"value":"1:`, string(body))
	assert.Len(t, f.all(t), 3)
}

func transactionSize(t *testing.T, f fixture) {
	actions := f.addForDelete(t, 101)
	_, _ = f.sdk.SubmitTransaction(t.Context(), actions, nil) // the SDK can miss the refusal
	require.Len(t, f.all(t), 101)
	_, err := f.sdk.SubmitTransaction(t.Context(), actions[:100], nil)
	require.NoError(t, err)
	assert.Equal(t, []key{at("p", "100")}, f.all(t))
}

// deleteOnly runs a deletion and checks that it removes exactly the rows marked true in toDelete.
func (f fixture) deleteOnly(t *testing.T, plan table.Plan, toDelete map[key]bool) {
	var kept []key
	for k, goes := range toDelete {
		if f.add(t, k, ""); !goes {
			kept = append(kept, k)
		}
	}
	plan.Spans = []table.Span{{}}
	plan.Judge = func(row table.Row) table.Verdict {
		if toDelete[row.Key] {
			return table.Delete
		}
		return table.Keep
	}
	deletion := f.adapter.NewDeletion(plan)
	require.NoError(t, deletion.Run(t.Context()))
	assert.ElementsMatch(t, kept, f.all(t))
	deleted := int64(len(toDelete) - len(kept))
	assert.Equal(t, table.Counts{Scanned: int64(len(toDelete)), Kept: int64(len(kept)), Selected: deleted, Deleted: deleted}, deletion.Counts())
}

func oddKeys(t *testing.T, f fixture) {
	goes := map[string]bool{
		"o''b": true, "o'b": false, "'": true, "''": false, "ob": false,
		"%41": true, "A": false, "100%": true, "100%25": false,
		"a b": true, "a+b": false, "a%20b": false, " ": true, "": true,
		"ключ": true, "клюк": false, "é": true, "e\u0301": false, "日本😀": true,
		"a',RowKey='b": true,
	}
	toDelete := map[key]bool{}
	for text, deleteText := range goes {
		toDelete[at("p", text)] = deleteText
		toDelete[at(text, "alone")] = deleteText
		toDelete[at(text+"-pair", "1")], toDelete[at(text+"-pair", "2")] = deleteText, deleteText
	}
	toDelete[at("", "")], toDelete[at("", "stays")] = true, false
	f.deleteOnly(t, table.Plan{}, toDelete)
}

// smallPages relies on MaxDeletes to end each run, and so a page, at every row.
func smallPages(t *testing.T, f fixture) {
	var rows int
	for _, partition := range []string{"", "'", "a b", "я", "\uFF21", "😀"} {
		for _, row := range []string{"", "%'", "\uFF21", "😀"} {
			f.add(t, at(partition, row), "")
			rows++
		}
	}
	seen := map[key]int{}
	for spans := []table.Span{{}}; len(spans) > 0; {
		deletion := f.adapter.NewDeletion(table.Plan{Spans: spans, Budget: pace.NewBudget(1), DryRun: true, OnSelect: func(row table.Row) { seen[row.Key]++ }})
		require.NoError(t, deletion.Run(t.Context()))
		spans = deletion.Remaining()
	}
	assert.Len(t, seen, rows)
	for k, times := range seen {
		assert.Equal(t, 1, times, k)
	}
}

func disturbedRows(t *testing.T, f fixture) {
	f.addForDelete(t, 10)
	deletion := f.adapter.NewDeletion(table.Plan{Spans: []table.Span{table.Partition("p")}, OnSelect: func(row table.Row) {
		switch row.Row {
		case "003":
			f.rewrite(t, row.Key)
		case "007":
			_, err := f.sdk.DeleteEntity(t.Context(), row.Partition, row.Row, nil)
			assert.NoError(t, err)
		}
	}})
	require.NoError(t, deletion.Run(t.Context()))
	assert.Equal(t, table.Counts{Scanned: 10, Selected: 10, Deleted: 8, Changed: 1, Gone: 1}, deletion.Counts())
	assert.Equal(t, []key{at("p", "003")}, f.all(t))
}
