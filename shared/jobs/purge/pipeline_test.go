package purge

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"sexton/shared/core/fault"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge/leftovers"
)

// giving returns a hub whose nth blob has the nth outcome.
func giving(outcomes ...payload.Outcome) *Hub {
	nth := func(_ context.Context, n int) payload.Outcome { return outcomes[n%len(outcomes)] }
	return hubOf(nil, defaults, nth, nth)
}

func dispositionsOf(results []scheduler.Result) (all []scheduler.Disposition) {
	for _, result := range results {
		all = append(all, result.Disposition)
	}
	return all
}

func TestOnlyAnOutageIsHeldBack(t *testing.T) {
	denied := readFailed(fault.Denied)
	for name, c := range map[string]struct {
		outcomes []payload.Outcome
		later    int
	}{
		"all denied":           {[]payload.Outcome{denied, readFailed(fault.Timeout)}, 2},
		"beside unsent rows":   {[]payload.Outcome{denied, outcome(payload.OutOfScope, payload.Inconclusive), outcome(payload.LegacyToken, payload.Inconclusive)}, 1},
		"one blob got through": {[]payload.Outcome{denied, outcome(payload.Deleted, payload.Answered)}, 0},
		"one read got through": {[]payload.Outcome{denied, outcome(payload.Absent, payload.Answered)}, 0},
		"only reads allowed":   {[]payload.Outcome{deleteFailed(fault.Denied), outcome(payload.Absent, payload.Answered), outcome(payload.Unmarked, payload.Answered)}, 1},
		"the rows' own faults": {[]payload.Outcome{outcome(payload.Leased, payload.Answered), outcome(payload.OutOfScope, payload.Inconclusive)}, 0},
	} {
		now, later := giving(c.outcomes...).Delete(t.Context(), quiet, ByFetcher, tombstones(len(c.outcomes))).Results()
		assert.Len(t, later, c.later, name)
		assert.Len(t, now, len(c.outcomes)-c.later, name)
	}
}

func TestHungOrPanickingBlobCostsOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		batch := hubOf(nil, defaults, func(ctx context.Context, n int) payload.Outcome {
			switch n {
			case 0:
				<-ctx.Done()
				return readFailed(fault.Timeout)
			case 1:
				panic("a defect")
			case 2:
				return payload.Outcome{}
			}
			return outcome(payload.Deleted, payload.Answered)
		}, allDeleted).Delete(t.Context(), quiet, ByFetcher, tombstones(4))
		now, _ := batch.Results()
		assert.Equal(t, []scheduler.Disposition{scheduler.Retry, scheduler.Retry, scheduler.Retry, scheduler.Deleted}, dispositionsOf(now))
		assert.Equal(t, 8*time.Second, time.Since(started))
	})
}

func TestLeftoversAreRetriedUnlessRecorded(t *testing.T) {
	h := giving(outcome(payload.Unmarked, payload.Answered), outcome(payload.LegacyToken, payload.Inconclusive), outcome(payload.Deleted, payload.Answered))
	for recordErr, want := range map[error][]scheduler.Disposition{nil: {scheduler.Deleted, scheduler.Quarantined, scheduler.Deleted}, failure(fault.Denied): {scheduler.Retry, scheduler.Retry, scheduler.Deleted}} {
		var writes [][]leftovers.Leftover
		h.leftovers = fakeJournal(func(staying []leftovers.Leftover) error {
			writes = append(writes, staying)
			return recordErr
		})
		now, _ := h.Delete(t.Context(), quiet, ByFetcher, tombstones(3)).Results()
		assert.Equal(t, want, dispositionsOf(now))
		assert.Equal(t, [][]leftovers.Leftover{{{Token: "0", Cause: payload.Unmarked}, {Token: "1", Cause: payload.LegacyToken}}}, writes)
	}
}

func TestRowsThatStayAreLoggedButAnOutageIsBounded(t *testing.T) {
	var logs bytes.Buffer
	giving(outcome(payload.Leased, payload.Answered), outcome(payload.Deleted, payload.Answered), readFailed(fault.Denied), outcome(payload.Unmarked, payload.Answered)).
		Delete(t.Context(), slog.New(slog.NewTextHandler(&logs, nil)), ByFetcher, tombstones(200))
	assert.Equal(t, 50, strings.Count(logs.String(), "cause=leased"))
	assert.Equal(t, 50, strings.Count(logs.String(), "cause=unmarked"))
	assert.Equal(t, 103, strings.Count(logs.String(), "\n"))
	assert.Contains(t, logs.String(), "payload_id=4 item="+fault.Hash("4")+" disposition=retry cause=leased")
}

func TestBrokenRecordIsAnOutageForABatchOfLeftovers(t *testing.T) {
	h := giving(outcome(payload.Unmarked, payload.Answered))
	h.leftovers = fakeJournal(func([]leftovers.Leftover) error { return failure(fault.Network) })
	_, later := h.Delete(t.Context(), quiet, ByFetcher, tombstones(2)).Results()
	assert.Equal(t, []scheduler.Disposition{scheduler.Retry, scheduler.Retry}, dispositionsOf(later))
}
