package fault

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
)

// origin is the error that a fault stands for. It can hold names, URLs and secrets, so
// it is no part of the fault's text, JSON or chain of errors.
type origin struct {
	err     error
	callers []uintptr
}

// Wrap returns failure, which keeps err as its private cause. An adapter calls it where it translates an error.
func Wrap(err error, failure *Error) *Error {
	if err != nil {
		callers := make([]uintptr, 32)
		failure.origin = &origin{err: err, callers: callers[:runtime.Callers(2, callers)]}
	}
	return failure
}

// Reveal returns the deepest private cause of the fault within err, or nil, and the stack
// where it was met. It is for --debug alone.
func Reveal(err error) (cause error, stack string) { //nolint:revive,staticcheck // the error is a result, not a failure
	failure, isFault := errors.AsType[*Error](err)
	if !isFault || failure.origin == nil {
		return nil, ""
	}
	if cause, stack := Reveal(failure.origin.err); cause != nil {
		return cause, stack
	}
	var text strings.Builder
	for frames, more := runtime.CallersFrames(failure.origin.callers), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		fmt.Fprintf(&text, "%s\n\t%s:%d\n", frame.Function, frame.File, frame.Line)
	}
	return failure.origin.err, text.String()
}

// Logged is the value of a log line's field "cause". It prints as the cause, and lets --debug reach the fault.
type Logged struct{ Fault *Error }

// MarshalText implements [encoding.TextMarshaler].
func (l Logged) MarshalText() ([]byte, error) { return []byte(l.Fault.Cause), nil }
