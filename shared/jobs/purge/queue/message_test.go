package queue

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"flag"
	"math"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"sexton/shared/azure/host"
	"sexton/shared/core/fault"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge/dispositions"
)

const ours Hub = "0123456789ab"

var (
	released = scheduler.TombstoneID{Contract: scheduler.Released, Key: "opaque/é"}
	draft    = scheduler.TombstoneID{Contract: scheduler.Draft, PartitionID: math.MinInt32, InstanceKey: math.MinInt64, PayloadID: math.MaxInt64, Revision: 1<<53 + 1}
)

func isOurs(hub Hub) bool { return hub == ours }

func tombstonesIn(bodies [][]byte) ([]scheduler.Tombstone, []Dropped) {
	byHub, dropped := TombstonesByHub(bodies, isOurs)
	return byHub[ours], dropped
}

func resultsIn(bodies [][]byte) ([]scheduler.Result, []Dropped) {
	byHub, dropped := ResultsByHub(bodies, isOurs)
	return byHub[ours], dropped
}

func golden(t require.TestingT, name string) [][]byte {
	text, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return bytes.Split(bytes.TrimSpace(text), []byte("\n"))
}

func TestDeleteFormatV1(t *testing.T) {
	bodies := golden(t, "delete-v1.jsonl")
	want := []scheduler.Tombstone{{ID: released, Token: "blob:v2:https://account.invalid/new/a%20b"}, {ID: draft}}
	tombstones, dropped := tombstonesIn(bodies)
	assert.Empty(t, dropped)
	assert.Equal(t, want, tombstones)
	for i, tombstone := range want {
		body, err := ours.encodeDelete(tombstone)
		require.NoError(t, err)
		assert.Equal(t, string(bodies[i]), string(body))
	}
}

func TestResultsFormatV1(t *testing.T) {
	bodies := golden(t, "results-v1.json")
	want := []scheduler.Result{
		{ID: released, Disposition: scheduler.Deleted}, {ID: draft, Disposition: scheduler.Retry}, {ID: scheduler.TombstoneID{Contract: scheduler.Draft}, Disposition: scheduler.Quarantined},
	}
	results, dropped := resultsIn(bodies)
	assert.Empty(t, dropped)
	assert.Equal(t, want, results)
	encoded, err := ours.encodeResults(want)
	require.NoError(t, err)
	assert.Equal(t, bodies, encoded)
}

func TestBadMessageCostsOnlyItself(t *testing.T) {
	deletes, results := golden(t, "delete-v1.jsonl")[0], golden(t, "results-v1.json")[0]
	for _, c := range []struct {
		old, new string
		want     fault.Cause
	}{
		{"{", "", fault.Unreadable},
		{`"version":1`, `"version":2`, fault.Unreadable},
		{"released", "future", fault.Unreadable},
		{"opaque/é", "", fault.Unreadable},
		{"é", "\xff", fault.Unreadable},
		{string(ours), "ba9876543210", OtherHub},
	} {
		spoil := func(body []byte) []byte { return bytes.Replace(body, []byte(c.old), []byte(c.new), 1) }
		tombstones, dropped := tombstonesIn([][]byte{spoil(deletes), deletes})
		assert.Len(t, tombstones, 1, c)
		assert.Equal(t, []Dropped{{c.want, fault.Hash(string(spoil(deletes)))}}, dropped, c)
		read, dropped := resultsIn([][]byte{spoil(results), results})
		assert.Len(t, read, 3, c)
		assert.Equal(t, []Dropped{{c.want, fault.Hash(string(spoil(results)))}}, dropped, c)
	}
	_, dropped := resultsIn([][]byte{deletes, bytes.Replace(results, []byte(`"retry"`), []byte(`""`), 1), nil})
	assert.Len(t, dropped, 3, "a message of the other queue, one without a disposition, an empty one")
}

func TestMessageID(t *testing.T) {
	start := time.Unix(3000, 0)
	id := ours.messageID(draft, start, 5*time.Minute)
	assert.Equal(t, id, ours.messageID(draft, start.Add(299*time.Second), 5*time.Minute))
	assert.LessOrEqual(t, len(id), 128)
	retried := draft
	retried.Revision++
	assert.NotContains(t, []string{
		ours.messageID(draft, start.Add(300*time.Second), 5*time.Minute),
		ours.messageID(retried, start, 5*time.Minute),
		ours.messageID(released, start, 5*time.Minute),
		Hub("other").messageID(draft, start, 5*time.Minute),
	}, id)
}

func TestFullBatchOfTheLargestMessagesFitsARequest(t *testing.T) {
	largest := scheduler.Tombstone{ID: scheduler.TombstoneID{Contract: scheduler.Released, Key: strings.Repeat("<", maxTombstoneSize)}}
	fitting, unfit := Partition([]scheduler.Tombstone{largest, {ID: largest.ID, Token: "x"}, {ID: released, Token: "\xff"}})
	require.Len(t, fitting, 1)
	require.Len(t, unfit, 2)
	body, err := ours.encodeDelete(largest)
	require.NoError(t, err)

	results := make([]scheduler.Result, dispositions.BatchSize)
	for i := range results {
		results[i] = scheduler.Result{ID: scheduler.TombstoneID{Contract: scheduler.Released, Key: strings.Repeat("k", 1+i*30)}, Disposition: scheduler.Retry}
	}
	bodies, err := ours.encodeResults(results)
	require.NoError(t, err)
	read, _ := resultsIn(bodies)
	assert.Equal(t, results, read)
	for _, size := range []int{len(body), len(bodies[len(bodies)-1]), maxResultsSize} {
		assert.LessOrEqual(t, size, maxResultsSize)
		assert.Less(t, dispositions.BatchSize*(base64.StdEncoding.EncodedLen(size)+2048), host.MaxBodySize)
	}
}

func FuzzMessage(f *testing.F) {
	for _, body := range append(golden(f, "delete-v1.jsonl"), golden(f, "results-v1.json")...) {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		// Whatever is accepted can be reported, and is written back unchanged.
		tombstones, dropped := tombstonesIn([][]byte{body})
		require.Equal(t, 1, len(tombstones)+len(dropped))
		// As a token, the same bytes either arrive unchanged or do not travel.
		fitting, _ := Partition([]scheduler.Tombstone{{ID: draft, Token: string(body)}})
		for _, tombstone := range append(tombstones, fitting...) {
			encoded, err := ours.encodeDelete(tombstone)
			require.NoError(t, err)
			again, _ := tombstonesIn([][]byte{encoded})
			require.Equal(t, []scheduler.Tombstone{tombstone}, again)
		}
		results, _ := resultsIn([][]byte{body})
		for _, result := range results {
			require.Contains(t, []scheduler.Disposition{scheduler.Deleted, scheduler.Retry, scheduler.Quarantined}, result.Disposition)
			require.Contains(t, []scheduler.Contract{scheduler.Released, scheduler.Draft}, result.ID.Contract)
		}
	})
}

func TestAnyRowTravelsUnchanged(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		row := scheduler.TombstoneID{Contract: scheduler.Released, Key: rapid.StringN(1, 200, -1).Draw(t, "key")}
		if rapid.Bool().Draw(t, "draft") {
			keys := rapid.SliceOfN(rapid.Int64(), 3, 3).Draw(t, "keys")
			row = scheduler.TombstoneID{Contract: scheduler.Draft, PartitionID: rapid.Int32().Draw(t, "partition"), InstanceKey: keys[0], PayloadID: keys[1], Revision: keys[2]}
		}
		tombstone := scheduler.Tombstone{ID: row, Token: rapid.String().Draw(t, "token")}
		body, err := ours.encodeDelete(tombstone)
		require.NoError(t, err)
		cut := body[:rapid.IntRange(0, len(body)-1).Draw(t, "cut")]
		tombstones, _ := tombstonesIn([][]byte{cut, body})
		require.Equal(t, []scheduler.Tombstone{tombstone}, tombstones)

		sent := []scheduler.Result{{ID: row, Disposition: rapid.SampledFrom([]scheduler.Disposition{scheduler.Deleted, scheduler.Retry, scheduler.Quarantined}).Draw(t, "disposition")}}
		bodies, err := ours.encodeResults(sent)
		require.NoError(t, err)
		results, _ := resultsIn(bodies)
		require.Equal(t, sent, results)
	})
}

func TestCountlessResultsAreDroppedCheaply(t *testing.T) {
	message := func(result string, count int) [][]byte {
		return [][]byte{[]byte(`{"version":1,"hub":"` + string(ours) + `","results":[` + strings.Repeat(result+",", count-1) + result + `]}`)}
	}
	good, err := json.Marshal(wireResult{Row: wireRow(released), Disposition: scheduler.Deleted})
	require.NoError(t, err)
	results, _ := resultsIn(message(string(good), 2))
	require.Len(t, results, 2)

	for _, bodies := range [][][]byte{message("{}", 50_000), message("null", 50_000), message("0", 50_000), message(string(good), 10_000)} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		results, dropped := resultsIn(bodies)
		runtime.ReadMemStats(&after)
		assert.Empty(t, results)
		assert.Len(t, dropped, 1)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(3*len(bodies[0])+64<<10))
	}
}
