package purgetest

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/rig"
)

// lasting returns a function that is true for that long after its first call.
func lasting(outage time.Duration) func() bool {
	began := sync.OnceValue(time.Now)
	return func() bool { return time.Since(began()) < outage }
}

func TestDrainWaitsOutBusyHostStorage(t *testing.T) {
	for cause, kind := range map[string]rig.Kind{"deleted": rig.Owned, "unmarked": rig.Unmarked} {
		t.Run(cause, func(t *testing.T) {
			b := startRecording(t, blobserver.Options{})
			b.Seed(rig.Mix{kind: 50})
			busy, down := blobserver.Refusing(http.StatusServiceUnavailable, "ServerBusy"), lasting(4*time.Second)
			b.State.SetHook(onlyFor(func(*http.Request) bool { return down() }, busy))
			assert.Equal(t, map[string]int{cause: 50}, b.drain(0).Causes)
			require.NoError(t, b.Verify(b.Ctx))
		})
	}
}

func TestASchedulerThatIsDownIsNotHammered(t *testing.T) {
	b := start(t, rig.Options{})
	b.Seed(rig.Mix{rig.Owned: 200})
	var calls, refused atomic.Int32
	down := lasting(4 * time.Second)
	b.Ledger.SetHook(func(string, string) error {
		if calls.Add(1) == 1 || !down() {
			return nil
		}
		refused.Add(1)
		return status.Error(codes.Internal, "down")
	})
	assert.Equal(t, map[string]int{"deleted": 200}, b.drain(0).Causes)
	assert.Positive(t, refused.Load())
	assert.Less(t, refused.Load(), int32(25), "a fetch a second, and reports that back off")
	assert.Zero(t, b.Ledger.Stats().Pending)
}
