package archive

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/state"
	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/testbed/blobserver"
)

func pack(t *testing.T, text string) []byte {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := io.WriteString(packer, text)
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	return packed.Bytes()
}

func golden(t *testing.T) string {
	text, err := os.ReadFile("testdata/rows-v1.jsonl")
	require.NoError(t, err)
	return string(text)
}

func TestTheStoredFormat(t *testing.T) {
	header, rows, err := decode(pack(t, golden(t)))
	require.NoError(t, err)
	require.Len(t, rows, 2)
	assert.Equal(t, []table.Key{{Partition: "o'b", Row: "1"}, {Row: "日本"}}, []table.Key{rows[0].Key, rows[1].Key})

	packed, err := encode(header.Table, []table.Row{{Entity: string(rows[0].Entity)}, {Entity: string(rows[1].Entity)}})
	require.NoError(t, err)
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	written, err := io.ReadAll(unpacker)
	require.NoError(t, err)
	assert.Equal(t, golden(t), string(written))
}

func TestADamagedBlobGivesNoRows(t *testing.T) {
	text := golden(t)
	whole := pack(t, text)
	for label, packed := range map[string][]byte{
		"empty": nil, "not packed": []byte(text), "cut off": whole[:len(whole)-4],
		"a row is missing": pack(t, strings.Replace(text, `"rows":2`, `"rows":3`, 1)),
		"no key":           pack(t, strings.Replace(text, `"RowKey":"1",`, "", 1)),
		"another format":   pack(t, strings.Replace(text, "sexton-", "", 1)),
	} {
		_, _, err := decode(packed)
		assert.True(t, fault.Is(err, fault.Unreadable), label)
	}
	_, _, err := decode(pack(t, strings.Replace(text, `"version":1`, `"version":2`, 1)))
	assert.True(t, fault.Is(err, state.NewerFormat), err)
}

func start(t *testing.T) (*blobserver.Server, Archive) {
	server := blobserver.Start(blobserver.Options{})
	t.Cleanup(server.Close)
	r := config.FromMap(map[string]string{"X_CONNECTION_STRING": server.ConnectionString()}).Reader()
	client, err := NewClient(storage.ReadAccount(r, "X", storage.Blob))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return server, Archive{Blobs: client.Container("swept"), Account: FolderOf("https://contoso.table.core.windows.net")}
}

var oneRow = []table.Row{{Entity: `{"PartitionKey":"p","RowKey":"r"}`}}

func TestBlobsComeNewestFirstByStoragesClock(t *testing.T) {
	server, a := start(t)
	noon := time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	for _, after := range []time.Duration{time.Second, 36 * time.Hour, -time.Second, 0} {
		require.NoError(t, a.Write(t.Context(), "Logs", oneRow, noon.Add(after)))
	}
	require.NoError(t, a.Write(t.Context(), "Logs2", oneRow, noon))
	server.Put("swept", a.Account+"/logs/notes.txt", blobserver.Blob{})

	contents, err := a.List(t.Context(), "LOGS", Window{Since: noon})
	require.NoError(t, err)
	require.Len(t, contents, 2)
	var stems []string
	for name, err := range a.NewestFirst(t.Context(), contents[0]) {
		require.NoError(t, err)
		stem, _, _ := strings.Cut(strings.TrimPrefix(name, "contoso.table.core.windows.net/logs/2026-0"), "-1")
		stems = append(stems, stem)
	}
	assert.Equal(t, []string{"2-02/00/000000", "1-31/12/120001", "1-31/12/120000"}, stems)
}

func TestOnlyTheServicesWordConfirmsAWrite(t *testing.T) {
	server, a := start(t)
	server.SetHook(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusCreated) })
	assert.EqualError(t, a.Write(t.Context(), "Logs", oneRow, time.Now()), "archive: bad_reply (NotConfirmed)")

	// The first write that takes effect loses its reply.
	var lost atomic.Bool
	server.SetHook(func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		if lost.Swap(true) {
			service.ServeHTTP(w, r)
			return
		}
		service.ServeHTTP(httptest.NewRecorder(), r)
		blobserver.Refuse(w, http.StatusBadGateway, "")
	})
	server.Put("swept", "other", blobserver.Blob{})
	require.NoError(t, a.Write(t.Context(), "Logs", oneRow, time.Now()))
}
