package scheduler

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
	"sexton/shared/testbed/taskhub"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func startReads(t *testing.T, options taskhub.Options) (*taskhub.Server, *Reader) {
	t.Helper()
	hub, err := taskhub.Start(options)
	require.NoError(t, err)
	t.Cleanup(hub.Close)
	client, err := New(ReadSettings(config.FromMap(map[string]string{ConnectionSetting: hub.ConnectionString()}).Reader()))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	reader := client.Reader(rate.NewLimiter(rate.Inf, 1))
	reader.retries = retry.Policy{FirstPause: time.Millisecond, LongestPause: time.Millisecond, MaxTries: 3}
	return hub, reader
}

func historyTokens(t *testing.T, reader *Reader, id string) (history History, tokens []string, err error) {
	history, err = reader.History(t.Context(), id, func(part Content) error {
		tokens = append(tokens, part.Tokens...)
		return nil
	})
	return history, tokens, err
}

func TestReadsShowTheTokensOfEveryField(t *testing.T) {
	hub, reader := startReads(t, taskhub.Options{Gzip: true})
	tokens := []string{`"blob:v1:c:1"`, `{"$durabletaskPayload":{"version":1,"reference":"blob:v2:https://a/c/2"}}`, "durabletask-payload:v1:e30", "blob:v1:c:4", "blob:v9:5"}
	hub.Put(taskhub.Instance{
		ID: "a", Status: int32(Suspended), Created: noon, Input: tokens[0], Output: tokens[1], CustomStatus: tokens[2], StackTrace: tokens[3], Future: tokens[4],
		History: []taskhub.Event{
			taskhub.EventRaised(noon, tokens[0]), taskhub.ExecutionStarted(noon.Add(time.Hour), tokens[1]), taskhub.TaskScheduled(noon, tokens[2]),
			taskhub.TaskCompleted(noon, `["blob:v1:c:in JSON"]`), taskhub.ExecutionStarted(noon.Add(2*time.Hour), tokens[3]), taskhub.FutureEvent(noon, tokens[4]),
		},
	})
	page, err := reader.Query(t.Context(), Query{Kind: Instances, Size: 10})
	require.NoError(t, err)
	row, exists, err := reader.Get(t.Context(), Instances, "a")
	require.NoError(t, err)
	require.True(t, exists)
	require.Len(t, page.Rows, 1)
	for _, row := range append(page.Rows, row) {
		assert.Contains(t, string(row.Bytes), tokens[4])
		row.Bytes = nil
		assert.Equal(t, Row{ID: "a", Time: noon, Status: Suspended, Content: Content{Tokens: tokens}}, row)
	}
	history, inHistory, err := historyTokens(t, reader, "a")
	require.NoError(t, err)
	assert.Equal(t, History{Events: 6, Started: noon.Add(time.Hour)}, history)
	assert.Equal(t, tokens, inHistory)

	history, _, err = historyTokens(t, reader, "gone")
	require.NoError(t, err)
	assert.Zero(t, history)
	_, exists, err = reader.Get(t.Context(), Instances, "gone")
	require.NoError(t, err)
	assert.False(t, exists)
}

func TestEntitiesComeWithStateAndTransientOnes(t *testing.T) {
	hub, reader := startReads(t, taskhub.Options{})
	hub.PutEntities(
		taskhub.Entity{ID: "@e@1", Modified: noon, State: "blob:v1:c:1"},
		taskhub.Entity{ID: "@e@2", Modified: noon, Backlog: 1},
		taskhub.Entity{ID: "@e@3", Modified: noon, LockedBy: "a"})
	page, err := reader.Query(t.Context(), Query{Kind: Entities, Size: 10})
	require.NoError(t, err)
	require.Len(t, page.Rows, 3)
	assert.Equal(t, []string{"blob:v1:c:1"}, page.Rows[0].Tokens)
	assert.Equal(t, []bool{false, true, true}, []bool{page.Rows[0].Busy, page.Rows[1].Busy, page.Rows[2].Busy})
	for id, want := range map[string][]string{"@e@1": {"blob:v1:c:1"}, "@e@": nil, "@e": nil, " ": nil} {
		row, _, err := reader.Get(t.Context(), Entities, id)
		require.NoError(t, err)
		assert.Equal(t, want, row.Tokens)
	}
}

func TestQueriesCarryTheirFilters(t *testing.T) {
	hub, reader := startReads(t, taskhub.Options{})
	for i, id := range []string{"@a@0", "@a@1", "@b@2", "@a@3", "@a@4"} {
		at := noon.Add(time.Duration(i) * time.Second)
		hub.Put(taskhub.Instance{ID: id, Created: at})
		hub.PutEntities(taskhub.Entity{ID: id, Modified: at})
	}
	for _, kind := range []Kind{Instances, Entities} {
		query := Query{Kind: kind, From: noon, To: noon.Add(4 * time.Second), Prefix: "@a", Size: 1}
		for _, want := range []string{"@a@3", "@a@1"} {
			page, err := reader.Query(t.Context(), query)
			require.NoError(t, err)
			require.Len(t, page.Rows, 1)
			assert.Equal(t, want, page.Rows[0].ID)
			query.Continuation = page.Continuation
		}
		assert.Empty(t, query.Continuation)
	}
}

func TestMessagesFarAboveFourMiB(t *testing.T) {
	hub, reader := startReads(t, taskhub.Options{})
	large := strings.Repeat("x", maxPageBytes+1)
	hub.Put(taskhub.Instance{ID: "a", Input: large, History: []taskhub.Event{taskhub.TaskScheduled(noon, large), taskhub.TaskCompleted(noon, "blob:v1:c:1")}})
	_, err := reader.Query(t.Context(), Query{Size: 100})
	assert.True(t, fault.Is(err, fault.TooLarge), err)
	_, err = reader.Query(t.Context(), Query{Size: 3})
	require.NoError(t, err)
	_, tokens, err := historyTokens(t, reader, "a")
	require.NoError(t, err)
	assert.Equal(t, []string{"blob:v1:c:1"}, tokens)
}

func TestABrokenHistoryIsReadAgainOrFails(t *testing.T) {
	hub, reader := startReads(t, taskhub.Options{})
	hub.Put(taskhub.Instance{ID: "a", History: slices.Repeat([]taskhub.Event{taskhub.EventRaised(noon, "x")}, 10)})
	var breaks atomic.Int64
	hub.SetHook(func(call string) error {
		if call == "chunk" && breaks.Add(-1) >= 0 {
			return status.Error(codes.Unavailable, "gone")
		}
		return nil
	})
	breaks.Store(2)
	history, _, err := historyTokens(t, reader, "a")
	require.NoError(t, err)
	assert.Equal(t, 10, history.Events)
	breaks.Store(3)
	_, _, err = historyTokens(t, reader, "a")
	assert.True(t, fault.Is(err, fault.Network), err)

	hub.SetHook(nil)
	refusal := errors.New("refused")
	_, err = reader.History(t.Context(), "a", func(Content) error { return refusal })
	assert.Equal(t, refusal, err)

	hub.Put(taskhub.Instance{ID: "a", History: []taskhub.Event{{0xff}}})
	_, _, err = historyTokens(t, reader, "a")
	assert.True(t, fault.Is(err, fault.BadReply), err)
}

func TestASilentCallEnds(t *testing.T) {
	hub, reader := startReads(t, taskhub.Options{})
	hub.SetHook(func(string) error { <-t.Context().Done(); return nil })
	reader.silence = 10 * time.Millisecond
	_, _, err := historyTokens(t, reader, "a")
	assert.True(t, fault.Is(err, fault.Timeout), err)
}

func TestEveryTryKeepsThePace(t *testing.T) {
	hub, reader := startReads(t, taskhub.Options{})
	hub.SetHook(func(string) error { return status.Error(codes.Unavailable, "down") })
	reader.limiter = rate.NewLimiter(rate.Every(time.Hour), 100)
	_, err := reader.Query(t.Context(), Query{Size: 1})
	require.Error(t, err)
	assert.Equal(t, 3, hub.Calls())
	assert.InDelta(t, 97, reader.limiter.Tokens(), 0.5)
}
