package restore

import (
	"context"
	"fmt"
	"iter"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/state"
	"sexton/shared/core/fault"
	"sexton/shared/durable/deletes"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
)

var (
	noon    = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	earlier = noon.Add(-time.Hour)
	later   = noon.Add(time.Hour)

	crashed    = deletes.Entry{Time: noon}
	answerLost = deletes.Entry{Time: noon, ETag: `"0x1"`, Bytes: 5}
	confirmed  = deletes.Entry{Time: noon, ConfirmedAt: noon.Add(time.Second), ETag: `"0x1"`, Bytes: 5, Confirmed: true}

	softDeleted = payload.Copy{SoftDeleted: true, DeletedAt: noon.Add(time.Second), ETag: "0x1", Bytes: 5, Modified: earlier, Ours: true}
	version     = payload.Copy{VersionID: "2", ETag: "0x1", Bytes: 5, Modified: earlier, Ours: true}
)

func with[T any](value T, change func(*T)) T {
	change(&value)
	return value
}

func TestOnlyWhatSextonDeletedIsRestored(t *testing.T) {
	type copies = []payload.Copy
	goneAt := func(at time.Time) copies {
		return copies{with(softDeleted, func(c *payload.Copy) { c.DeletedAt = at })}
	}
	unmarked := copies{with(softDeleted, func(c *payload.Copy) { c.Ours = false })}
	foreign := copies{with(unmarked[0], func(c *payload.Copy) { c.OtherOwner = true })}
	rewritten := copies{with(softDeleted, func(c *payload.Copy) { c.ETag, c.Modified = "0x2", noon })}
	newer := with(version, func(c *payload.Copy) { c.VersionID, c.ETag, c.Modified = "3", "0x2", later })
	older := with(version, func(c *payload.Copy) { c.VersionID, c.ETag = "1", "0x0" })
	withID := with(confirmed, func(e *deletes.Entry) { e.VersionID = "2" })
	for name, c := range map[string]struct {
		entry  deletes.Entry
		copies copies
		want   Verdict
	}{
		"soft-deleted":                   {confirmed, copies{softDeleted}, Restored},
		"the settings have changed":      {confirmed, unmarked, Restored},
		"the delete changed the ETag":    {confirmed, copies{with(softDeleted, func(c *payload.Copy) { c.ETag = "0x9" })}, Restored},
		"nothing kept":                   {confirmed, nil, PastSaving},
		"written again":                  {confirmed, copies{version, {Live: true}}, Present},
		"restored, and deleted by hand":  {confirmed, goneAt(noon.Add(10 * time.Second)), Superseded},
		"written and deleted at once":    {confirmed, rewritten, Superseded},
		"the last version":               {withID, copies{version, older}, Restored},
		"a version without a known id":   {confirmed, copies{older, version}, Restored},
		"a soft-deleted version":         {withID, copies{with(version, func(c *payload.Copy) { c.SoftDeleted, c.DeletedAt = true, later })}, Restored},
		"a newer version":                {withID, copies{version, newer}, Superseded},
		"only an older version":          {withID, copies{older}, PastSaving},
		"crash, deleted in the batch":    {crashed, goneAt(noon.Add(slowestDelete)), Restored},
		"crash, deleted before":          {crashed, goneAt(noon.Add(-5 * time.Second)), NotOurs},
		"crash, deleted after":           {crashed, goneAt(noon.Add(slowestDelete + 5*time.Second)), NotOurs},
		"crash, no time of deletion":     {crashed, goneAt(time.Time{}), Restored},
		"crash, another's blob":          {crashed, foreign, NotOurs},
		"crash, other settings":          {crashed, unmarked, Unproven},
		"answer lost, other settings":    {answerLost, unmarked, Restored},
		"crash, a version":               {crashed, copies{version}, Restored},
		"crash, a version written later": {crashed, copies{newer}, NotOurs},
		"answer lost, that version":      {answerLost, copies{version}, Restored},
		"answer lost, a slow delete":     {answerLost, goneAt(later), Restored},
		"answer lost, another blob":      {answerLost, rewritten, Superseded},
	} {
		verdict, kept := decide(c.entry, c.copies)
		assert.Equal(t, c.want, verdict, name)
		if verdict == Restored {
			assert.Contains(t, []string{"", "2"}, kept.VersionID, name)
		}
	}
}

// account keeps a soft-deleted copy of every name, and fails as fail says.
type account struct {
	fail             func(name string) error
	listed, restored atomic.Int64
}

func (*account) Pace(context.Context, int) error { return nil }

func ofHubs(hubs map[string]Storage) func(deletes.Entry) Storage {
	return func(entry deletes.Entry) Storage { return hubs[entry.Hub.ID] }
}

func (a *account) Copies(_ context.Context, at payload.Address) ([]payload.Copy, error) {
	a.listed.Add(1)
	if a.fail != nil {
		return []payload.Copy{softDeleted}, a.fail(at.Name)
	}
	return []payload.Copy{softDeleted}, nil
}

func (a *account) Restore(context.Context, payload.Address, payload.Copy) error {
	a.restored.Add(1)
	return nil
}

func line(entry deletes.Entry, id, name string) deletes.Entry {
	entry.Hub, entry.Address = hub.Ref{ID: id}, payload.Address{Container: id, Name: name}
	return entry
}

// record lists the entries, and then the errors.
func record(entries []deletes.Entry, errs ...error) iter.Seq2[deletes.Entry, error] {
	return func(yield func(deletes.Entry, error) bool) {
		for _, entry := range entries {
			if !yield(entry, nil) {
				return
			}
		}
		for _, err := range errs {
			if !yield(deletes.Entry{}, err) {
				return
			}
		}
	}
}

func TestABlobWithSeveralLinesCountsOnceAndADryRunRestoresNothing(t *testing.T) {
	stale := with(crashed, func(e *deletes.Entry) { e.Time = earlier })
	storage := &account{}
	run := Run{StorageOf: ofHubs(map[string]Storage{"h": storage}), DryRun: true}
	tally, err := run.Restore(t.Context(), record([]deletes.Entry{
		line(stale, "h", "a"), line(confirmed, "h", "a"), line(crashed, "h", "a"), line(stale, "h", "a"), line(confirmed, "unknown", "b"),
	}))
	require.NoError(t, err)
	assert.Equal(t, map[Verdict]int64{Restored: 1, OutOfScope: 1, Present: 0, Failed: 0, Superseded: 0, Unproven: 0, PastSaving: 0, NotOurs: 0}, tally.Blobs)
	assert.EqualValues(t, 5, tally.BytesRestored)
	assert.EqualValues(t, 1, tally.Missing())
	assert.Zero(t, storage.restored.Load())
}

func TestAFailingBlobOrHubCostsOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const blobs = 1000
		var busy atomic.Bool
		denied := &account{fail: func(string) error { return &fault.Error{Cause: fault.Denied} }}
		healthy := &account{fail: func(name string) error {
			if name == "7" || (name == "8" && !busy.Swap(true)) {
				return &fault.Error{Cause: fault.Throttled}
			}
			return nil
		}}
		var entries []deletes.Entry
		for i := range blobs {
			entries = append(entries, line(confirmed, "denied", fmt.Sprint(i)), line(confirmed, "healthy", fmt.Sprint(i)))
		}
		run := Run{StorageOf: ofHubs(map[string]Storage{"denied": denied, "healthy": healthy})}
		tally, err := run.Restore(t.Context(), record(entries))
		require.NoError(t, err)
		assert.EqualValues(t, blobs-1, tally.Blobs[Restored])
		assert.EqualValues(t, blobs-1, healthy.restored.Load())
		assert.EqualValues(t, blobs+1, tally.Blobs[Failed])
		assert.LessOrEqual(t, denied.listed.Load(), int64(maxFailuresInARow+blobsAtOnce))
		assert.Zero(t, denied.restored.Load())
	})
}

func TestARecordThatCannotBeReadWholeIsTold(t *testing.T) {
	run := Run{StorageOf: ofHubs(map[string]Storage{"h": &account{}})}
	tally, err := run.Restore(t.Context(), record([]deletes.Entry{line(confirmed, "h", "a")}, &state.BadDocument{Cause: fault.Unreadable}, &fault.Error{Cause: fault.Denied}))
	assert.Equal(t, fault.Denied, fault.Of(err).Cause)
	assert.EqualValues(t, 1, tally.Pages)
	assert.EqualValues(t, 1, tally.Blobs[Restored])
}
