package removal

import (
	"context"
	"errors"
	"iter"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/durable/deletes"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/collect"
)

// account checks that every delete is covered by the record.
type account struct {
	t *testing.T
	// answer gives the outcome of a blob's nth delete.
	answer      func(blob, try int) payload.Outcome
	recordDelay time.Duration
	recordErr   error

	mu       sync.Mutex
	recorded map[string]time.Time
	tries    map[string]int
	fates    map[string][]deletes.Outcome
}

func outcome(cause fault.Cause, reach payload.Reach) payload.Outcome {
	return payload.Outcome{Reason: fault.Error{Cause: cause}, Reach: reach, ProvedOwned: true}
}

var deleted = outcome(payload.Deleted, payload.Answered)

func inBubble(t *testing.T, test func(*testing.T, *account, Job)) {
	synctest.Test(t, func(t *testing.T) {
		a := &account{
			t: t, answer: func(int, int) payload.Outcome { return deleted },
			recorded: map[string]time.Time{}, tries: map[string]int{}, fates: map[string][]deletes.Outcome{},
		}
		test(t, a, Job{Record: a.record, Delete: a.delete, Retries: Retries, Progress: &collect.Progress{}})
	})
}

func (a *account) record(_ context.Context, blobs []collect.Blob) (func([]deletes.Outcome), error) {
	called := time.Now()
	time.Sleep(a.recordDelay)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.recordErr != nil {
		return nil, a.recordErr
	}
	for _, blob := range blobs {
		a.recorded[blob.Name] = called
	}
	return func(fates []deletes.Outcome) {
		a.mu.Lock()
		defer a.mu.Unlock()
		for i, fate := range fates {
			a.fates[blobs[i].Name] = append(a.fates[blobs[i].Name], fate)
		}
	}, nil
}

func (a *account) delete(ctx context.Context, blob collect.Blob) payload.Outcome {
	a.mu.Lock()
	assert.LessOrEqual(a.t, time.Since(a.recorded[blob.Name]), deletes.SendWithin)
	a.tries[blob.Name]++
	try := a.tries[blob.Name]
	a.mu.Unlock()
	time.Sleep(25 * time.Millisecond)
	assert.NoError(a.t, ctx.Err(), "a delete that was sent is awaited")
	number, _ := strconv.Atoi(blob.Name)
	return a.answer(number, try)
}

func numbered(count int) iter.Seq2[collect.Blob, error] {
	return func(yield func(collect.Blob, error) bool) {
		for i := range count {
			if !yield(collect.Blob{Name: strconv.Itoa(i), Bytes: 2}, nil) {
				return
			}
		}
	}
}

func TestOneBadBlobCostsOneBlob(t *testing.T) {
	inBubble(t, func(t *testing.T, a *account, job Job) {
		a.answer = func(blob, try int) payload.Outcome {
			switch {
			case blob == 0:
				return outcome(payload.Leased, payload.Answered)
			case blob == 1, blob == 2 && try == 1:
				return outcome(fault.Timeout, payload.AccountFailed)
			case blob == 3:
				return outcome(payload.Absent, payload.Answered)
			case blob == 4:
				panic("a defect")
			}
			return deleted
		}
		got, err := job.Run(t.Context(), numbered(1200))
		require.NoError(t, err)
		assert.Equal(t, Result{Deleted: 1196, Bytes: 2392, MaybeDeleted: 1, Failed: map[fault.Cause]int64{payload.Leased: 1, fault.Timeout: 1, fault.Internal: 1}}, got)
		assert.Equal(t, []deletes.Outcome{deletes.NotDeleted}, a.fates["0"])
		assert.Equal(t, []deletes.Outcome{deletes.Unknown, deletes.Deleted}, a.fates["2"])
		assert.Equal(t, []deletes.Outcome{deletes.Unknown}, a.fates["3"])
	})
}

func TestARefusalThatDoesNotShowTheBlobLeavesItOnRecord(t *testing.T) {
	inBubble(t, func(t *testing.T, a *account, job Job) {
		causes := []fault.Cause{fault.BadRequest, fault.Denied, fault.Conflict, fault.NoToken}
		a.answer = func(blob, _ int) payload.Outcome { return outcome(causes[blob], payload.Answered) }
		_, err := job.Run(t.Context(), numbered(len(causes)))
		require.NoError(t, err)
		for blob, cause := range causes {
			assert.Equal(t, deletes.Unknown, a.fates[strconv.Itoa(blob)][0], cause)
		}
	})
}

func TestTheCapIsReachedAndNeverPassed(t *testing.T) {
	for _, limit := range []int{1, 500, 777} {
		inBubble(t, func(t *testing.T, a *account, job Job) {
			a.answer = func(blob, _ int) payload.Outcome {
				if blob%3 == 0 {
					return outcome(payload.Leased, payload.Answered)
				}
				return deleted
			}
			job.MaxDeletes = limit
			got, err := job.Run(t.Context(), numbered(2000))
			require.NoError(t, err)
			assert.EqualValues(t, limit, got.Deleted)
		})
	}
}

func TestTheRateIsKept(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *account, job Job) {
		job.Rate = 100
		started := time.Now()
		_, err := job.Run(t.Context(), numbered(1000))
		require.NoError(t, err)
		assert.InDelta(t, 10, time.Since(started).Seconds(), 0.1)
	})
}

func TestNoDeleteIsSentWithoutTheRecord(t *testing.T) {
	for _, spoil := range []func(*account){
		func(a *account) { a.recordErr = &fault.Error{Cause: fault.ServerError} },
		func(a *account) { a.recordDelay = deletes.SendWithin + time.Second },
	} {
		inBubble(t, func(t *testing.T, a *account, job Job) {
			spoil(a)
			_, err := job.Run(t.Context(), numbered(2000))
			require.Error(t, err)
			assert.Empty(t, a.tries)
		})
	}
}

func TestAnAccountThatRefusesEveryBlobEndsTheRun(t *testing.T) {
	inBubble(t, func(t *testing.T, a *account, job Job) {
		a.answer = func(int, int) payload.Outcome { return outcome(fault.Denied, payload.AccountFailed) }
		_, err := job.Run(t.Context(), numbered(100_000))
		assert.True(t, fault.Is(err, fault.Denied), err)
		assert.Less(t, len(a.tries), 10*maxBatch)
	})
}

func TestAnInterruptedRunAccountsForWhatWasSent(t *testing.T) {
	inBubble(t, func(t *testing.T, a *account, job Job) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(30*time.Millisecond, cancel)
		got, err := job.Run(ctx, numbered(100_000))
		require.ErrorIs(t, err, context.Canceled)
		assert.EqualValues(t, len(a.tries), got.Deleted)
		assert.EqualValues(t, 2*Connections, got.Deleted)
		assert.Len(t, a.fates, len(a.recorded))
	})
}

func TestAFailedReadEndsTheRun(t *testing.T) {
	inBubble(t, func(t *testing.T, a *account, job Job) {
		failure := errors.New("disk")
		_, err := job.Run(t.Context(), func(yield func(collect.Blob, error) bool) { yield(collect.Blob{}, failure) })
		assert.Equal(t, failure, err)
		assert.Empty(t, a.tries)
	})
}
