package fault

import (
	"fmt"
	"path"
	"runtime"
	"strconv"
	"strings"
)

// Guard runs work and turns a panic into an Error. Every goroutine starts in
// it, because the third crash of the handler stops the Functions host.
func Guard(work func() error) (err error) {
	defer func() {
		// The panic's value may hold an item's name, so only its place is kept.
		if value := recover(); value != nil {
			err = Wrap(fmt.Errorf("panic: %v", value), &Error{Cause: Internal, Code: "panic:" + panicSite()})
		}
	}()
	return work()
}

func panicSite() string {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for {
		frame, more := frames.Next()
		if !strings.Contains(frame.Function, "runtime") || !more {
			return path.Base(frame.File) + ":" + strconv.Itoa(frame.Line)
		}
	}
}
