package fault

import (
	"runtime/debug"
	"sync/atomic"
)

// Trace is what a fault leaves out. It can hold names, URLs and secrets.
type Trace struct {
	Fault      Error
	Underlying error
	// Stack gives the stack of the goroutine that met the error. It may be
	// called only until the observer returns.
	Stack func() []byte
}

var observer atomic.Pointer[func(Trace)]

// Observe shows observe every error that this process replaces by a fault,
// until stop is called. It is for --debug alone, and is called on any goroutine.
func Observe(observe func(Trace)) (stop func()) {
	observer.Store(&observe)
	return func() { observer.Store(nil) }
}

// Replace returns failure, which stands for err from here on. An adapter calls
// it where it drops an error's text, so that [Observe] can still show that.
func Replace(err error, failure *Error) *Error {
	if observe := observer.Load(); observe != nil && err != nil {
		(*observe)(Trace{Fault: *failure, Underlying: err, Stack: debug.Stack})
	}
	return failure
}
