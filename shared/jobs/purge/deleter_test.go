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
)

func recordNowhere(context.Context, []Leftover) error { return nil }

// giving returns a Deleter whose nth row has the nth outcome.
func giving(outcomes ...Outcome) Deleter {
	return Deleter{Record: recordNowhere, Delete: func(_ context.Context, token string) Outcome {
		i, _ := strconv.Atoi(token)
		return outcomes[i%len(outcomes)]
	}}
}

func dispositions(results []Result) (all []Disposition) {
	for _, result := range results {
		all = append(all, result.Disposition)
	}
	return all
}

func TestOnlyAnOutageIsHeldBack(t *testing.T) {
	denied := outcome(fault.Denied, AccountFailed)
	for name, c := range map[string]struct {
		outcomes []Outcome
		later    int
	}{
		"all denied":           {[]Outcome{denied, outcome(fault.Timeout, AccountFailed)}, 2},
		"beside unsent rows":   {[]Outcome{denied, outcome(OutOfScope, Inconclusive), outcome(LegacyToken, Inconclusive)}, 1},
		"one blob got through": {[]Outcome{denied, outcome(BlobDeleted, Answered)}, 0},
		"one read got through": {[]Outcome{denied, outcome(BlobAbsent, Answered)}, 0},
		"only reads allowed":   {[]Outcome{deleteDenied, outcome(BlobAbsent, Answered), outcome(Unmarked, Answered)}, 1},
		"the rows' own faults": {[]Outcome{outcome(Leased, Answered), outcome(OutOfScope, Inconclusive)}, 0},
	} {
		now, later := giving(c.outcomes...).Run(t.Context(), quiet, tombstones(len(c.outcomes))).Results()
		assert.Len(t, later, c.later, name)
		assert.Len(t, now, len(c.outcomes)-c.later, name)
	}
}

func TestHungOrPanickingBlobCostsOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		batch := Deleter{Delete: func(ctx context.Context, token string) Outcome {
			switch token {
			case "0":
				<-ctx.Done()
				return outcome(fault.Timeout, AccountFailed)
			case "1":
				panic("a defect")
			case "2":
				return Outcome{}
			}
			return outcome(BlobDeleted, Answered)
		}}.Run(t.Context(), quiet, tombstones(4))
		now, _ := batch.Results()
		assert.Equal(t, []Disposition{Retry, Retry, Retry, Deleted}, dispositions(now))
		assert.Equal(t, 8*time.Second, time.Since(started))
	})
}

func TestLeftoversAreRetriedUnlessRecorded(t *testing.T) {
	deleter := giving(outcome(Unmarked, Answered), outcome(LegacyToken, Inconclusive), outcome(BlobDeleted, Answered))
	for recordErr, want := range map[error][]Disposition{nil: {Deleted, Quarantined, Deleted}, failure(fault.Denied): {Retry, Retry, Deleted}} {
		var writes [][]Leftover
		deleter.Record = func(_ context.Context, leftovers []Leftover) error {
			writes = append(writes, leftovers)
			return recordErr
		}
		now, _ := deleter.Run(t.Context(), quiet, tombstones(3)).Results()
		assert.Equal(t, want, dispositions(now))
		assert.Equal(t, [][]Leftover{{{Token: "0", Cause: Unmarked}, {Token: "1", Cause: LegacyToken}}}, writes)
	}
}

func TestRowsThatStayAreLoggedButAnOutageIsBounded(t *testing.T) {
	var logs bytes.Buffer
	giving(outcome(Leased, Answered), outcome(BlobDeleted, Answered), outcome(fault.Denied, AccountFailed), outcome(Unmarked, Answered)).
		Run(t.Context(), slog.New(slog.NewTextHandler(&logs, nil)), tombstones(200))
	assert.Equal(t, 50, strings.Count(logs.String(), "cause=leased"))
	assert.Equal(t, 50, strings.Count(logs.String(), "cause=unmarked"))
	assert.Equal(t, 103, strings.Count(logs.String(), "\n"))
	assert.Contains(t, logs.String(), "payload_id=4 item="+fault.Hash("4")+" disposition=retry cause=leased")
}

func TestBrokenRecordIsAnOutageForABatchOfLeftovers(t *testing.T) {
	deleter := giving(outcome(Unmarked, Answered))
	deleter.Record = func(context.Context, []Leftover) error { return failure(fault.Network) }
	_, later := deleter.Run(t.Context(), quiet, tombstones(2)).Results()
	assert.Equal(t, []Disposition{Retry, Retry}, dispositions(later))
}
