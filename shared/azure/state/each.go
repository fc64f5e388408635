package state

import (
	"iter"
	"sync"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
)

// ReadRetries is for one page of a long record, whose failure would end the listing.
var ReadRetries = retry.Policy{FirstPause: 200 * time.Millisecond, LongestPause: 2 * time.Second, MaxTries: 4}

// ReadEach reads the named documents side by side, and gives them in order, each
// with its own error. An error in place of a name comes last, and ends the listing.
func ReadEach[T any](names iter.Seq2[string, error], read func(name string) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var batch []string
		flush := func() bool {
			documents, errs := make([]T, len(batch)), make([]error, len(batch))
			var reads sync.WaitGroup
			for i, name := range batch {
				reads.Go(func() {
					errs[i] = fault.Guard(func() (err error) {
						documents[i], err = read(name)
						return err
					})
				})
			}
			reads.Wait()
			batch = batch[:0]
			for i, document := range documents {
				if !yield(document, errs[i]) {
					return false
				}
			}
			return true
		}
		for name, err := range names {
			if err != nil {
				var none T
				_ = flush() && yield(none, err)
				return
			}
			if batch = append(batch, name); len(batch) == ReadsAtOnce && !flush() {
				return
			}
		}
		flush()
	}
}
