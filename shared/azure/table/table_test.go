package table

import (
	"io"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/testbed/tableserver"
)

func TestParseFilter(t *testing.T) {
	for typed, want := range map[string]string{
		" Level  eq\r\n'a  b' ":            "Level eq 'a  b'",
		"Level\u00a0eq 'O''Brien'":         "Level eq 'O''Brien'",
		`(A eq ') or ("' or B eq 'x = y')`: `(A eq ') or ("' or B eq 'x = y')`,
	} {
		filter, err := ParseFilter(typed)
		require.NoError(t, err, typed)
		assert.Equal(t, want, filter.String())
	}
	for typed, cause := range map[string]string{
		"A eq 1) or (B eq 2":       "did not open",
		"A eq '(') or (B eq ')'":   "did not open",
		`A eq "(" ) or ( B eq ")"`: "single quotes",
		"A eq ‘x’":                 "single quotes",
		"(A eq 1":                  "not closed",
		"A eq 'O'Brien'":           "quote that is not closed",
		"A == 1":                   "OData's words",
		strings.Repeat("A eq 1 or ", 13) + "A eq 1": "13 comparisons",
		strings.Repeat("x", 5000):                   "4096 bytes",
	} {
		_, err := ParseFilter(typed)
		assert.ErrorContains(t, err, cause, typed)
	}
}

func TestPrefixEndsWhereEveryEncodingAgrees(t *testing.T) {
	for prefix, below := range map[string]string{"": "", "ab": "ac", "я": "ѐ", "a~": "a\u00a0", "a😀": "b", "a\uffff": "b", "\ud7ff": ""} {
		assert.Equal(t, Span{From: prefix, Below: below}, Prefix(prefix))
	}
}

func TestNothingUnsafeIsSent(t *testing.T) {
	server := tableserver.New(tableserver.Options{})
	client, err := NewClient(server.Account(), azcore.ClientOptions{Transport: server})
	require.NoError(t, err)
	for _, etag := range []azcore.ETag{"", "*"} {
		_, err := client.Table("Logs").remove(t.Context(), []Row{{etag: "W/1"}, {etag: etag}})
		assert.Equal(t, "NoETag", fault.Of(err).Code)
	}
	for _, name := range []string{"", "ab", "tables", "Logs()", "a/../b", "1st"} {
		assert.Equal(t, "InvalidResourceName", fault.Of(client.Table(name).Check(t.Context(), Filter{})).Code, name)
	}
	assert.Zero(t, server.Stats().Requests)
}

func TestAPageIsNotTakenOnTrust(t *testing.T) {
	for body, code := range map[string]string{
		`{"value":[{"PartitionKey":"t1","RowKey":"r"}]}`:                     "IncompleteRow",
		`{"value":[{"PartitionKey":"t1","RowKey":null,"odata.etag":"W/1"}]}`: "IncompleteRow",
		`{"value":[{"PartitionKey":"T1","RowKey":"r","odata.etag":"W/1"}]}`:  "ForeignPartition",
		`<html>Sign in</html>`: "UnreadablePage",
	} {
		_, err := request{span: Partition("t1"), limit: 1}.decode(&rawReply{body: io.NopCloser(strings.NewReader(body))})
		assert.Equal(t, code, fault.Of(err).Code, body)
	}
}

func TestCosmosIsRefused(t *testing.T) {
	r := config.FromMap(map[string]string{"TABLE_STORAGE_ACCOUNT_URI": "https://example.table.cosmos.invalid"}).Reader()
	assert.Zero(t, ReadNamedAccount(r, ""))
	assert.ErrorContains(t, r.Err(), "Cosmos DB")
}
