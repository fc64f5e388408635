package queue

import (
	"context"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge/dispositions"
	"sexton/shared/testbed/broker"
)

func start(t *testing.T, options broker.Options) (*broker.Broker, *Sender) {
	t.Helper()
	b, err := broker.Start(options)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	b.CreateQueue("deletes", broker.Properties{Lock: time.Minute, DuplicateWindow: time.Hour})
	r := config.FromMap(map[string]string{
		ConnectionSetting: strings.ReplaceAll(b.ConnectionString(), ";", " ; "), DeletesQueueSetting: "deletes", ResultsQueueSetting: "results",
	}).Reader()
	sender, err := NewSender(ReadSettings(r), hub, hub.Tuning{RedeliverAfter: 7 * 24 * time.Hour, ErrorBackoff: time.Hour})
	require.NoError(t, r.Err())
	require.NoError(t, err)
	return b, sender
}

func TestTombstonesSpanBatchesAndRepeatsAreDropped(t *testing.T) {
	b, sender := start(t, broker.Options{})
	require.NoError(t, sender.SendTombstones(t.Context(), nil))
	assert.Zero(t, b.Stats().Connections)

	tombstones := make([]scheduler.Tombstone, dispositions.BatchSize)
	for i := range tombstones {
		tombstones[i] = scheduler.Tombstone{ID: scheduler.TombstoneID{Contract: scheduler.Draft, PayloadID: int64(i)}, Token: strings.Repeat("t", 4000)}
	}
	require.NoError(t, sender.SendTombstones(t.Context(), tombstones))
	b.Restart()
	require.NoError(t, sender.SendTombstones(t.Context(), tombstones))
	var bodies [][]byte
	for _, message := range b.Queue("deletes").Receive(t.Context(), 1000) {
		bodies = append(bodies, message.Body)
	}
	received, _ := hub.Tombstones(bodies)
	assert.Equal(t, tombstones, received)
}

func TestHeldBackResultsAreScheduled(t *testing.T) {
	b, sender := start(t, broker.Options{})
	queue := b.CreateQueue("results", broker.Properties{Lock: time.Minute})
	now := []scheduler.Result{{ID: draft, Disposition: scheduler.Quarantined}}
	require.NoError(t, sender.SendResults(t.Context(), now, []scheduler.Result{{ID: released, Disposition: scheduler.Retry}}))
	assert.Equal(t, 2, b.Stats().Sent)
	due := queue.Receive(t.Context(), 10)
	require.Len(t, due, 1)
	results, _ := hub.Results([][]byte{due[0].Body})
	assert.Equal(t, now, results)
}

func TestFailuresOfTheBroker(t *testing.T) {
	send := func(ctx context.Context, sender *Sender) error {
		return sender.SendTombstones(ctx, []scheduler.Tombstone{{ID: draft}})
	}
	for cause, fail := range map[fault.Cause]func(*testing.T) error{
		fault.NotFound: func(t *testing.T) error {
			_, sender := start(t, broker.Options{})
			return sender.SendResults(t.Context(), []scheduler.Result{{ID: draft, Disposition: scheduler.Retry}}, nil)
		},
		fault.Denied: func(t *testing.T) error {
			_, sender := start(t, broker.Options{Authorize: func(string) bool { return false }})
			return send(t.Context(), sender)
		},
		fault.Throttled: func(t *testing.T) error {
			b, sender := start(t, broker.Options{})
			b.SetFaults(broker.Faults{Dice: rand.New(rand.NewPCG(1, 1)), Busy: 1})
			return send(t.Context(), sender)
		},
		fault.Network: func(t *testing.T) error {
			b, sender := start(t, broker.Options{})
			b.Close()
			return send(t.Context(), sender)
		},
	} {
		t.Run(string(cause), func(t *testing.T) {
			t.Parallel()
			err := fail(t)
			require.Error(t, err)
			assert.Equal(t, cause, fault.Of(err).Cause)
		})
	}
}

func TestNamespaceAsThePortalShowsIt(t *testing.T) {
	for _, text := range []string{"ns.servicebus.windows.net", "sb://NS.servicebus.windows.net/", "https://ns.servicebus.windows.net:443/"} {
		assert.Equal(t, "ns.servicebus.windows.net", readNamespace(config.FromMap(map[string]string{NamespaceSetting: text}).Reader()))
	}
}
