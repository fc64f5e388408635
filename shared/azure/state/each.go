package state

import (
	"iter"
	"time"

	"sexton/shared/core/parallel"
	"sexton/shared/core/retry"
)

// ReadRetries is for one page of a long record, whose failure would end the listing.
var ReadRetries = retry.Policy{FirstPause: 200 * time.Millisecond, LongestPause: 2 * time.Second, MaxTries: 4}

// ReadEach reads the named documents side by side, and gives them in order, each
// with its own error. An error in place of a name comes last, and ends the listing.
func ReadEach[T any](names iter.Seq2[string, error], read func(name string) (T, error)) iter.Seq2[T, error] {
	return parallel.Stream(names, ReadsAtOnce, read)
}
