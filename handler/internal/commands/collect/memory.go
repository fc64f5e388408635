package collectcmd

import (
	"context"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// followHeap keeps the process's soft memory limit above the live heap until ctx
// ends. The limit suits jobs that hold little. A pass holds every name, and past
// the limit the garbage collector would run without a pause.
func followHeap(ctx context.Context) {
	headroom := debug.SetMemoryLimit(-1)
	if headroom == math.MaxInt64 || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			metrics.Read(live)
			debug.SetMemoryLimit(headroom + int64(live[0].Value.Uint64()))
		}
	}
}
