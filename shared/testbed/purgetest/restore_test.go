package purgetest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/shlex"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/harness"
	"sexton/shared/testbed/rig"
)

// recordEntry is a line of `sexton deleted --json`.
type recordEntry struct {
	Name      string
	Hub       struct{ ID, Name string }
	Confirmed bool
	Bytes     int64
}

type verdicts = map[string]int64

func startRecording(t *testing.T, account blobserver.Options) fixture {
	return start(t, rig.Options{Blobs: account})
}

// purged has `sexton drain` delete blobs that all differ, and returns them by name.
func (b fixture) purged(count int) map[string]blobserver.Blob {
	blobs := map[string]blobserver.Blob{}
	for i, seeded := range b.Seed(rig.Mix{rig.Owned: count}) {
		blobs[seeded.Name] = blobserver.Blob{
			Content: []byte(strings.Repeat(seeded.Name+"\x00\xff", i+1)), Encoding: "gzip", Metadata: map[string]string{"managed_by": "dts", "number": fmt.Sprint(i)},
		}
		b.Blobs.Put(rig.Container, seeded.Name, blobs[seeded.Name])
	}
	b.Expect(0, "drain")
	for name := range blobs {
		require.False(b, b.exists(name))
	}
	return blobs
}

func (b fixture) exists(name string) bool {
	_, exists := b.Blobs.Get(rig.Container, name)
	return exists
}

func (b fixture) restores(code int, want verdicts, args ...string) {
	b.Helper()
	out := b.Sexton(append([]string{"restore", "--since", "1h", "--json"}, args...)...)
	require.Equal(b, code, out.Code, out.Stderr)
	report := harness.Decode[struct {
		Run   struct{ Ending string }
		Blobs verdicts
	}](b, out.Stdout)
	maps.DeleteFunc(report.Blobs, func(_ string, count int64) bool { return count == 0 })
	assert.Equal(b, want, report.Blobs)
	assert.Equal(b, map[int]string{0: "complete", 1: "failed", 3: "incomplete"}[code], report.Run.Ending)
}

// crashed leaves blobs on record as a killed batch of release 8fb9796 did: without their ETags.
// It overwrites the page of a real batch, which gives it the page's name and the hub's id.
func (b fixture) crashed(namesByContainer map[string][]string) {
	var pageName atomic.Value
	b.State.SetHook(func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		if _, name := blobserver.Locate(r); r.Method == http.MethodPut && strings.HasPrefix(name, "deleted/") {
			pageName.Store(name)
		}
		service.ServeHTTP(w, r)
	})
	b.purged(1)
	b.State.SetHook(nil)
	hub := harness.Decode[recordEntry](b, b.Sexton("deleted", "--json").Stdout).Hub

	type object = map[string]any
	var containers []object
	for container, names := range namesByContainer {
		var blobs []object
		for _, name := range names {
			blobs = append(blobs, object{"name": name})
		}
		containers = append(containers, object{"account": b.Endpoint, "container": container, "blobs": blobs})
	}
	page, err := json.Marshal(object{"version": 1, "hub": object{"id": hub.ID, "name": hub.Name}, "by": "deleter", "containers": containers})
	require.NoError(b, err)
	b.State.Put(stateContainer, fmt.Sprint(pageName.Load()), blobserver.Blob{Content: page})
}

func TestRestoreBringsBackBytesAndMetadata(t *testing.T) {
	for name, account := range map[string]blobserver.Options{
		"soft delete": {SoftDeleteDays: 7}, "versioning": {Versioning: true}, "both": {SoftDeleteDays: 7, Versioning: true},
	} {
		t.Run(name, func(t *testing.T) {
			b := startRecording(t, account)
			blobs := b.purged(20)
			names := slices.Sorted(maps.Keys(blobs))
			blobs[names[0]] = blobserver.Blob{Content: []byte("written since")}
			b.Blobs.Put(rig.Container, names[0], blobs[names[0]])
			b.Blobs.Put(rig.Container, "by hand", blobs[names[1]])
			b.Blobs.Delete(rig.Container, "by hand")

			assert.Equal(t, 2, b.Sexton("restore", "--since", "1h").Code, "nobody was asked")
			b.restores(0, verdicts{"restored": 19, "present": 1}, "--dry-run")
			require.False(t, b.exists(names[1]))
			b.restores(0, verdicts{"restored": 1}, "--yes", "--name", names[1])
			b.restores(0, verdicts{"restored": 18, "present": 2}, "--yes")
			for name, want := range blobs {
				got, _ := b.Blobs.Get(rig.Container, name)
				assert.Equal(t, want, blobserver.Blob{Content: got.Content, Metadata: got.Metadata, Encoding: got.Encoding})
			}
			assert.False(t, b.exists("by hand"))
		})
	}
}

func TestRestoreCountsWhatIsPastSavingOrDeletedAgain(t *testing.T) {
	b := startRecording(t, blobserver.Options{SoftDeleteDays: 2})
	name := slices.Collect(maps.Keys(b.purged(3)))[0]
	b.Blobs.SetHook(denyAll)
	b.restores(1, verdicts{"failed": 3}, "--yes")
	b.Blobs.SetHook(nil)
	b.restores(0, verdicts{"restored": 1}, "--yes", "--name", name)
	b.Blobs.Advance(24 * time.Hour)
	b.Blobs.Delete(rig.Container, name)
	b.Blobs.Advance(25 * time.Hour)
	b.restores(3, verdicts{"past_saving": 2, "superseded": 1}, "--yes")
	assert.False(t, b.exists(name))
}

func TestRestoreDoesNotOverwriteABlobThatAppearsMeanwhile(t *testing.T) {
	b := startRecording(t, blobserver.Options{Versioning: true})
	name := slices.Collect(maps.Keys(b.purged(1)))[0]
	b.Blobs.SetHook(func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		if r.Method == http.MethodPut {
			b.Blobs.Put(rig.Container, name, blobserver.Blob{Content: []byte("new")})
		}
		service.ServeHTTP(w, r)
	})
	b.restores(0, verdicts{"present": 1}, "--yes")
	got, _ := b.Blobs.Get(rig.Container, name)
	assert.Equal(t, "new", string(got.Content))
}

func TestAfterACrashOnlyTheBatchsOwnDeletesAreUndone(t *testing.T) {
	b := startRecording(t, blobserver.Options{SoftDeleteDays: 7})
	const odd = "заказ 7/a+b%2F#?&"
	ours := blobserver.Blob{Metadata: map[string]string{"managed_by": "dts"}, Modified: time.Now().Add(-time.Hour)}
	for _, name := range []string{odd, odd + "-longer", "before", "after", "stayed"} {
		b.Blobs.Put(rig.Container, name, ours)
	}
	b.Blobs.Put(rig.Container, "foreign", blobserver.Blob{Metadata: map[string]string{"managed_by": "another-app"}})
	b.Blobs.Put("elsewhere", "a", ours)
	deleteAt := func(offset time.Duration, container string, names ...string) {
		b.Blobs.Advance(offset)
		for _, name := range names {
			b.Blobs.Delete(container, name)
		}
		b.Blobs.Advance(-offset)
	}
	deleteAt(-time.Minute, rig.Container, "before")
	b.crashed(map[string][]string{rig.Container: {odd, "before", "after", "stayed", "foreign"}, "elsewhere": {"a"}})
	deleteAt(0, rig.Container, odd, odd+"-longer", "foreign")
	deleteAt(0, "elsewhere", "a")
	deleteAt(time.Minute, rig.Container, "after")

	assert.Equal(t, 6, strings.Count(b.Sexton("deleted").Stdout, "unconfirmed"))
	b.restores(3, verdicts{"restored": 1, "present": 1, "not_ours": 3, "out_of_scope": 1}, "--yes")
	for name, want := range map[string]bool{odd: true, odd + "-longer": false, "before": false, "after": false, "foreign": false} {
		assert.Equal(t, want, b.exists(name), name)
	}
}

func TestDeletedNeedsOnlyTheHostsAccount(t *testing.T) {
	b := startRecording(t, blobserver.Options{})
	blobs := b.purged(5)
	names := slices.Sorted(maps.Keys(blobs))
	deleted := func(code int, args ...string) (listed []string) {
		out := b.With(map[string]string{"AzureWebJobsStorage": b.State.ConnectionString()}).Sexton(append([]string{"deleted", "--json"}, args...)...)
		require.Equal(t, code, out.Code, out.Stderr)
		for entry := range cli.Lines[recordEntry](out.Stdout) {
			assert.True(t, entry.Confirmed)
			assert.EqualValues(t, len(blobs[entry.Name].Content), entry.Bytes)
			listed = append(listed, entry.Name)
		}
		return listed
	}
	assert.ElementsMatch(t, names, deleted(0, "--since", "1h", "--hub", strings.ToUpper(b.Settings["TASKHUB_NAME"])))
	assert.Equal(t, names[:1], deleted(0, "--name", names[0]))
	assert.Empty(t, deleted(0, "--until", "2020-01-31 12:00:00z"))
	assert.Empty(t, deleted(0, "--hub", "other"))
	for _, wrong := range [][]string{{"--since", "31/01/2026"}, {"--since", "2999-01-01"}, {"--since", "1h", "--until", "2h"}, {"--name", " "}} {
		assert.Empty(t, deleted(2, wrong...))
	}
	b.State.Put(stateContainer, "deleted/0.json", blobserver.Blob{Content: []byte("{")})
	assert.ElementsMatch(t, names, deleted(3))
}

func TestRestoreLeavesAnotherHubsDeletesAndSaysSo(t *testing.T) {
	b := startRecording(t, blobserver.Options{SoftDeleteDays: 7})
	name, hub := slices.Collect(maps.Keys(b.purged(1)))[0], b.Settings["TASKHUB_NAME"]
	b.Settings["TASKHUB_NAME"] = "another"
	assert.Contains(t, b.Sexton("restore", "--since", "1h", "--yes").Stderr, "not in these settings: "+hub)
	b.Settings["HUBS__first__TASKHUB_NAME"] = hub
	b.restores(3, verdicts{}, "--yes", "--hub", "another")
	require.False(t, b.exists(name))
	b.restores(0, verdicts{"restored": 1}, "--yes", "--hub", "first")
}

func TestRestoreSaysWhatWentBeforeAFailover(t *testing.T) {
	b := startRecording(t, blobserver.Options{SoftDeleteDays: 7})
	b.purged(2)
	const connection = "DURABLE_TASK_SCHEDULER_CONNECTION_STRING"
	partner := b.Settings[connection]
	b.Settings[connection] = strings.Replace(partner, "127.0.0.1", "localhost", 1)
	b.purged(1)
	b.restores(3, verdicts{"restored": 1}, "--yes", "--hub", b.Settings["TASKHUB_NAME"])
	assert.Contains(t, b.Sexton("restore", "--since", "1h", "--dry-run", "--hub", b.Settings["TASKHUB_NAME"]).Stderr, "left out 2 entries")
	b.Settings[connection] = partner
	b.restores(3, verdicts{"restored": 2}, "--yes")
}

func TestRestoreNeedsNoDaysForTheRecord(t *testing.T) {
	b := startRecording(t, blobserver.Options{SoftDeleteDays: 7})
	b.purged(2)
	b.Settings["PURGE_RECORD_DAYS"] = "90d"
	b.restores(0, verdicts{"restored": 2}, "--yes")
}

func TestARestoreThatFindsNothingIsNoSuccess(t *testing.T) {
	b := startRecording(t, blobserver.Options{SoftDeleteDays: 7})
	b.Settings["PURGE_RECORD_DELETES"] = "false"
	b.purged(1)
	assert.Equal(t, "warning", b.checks(0)["purge.undo"].Verdict)
	for _, flag := range []string{"--yes", "--dry-run"} {
		out := b.Sexton("restore", "--since", "1h", flag)
		assert.Equal(t, 3, out.Code)
		assert.Contains(t, out.Stderr, "no matching deletes are on record in ")
		assert.Contains(t, out.Stderr, strings.TrimPrefix(b.State.Endpoint, "http://")+"/sexton")
	}
}

func TestTimesAreStoragesClock(t *testing.T) {
	for _, ahead := range []time.Duration{10 * time.Minute, -10 * time.Minute} {
		t.Run(ahead.String(), func(t *testing.T) {
			b := startRecording(t, blobserver.Options{SoftDeleteDays: 7})
			b.State.Advance(ahead)
			b.Blobs.Advance(ahead)
			b.Seed(rig.Mix{rig.Unmarked: 1})
			b.purged(1)
			printed, _, _ := strings.Cut(b.Sexton("deleted").Stdout, " ")
			for _, times := range [][]string{{"--since", "5min"}, {"--since", printed}, {"--since", "0001-01-01", "--until", "9999-12-31T23:59:59Z"}} {
				assert.Contains(t, b.Sexton(append([]string{"restore", "--dry-run"}, times...)...).Stdout, "would restore 1 of 1", times)
			}
			assert.Len(t, b.leftovers("--since", "5min"), 1)
			assert.Empty(t, b.leftovers("--until", "5min"))
		})
	}
}

func TestRestoreUndoesADeleteThatTookEffectLate(t *testing.T) {
	b := startRecording(t, blobserver.Options{SoftDeleteDays: 7})
	name := b.Seed(rig.Mix{rig.Owned: 1})[0].Name
	b.Blobs.SetHook(onlyFor(method(http.MethodDelete), blobserver.Refusing(http.StatusBadRequest, "InvalidInput")))
	b.drain(1)
	b.Blobs.SetHook(nil)
	b.Blobs.Advance(time.Minute)
	b.Blobs.Delete(rig.Container, name)
	b.restores(0, verdicts{"restored": 1}, "--yes")
}

func TestRestoreKeepsToThePurgesRate(t *testing.T) {
	b := startRecording(t, blobserver.Options{SoftDeleteDays: 7})
	b.purged(5)
	b.Settings["PURGE_MAX_RATE"] = "1"
	var mu sync.Mutex
	seconds := map[int64]int{}
	b.Blobs.SetHook(func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		if r.Method == http.MethodPut {
			mu.Lock()
			seconds[time.Now().Unix()]++
			mu.Unlock()
		}
		service.ServeHTTP(w, r)
	})
	b.restores(0, verdicts{"restored": 5}, "--yes")
	mu.Lock()
	defer mu.Unlock()
	assert.Greater(t, len(seconds), 2, "five blobs at one a second")
}

func TestThePrintedUndoRestoresOnlyThatRun(t *testing.T) {
	b := startRecording(t, blobserver.Options{SoftDeleteDays: 7})
	b.Seed(rig.Mix{rig.Owned: 3, rig.Unmarked: 2})
	undo := func(out harness.Result) string {
		_, command, found := strings.Cut(out.Stdout, "\n  sexton restore ")
		require.True(t, found, out.Stdout)
		words, err := shlex.Split(command)
		require.NoError(t, err)
		return b.Sexton(slices.Concat([]string{"restore", "--yes"}, words)...).Stdout
	}
	// Only the file has the payload account, so the undo must name the file too.
	const account = "PAYLOAD_STORAGE_CONNECTION_STRING"
	file := b.WriteFile("prod settings.json", `{"Values": {"`+account+`": "`+b.Settings[account]+`"}}`)
	delete(b.Settings, account)
	drained := b.Sexton("drain", "--settings", file)
	b.Settings["PAYLOAD_UNMARKED"] = "delete"
	assert.Contains(t, undo(b.Sexton("leftovers", "purge", "--yes", "--settings", file)), "Restored 2 of 2")
	assert.Contains(t, undo(drained), "Restored 3 of 3")
}

func TestRestoreUndoesADrainThatWasKilled(t *testing.T) {
	for name, account := range map[string]blobserver.Options{"soft delete": {SoftDeleteDays: 7}, "versioning": {Versioning: true}} {
		t.Run(name, func(t *testing.T) { undoKilledDrain(t, startRecording(t, account)) })
	}
}

func undoKilledDrain(t *testing.T, b fixture) {
	b.Settings["PAYLOAD_UNMARKED"] = "delete"
	seeded := b.Seed(rig.Mix{rig.Unmarked: 10})
	var sent, applied atomic.Int32
	b.Blobs.SetHook(func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		if r.Method != http.MethodDelete {
			service.ServeHTTP(w, r)
			return
		}
		if sent.Add(1) <= 4 {
			service.ServeHTTP(w, r)
			applied.Add(1)
		}
		<-r.Context().Done()
	})
	drain := b.Start("drain")
	b.Eventually(func() bool { return applied.Load() == 4 })
	drain.Kill()
	b.Settings["PAYLOAD_UNMARKED"] = "leave"
	b.restores(0, verdicts{"restored": 4, "present": 6}, "--yes")
	for _, blob := range seeded {
		assert.True(t, b.exists(blob.Name))
	}
}
