package purgetest

import (
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/shlex"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/state"
	"sexton/shared/core/config"
	"sexton/shared/core/result"
	"sexton/shared/durable/deletions"
	"sexton/shared/durable/restore"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/setup"
	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/rig"
)

type verdicts = map[restore.Verdict]int64

func startRecording(t *testing.T, account blobserver.Options) harness {
	return start(t, rig.Options{Blobs: account})
}

// purged has `sexton drain` delete blobs that all differ, and returns them by name.
func (b harness) purged(count int) map[string]blobserver.Blob {
	blobs := map[string]blobserver.Blob{}
	for i, seeded := range b.seed(rig.Mix{rig.Owned: count}) {
		blobs[seeded.Name] = blobserver.Blob{
			Content: []byte(strings.Repeat(seeded.Name+"\x00\xff", i+1)), Encoding: "gzip", Metadata: map[string]string{"managed_by": "dts", "number": fmt.Sprint(i)},
		}
		b.Blobs.Put(rig.Container, seeded.Name, blobs[seeded.Name])
	}
	drained := b.sexton("drain")
	require.Zero(b.t, drained.code, drained.stderr)
	for name := range blobs {
		require.False(b.t, b.exists(name))
	}
	return blobs
}

func (b harness) exists(name string) bool {
	_, exists := b.Blobs.Get(rig.Container, name)
	return exists
}

func (b harness) restores(code int, want verdicts, args ...string) {
	b.t.Helper()
	out := b.sexton(append([]string{"restore", "--since", "1h", "--json"}, args...)...)
	require.Equal(b.t, code, out.code, out.stderr)
	report := decode[struct {
		Run result.Run
		restore.Tally
	}](b.t, out.stdout)
	maps.DeleteFunc(report.Blobs, func(_ restore.Verdict, count int64) bool { return count == 0 })
	assert.Equal(b.t, want, report.Blobs)
	assert.Equal(b.t, map[int]result.Ending{0: result.Complete, 1: result.Failed, 3: result.Incomplete}[code], report.Run.Ending)
}

// crashed leaves blobs on record as a killed batch of release 8fb9796 did: without their ETags.
func (b harness) crashed(blobs ...deletions.Blob) {
	settings, err := setup.Read(config.FromMap(b.Settings))
	require.NoError(b.t, err)
	hub := settings.Hubs[0]
	store, err := hub.Documents.Value.Open()
	require.NoError(b.t, err)
	defer store.Close()
	var names []deletions.Proved
	for _, blob := range blobs {
		names = append(names, deletions.Proved{Blob: blob})
	}
	_, err = deletions.NewLog(store, 90, slog.New(slog.DiscardHandler)).Begin(b.ctx, purge.Hub{ID: hub.ID(), Name: hub.Name}, "deleter", names)
	require.NoError(b.t, err)
}

func (b harness) inContainer(names ...string) (blobs []deletions.Blob) {
	for _, name := range names {
		blobs = append(blobs, deletions.Blob{Account: b.Endpoint, Container: rig.Container, Name: name})
	}
	return blobs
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

			assert.Equal(t, 2, b.sexton("restore", "--since", "1h").code, "nobody was asked")
			b.restores(0, verdicts{restore.Restored: 19, restore.Present: 1}, "--dry-run")
			require.False(t, b.exists(names[1]))
			b.restores(0, verdicts{restore.Restored: 1}, "--yes", "--name", names[1])
			b.restores(0, verdicts{restore.Restored: 18, restore.Present: 2}, "--yes")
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
	b.restores(1, verdicts{restore.Failed: 3}, "--yes")
	b.Blobs.SetHook(nil)
	b.restores(0, verdicts{restore.Restored: 1}, "--yes", "--name", name)
	b.Blobs.Advance(24 * time.Hour)
	b.Blobs.Delete(rig.Container, name)
	b.Blobs.Advance(25 * time.Hour)
	b.restores(3, verdicts{restore.PastSaving: 2, restore.Superseded: 1}, "--yes")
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
	b.restores(0, verdicts{restore.Present: 1}, "--yes")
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
	b.crashed(append(b.inContainer(odd, "before", "after", "stayed", "foreign"), deletions.Blob{Account: b.Endpoint, Container: "elsewhere", Name: "a"})...)
	deleteAt(0, rig.Container, odd, odd+"-longer", "foreign")
	deleteAt(0, "elsewhere", "a")
	deleteAt(time.Minute, rig.Container, "after")

	assert.Equal(t, 6, strings.Count(b.sexton("deleted").stdout, "unconfirmed"))
	b.restores(3, verdicts{restore.Restored: 1, restore.Present: 1, restore.NotOurs: 3, restore.OutOfScope: 1}, "--yes")
	for name, want := range map[string]bool{odd: true, odd + "-longer": false, "before": false, "after": false, "foreign": false} {
		assert.Equal(t, want, b.exists(name), name)
	}
}

func TestDeletedNeedsOnlyTheHostsAccount(t *testing.T) {
	b := startRecording(t, blobserver.Options{})
	blobs := b.purged(5)
	names := slices.Sorted(maps.Keys(blobs))
	deleted := func(code int, args ...string) (listed []string) {
		out := b.sextonIn(t.TempDir(), map[string]string{"AzureWebJobsStorage": b.State.ConnectionString()}, append([]string{"deleted", "--json"}, args...)...)
		require.Equal(t, code, out.code, out.stderr)
		for entry := range cli.Lines[deletions.Entry](out.stdout) {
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
	b.State.Put(state.Container, deletions.Prefix+"0.json", blobserver.Blob{Content: []byte("{")})
	assert.ElementsMatch(t, names, deleted(3))
}

func TestRestoreLeavesAnotherHubsDeletesAndSaysSo(t *testing.T) {
	b := startRecording(t, blobserver.Options{SoftDeleteDays: 7})
	name, hub := slices.Collect(maps.Keys(b.purged(1)))[0], b.Settings["TASKHUB_NAME"]
	b.Settings["TASKHUB_NAME"] = "another"
	assert.Contains(t, b.sexton("restore", "--since", "1h", "--yes").stderr, "not in these settings: "+hub)
	b.Settings["HUBS__first__TASKHUB_NAME"] = hub
	b.restores(3, verdicts{}, "--yes", "--hub", "another")
	require.False(t, b.exists(name))
	b.restores(0, verdicts{restore.Restored: 1}, "--yes", "--hub", "first")
}

func TestRestoreSaysWhatWentBeforeAFailover(t *testing.T) {
	b := startRecording(t, blobserver.Options{SoftDeleteDays: 7})
	b.purged(2)
	const connection = "DURABLE_TASK_SCHEDULER_CONNECTION_STRING"
	partner := b.Settings[connection]
	b.Settings[connection] = strings.Replace(partner, "127.0.0.1", "localhost", 1)
	b.purged(1)
	b.restores(3, verdicts{restore.Restored: 1}, "--yes", "--hub", b.Settings["TASKHUB_NAME"])
	assert.Contains(t, b.sexton("restore", "--since", "1h", "--dry-run", "--hub", b.Settings["TASKHUB_NAME"]).stderr, "left out 2 entries")
	b.Settings[connection] = partner
	b.restores(3, verdicts{restore.Restored: 2}, "--yes")
}

func TestARestoreThatFindsNothingIsNoSuccess(t *testing.T) {
	b := startRecording(t, blobserver.Options{SoftDeleteDays: 7})
	b.Settings["PURGE_RECORD_DELETES"] = "false"
	b.purged(1)
	assert.Equal(t, "warning", b.checks(0)["purge.undo"].Verdict)
	for _, flag := range []string{"--yes", "--dry-run"} {
		out := b.sexton("restore", "--since", "1h", flag)
		assert.Equal(t, 3, out.code)
		assert.Contains(t, out.stderr, "no matching deletes are on record in ")
		assert.Contains(t, out.stderr, strings.TrimPrefix(b.State.Endpoint, "http://")+"/sexton")
	}
}

func TestTimesAreStoragesClock(t *testing.T) {
	for _, ahead := range []time.Duration{10 * time.Minute, -10 * time.Minute} {
		t.Run(ahead.String(), func(t *testing.T) {
			b := startRecording(t, blobserver.Options{SoftDeleteDays: 7})
			b.State.Advance(ahead)
			b.Blobs.Advance(ahead)
			b.seed(rig.Mix{rig.Unmarked: 1})
			b.purged(1)
			printed, _, _ := strings.Cut(b.sexton("deleted").stdout, " ")
			for _, times := range [][]string{{"--since", "5min"}, {"--since", printed}, {"--since", "0001-01-01", "--until", "9999-12-31T23:59:59Z"}} {
				assert.Contains(t, b.sexton(append([]string{"restore", "--dry-run"}, times...)...).stdout, "would restore 1 of 1", times)
			}
			assert.Len(t, b.leftovers("--since", "5min"), 1)
			assert.Empty(t, b.leftovers("--until", "5min"))
		})
	}
}

func TestRestoreUndoesADeleteThatTookEffectLate(t *testing.T) {
	b := startRecording(t, blobserver.Options{SoftDeleteDays: 7})
	name := b.seed(rig.Mix{rig.Owned: 1})[0].Name
	b.Blobs.SetHook(onlyFor(method(http.MethodDelete), blobserver.Refusing(http.StatusBadRequest, "InvalidInput")))
	b.drain(1)
	b.Blobs.SetHook(nil)
	b.Blobs.Advance(time.Minute)
	b.Blobs.Delete(rig.Container, name)
	b.restores(0, verdicts{restore.Restored: 1}, "--yes")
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
	b.restores(0, verdicts{restore.Restored: 5}, "--yes")
	mu.Lock()
	defer mu.Unlock()
	assert.Greater(t, len(seconds), 2, "five blobs at one a second")
}

func TestThePrintedUndoRestoresOnlyThatRun(t *testing.T) {
	b := startRecording(t, blobserver.Options{SoftDeleteDays: 7})
	b.seed(rig.Mix{rig.Owned: 3, rig.Unmarked: 2})
	undo := func(out output) string {
		_, command, found := strings.Cut(out.stdout, "\n  sexton restore ")
		require.True(t, found, out.stdout)
		words, err := shlex.Split(command)
		require.NoError(t, err)
		return b.sexton(slices.Concat([]string{"restore", "--yes"}, words)...).stdout
	}
	// Only the file has the payload account, so the undo must name the file too.
	const account = "PAYLOAD_STORAGE_CONNECTION_STRING"
	file := filepath.Join(t.TempDir(), "prod settings.json")
	require.NoError(t, os.WriteFile(file, []byte(`{"Values": {"`+account+`": "`+b.Settings[account]+`"}}`), 0o600))
	delete(b.Settings, account)
	drained := b.sexton("drain", "--settings", file)
	b.Settings["PAYLOAD_UNMARKED"] = "delete"
	assert.Contains(t, undo(b.sexton("leftovers", "purge", "--yes", "--settings", file)), "Restored 2 of 2")
	assert.Contains(t, undo(drained), "Restored 3 of 3")
}

func TestRestoreUndoesADrainThatWasKilled(t *testing.T) {
	for name, account := range map[string]blobserver.Options{"soft delete": {SoftDeleteDays: 7}, "versioning": {Versioning: true}} {
		t.Run(name, func(t *testing.T) { undoKilledDrain(t, startRecording(t, account)) })
	}
}

func undoKilledDrain(t *testing.T, b harness) {
	b.Settings["PAYLOAD_UNMARKED"] = "delete"
	seeded := b.seed(rig.Mix{rig.Unmarked: 10})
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
	drain, err := cli.Start(t.TempDir(), b.Settings, "drain")
	require.NoError(t, err)
	t.Cleanup(drain.Kill)
	b.eventually(func() bool { return applied.Load() == 4 })
	drain.Kill()
	b.Settings["PAYLOAD_UNMARKED"] = "leave"
	b.restores(0, verdicts{restore.Restored: 4, restore.Present: 6}, "--yes")
	for _, blob := range seeded {
		assert.True(t, b.exists(blob.Name))
	}
}
