package purge

import (
	"bytes"
	"context"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"sexton/shared/core/fault"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
)

func recordNowhere(context.Context, []Leftover) error { return nil }

// giving returns a Deleter whose nth row has the nth outcome.
func giving(outcomes ...Outcome) Deleter {
	return Deleter{Record: recordNowhere, Delete: func(_ context.Context, token string) payload.Outcome {
		i, _ := strconv.Atoi(token)
		return outcomes[i%len(outcomes)]
	}}
}

func dispositions(results []scheduler.Result) (all []scheduler.Disposition) {
	for _, result := range results {
		all = append(all, result.Disposition)
	}
	return all
}

func TestOnlyAnOutageIsHeldBack(t *testing.T) {
	denied := outcome(fault.Denied, payload.AccountFailed)
	for name, c := range map[string]struct {
		outcomes []payload.Outcome
		later    int
	}{
		"all denied":           {[]payload.Outcome{denied, outcome(fault.Timeout, payload.AccountFailed)}, 2},
		"beside unsent rows":   {[]payload.Outcome{denied, outcome(payload.OutOfScope, payload.Inconclusive), outcome(payload.LegacyToken, payload.Inconclusive)}, 1},
		"one blob got through": {[]payload.Outcome{denied, outcome(payload.Deleted, payload.Answered)}, 0},
		"one read got through": {[]payload.Outcome{denied, outcome(payload.Absent, payload.Answered)}, 0},
		"only reads allowed":   {[]payload.Outcome{deleteDenied, outcome(payload.Absent, payload.Answered), outcome(payload.Unmarked, payload.Answered)}, 1},
		"the rows' own faults": {[]payload.Outcome{outcome(payload.Leased, payload.Answered), outcome(payload.OutOfScope, payload.Inconclusive)}, 0},
	} {
		now, later := giving(c.outcomes...).Run(t.Context(), quiet, tombstones(len(c.outcomes))).Results()
		assert.Len(t, later, c.later, name)
		assert.Len(t, now, len(c.outcomes)-c.later, name)
	}
}

func TestHungOrPanickingBlobCostsOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		batch := Deleter{Delete: func(ctx context.Context, token string) payload.Outcome {
			switch token {
			case "0":
				<-ctx.Done()
				return outcome(fault.Timeout, payload.AccountFailed)
			case "1":
				panic("a defect")
			case "2":
				return payload.Outcome{}
			}
			return outcome(payload.Deleted, payload.Answered)
		}}.Run(t.Context(), quiet, tombstones(4))
		now, _ := batch.Results()
		assert.Equal(t, []scheduler.Disposition{scheduler.Retry, scheduler.Retry, scheduler.Retry, scheduler.Deleted}, dispositions(now))
		assert.Equal(t, 8*time.Second, time.Since(started))
	})
}

func TestLeftoversAreRetriedUnlessRecorded(t *testing.T) {
	deleter := giving(outcome(payload.Unmarked, payload.Answered), outcome(payload.LegacyToken, payload.Inconclusive), outcome(payload.Deleted, payload.Answered))
	for recordErr, want := range map[error][]scheduler.Disposition{nil: {scheduler.Deleted, scheduler.Quarantined, scheduler.Deleted}, failure(fault.Denied): {scheduler.Retry, scheduler.Retry, scheduler.Deleted}} {
		var writes [][]Leftover
		deleter.Record = func(_ context.Context, leftovers []Leftover) error {
			writes = append(writes, leftovers)
			return recordErr
		}
		now, _ := deleter.Run(t.Context(), quiet, tombstones(3)).Results()
		assert.Equal(t, want, dispositions(now))
		assert.Equal(t, [][]Leftover{{{Token: "0", Cause: payload.Unmarked}, {Token: "1", Cause: payload.LegacyToken}}}, writes)
	}
}

func TestRowsThatStayAreLoggedButAnOutageIsBounded(t *testing.T) {
	var logs bytes.Buffer
	giving(outcome(payload.Leased, payload.Answered), outcome(payload.Deleted, payload.Answered), outcome(fault.Denied, payload.AccountFailed), outcome(payload.Unmarked, payload.Answered)).
		Run(t.Context(), slog.New(slog.NewTextHandler(&logs, nil)), tombstones(200))
	assert.Equal(t, 50, strings.Count(logs.String(), "cause=leased"))
	assert.Equal(t, 50, strings.Count(logs.String(), "cause=unmarked"))
	assert.Equal(t, 103, strings.Count(logs.String(), "\n"))
	assert.Contains(t, logs.String(), "payload_id=4 item="+fault.Hash("4")+" disposition=retry cause=leased")
}

func TestBrokenRecordIsAnOutageForABatchOfLeftovers(t *testing.T) {
	deleter := giving(outcome(payload.Unmarked, payload.Answered))
	deleter.Record = func(context.Context, []Leftover) error { return failure(fault.Network) }
	_, later := deleter.Run(t.Context(), quiet, tombstones(2)).Results()
	assert.Equal(t, []scheduler.Disposition{scheduler.Retry, scheduler.Retry}, dispositions(later))
}
