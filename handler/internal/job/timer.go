package job

import (
	"context"
	"time"

	"sexton/shared/azure/host"
)

// Timer is a function with its schedule. Its runs never overlap within a
// process, but another replica may run it at the same time.
type Timer struct {
	// Function winds down when its context ends.
	Function host.Function
	// Hub is set where a job has a timer for each hub.
	Hub string
	// Next returns the schedule's first time after the given one, or zero if there is none.
	Next func(time.Time) time.Time
	// AtStart adds a run when the process starts.
	AtStart bool
	// Err names the wrong settings with which Function fails every run.
	Err error
	// Finish, if set, is called after the last run, with a context that has ended.
	Finish func(context.Context)
}

// EveryFiveMinutes returns the timer of a function that works out by itself
// what is due. The sweeper's and the eraser's function.json have this schedule.
func EveryFiveMinutes(function host.Function, settingsErr error) Timer {
	const interval = 5 * time.Minute
	if settingsErr != nil {
		function = host.Failing(function.Name, settingsErr)
	}
	return Timer{Function: function, AtStart: true, Err: settingsErr, Next: func(after time.Time) time.Time {
		return after.Truncate(interval).Add(interval)
	}}
}
