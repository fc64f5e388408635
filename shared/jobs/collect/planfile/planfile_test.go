package planfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/collect/scan"
)

func noon(month time.Month, day int) time.Time {
	return time.Date(2026, month, day, 12, 0, 0, 0, time.UTC)
}

var (
	header = Header{Hub: "1f", Recent: scan.Sample{Blobs: 40, Referenced: 3, Few: true}, Stated: scan.Statement{Retention: scan.DefaultRetention}, Plan: scan.Plan{
		Account: "https://a.blob.core.windows.net", Container: "durabletask-payloads",
		Hubs:   []hub.Ref{{ID: "1f", Name: "orders"}, {ID: "2e", Name: "billing"}},
		Margin: scan.Margin{Grace: scan.DefaultGrace, SignalDelay: 1500 * time.Millisecond}, Made: noon(3, 1), Horizon: noon(2, 1),
	}}
	entries = []payload.Listed{
		{Name: "0123456789abcdef0123456789abcdef", ETag: `"0x8DE1"`, Bytes: 1000, Modified: noon(1, 1)},
		{Name: "заказ \"1\"\n/fedcba9876543210fedcba9876543210", ETag: `"0x8DE2"`, Bytes: 24, Modified: noon(1, 2)},
	}
)

func golden(t *testing.T) string {
	text, err := os.ReadFile("testdata/plan-v1.jsonl")
	require.NoError(t, err)
	return string(text)
}

func fileOf(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "plan")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func write(t *testing.T, path string, entries []payload.Listed) *Writer {
	w, err := Create(path, header)
	require.NoError(t, err)
	for _, entry := range entries {
		require.NoError(t, w.Add(entry))
	}
	return w
}

func TestFormat1IsWrittenWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "plan")
	require.NoError(t, CheckTarget(path))
	require.NoError(t, write(t, path, entries).Commit())
	require.NoError(t, CheckTarget(path))
	write(t, path, nil).Discard()

	written, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, golden(t), string(written))
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, files, 1)
	assert.ErrorContains(t, CheckTarget(dir), "not a plan")
}

func TestFormat1OpensHoweverItWasSaved(t *testing.T) {
	text := golden(t)
	for _, saved := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"), strings.TrimSpace(text), text + "\n \n"} {
		plan, err := Open(fileOf(t, saved))
		require.NoError(t, err)
		assert.Equal(t, header, plan.Header)
		assert.Equal(t, []int64{2, 1024}, []int64{plan.Blobs, plan.Bytes})
		var got []payload.Listed
		for entry, err := range plan.Orphans() {
			require.NoError(t, err)
			got = append(got, entry)
		}
		assert.Equal(t, entries, got)
	}
}

func TestAPlanKeepsWhatWasStated(t *testing.T) {
	stated := header
	stated.Stated = scan.Statement{Retention: 0, RetiredHubs: []string{"3d"}}
	path := filepath.Join(t.TempDir(), "plan")
	w, err := Create(path, stated)
	require.NoError(t, err)
	require.NoError(t, w.Commit())
	for _, path := range []string{path, "testdata/plan-v1-stated.jsonl"} {
		plan, err := Open(path)
		require.NoError(t, err)
		assert.Equal(t, stated, plan.Header)
	}
}

func TestAnythingElseIsRefused(t *testing.T) {
	text := golden(t)
	for length := range len(text) - 1 {
		_, err := Open(fileOf(t, text[:length]))
		require.Error(t, err, length)
	}
	for spoiled, want := range map[string]string{
		strings.Replace(text, "2026-03-01", "2026-02-01", 1): "edited",
		strings.Replace(text, "0123", "0124", 1):             "edited",
		strings.Replace(text, `blobs":2`, `blobs":1`, 1):     "edited",
		strings.Replace(text, `bytes":24`, `bytes":1`, 1):    "edited",
		strings.Replace(text, "true", "false", 1):            "edited",
		text + text: "edited",
		strings.Replace(text, `"version":1`, `"version":2`, 1): "format 2",
		`{"Values": {}}`:               "not a plan",
		strings.Repeat("x", 2*maxLine): "not a plan",
	} {
		_, err := Open(fileOf(t, spoiled))
		assert.ErrorContains(t, err, want)
	}
	_, err := Open("missing")
	assert.ErrorContains(t, err, "cannot be read")
}

func TestAPlanThatIsReplacedAfterOpenFails(t *testing.T) {
	path := fileOf(t, golden(t))
	plan, err := Open(path)
	require.NoError(t, err)
	require.NoError(t, write(t, path, entries[:1]).Commit())
	for _, err = range plan.Orphans() { //nolint:revive // only the last error matters
	}
	assert.ErrorContains(t, err, "replaced")
}
