package purge

import (
	"math"
	"time"
)

const (
	// readsOfARow is how many fetches may return a tombstone, on average.
	readsOfARow = 5
	// paceGain is how strongly one fetch changes the interval.
	paceGain = 0.15

	shortestInterval = 2 * time.Millisecond
	longestInterval  = 2 * time.Second
	// resumeInterval is the longest interval after a whole window has moved on.
	resumeInterval = 250 * time.Millisecond
)

// firstInterval is where a run's pace starts. Hubs share the deleters, so the
// more there are, the longer each one's window takes.
func firstInterval(hubs int) time.Duration {
	return time.Duration(min(hubs, 10)) * 50 * time.Millisecond
}

// nextInterval returns the time from the start of one fetch to the next. A fetch
// repeats every unreported tombstone, so it pays only once a fifth of them has
// gone. Turnover is the share that did since the last fetch. The corrections
// cancel out only when that averages a fifth, however bursty the reports are.
func nextInterval(last time.Duration, turnover float64) time.Duration {
	longest := longestInterval
	if turnover == 1 {
		longest = resumeInterval
	}
	next := time.Duration(float64(last) * math.Exp(paceGain*(1-readsOfARow*turnover)))
	return min(max(next, shortestInterval), longest)
}
