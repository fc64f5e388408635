package collectcmd

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"sexton/handler/internal/cli"
	"sexton/shared/core/progress"
	"sexton/shared/jobs/collect"
	"sexton/shared/jobs/collect/setup"
)

// watch shows a session's progress until stop is called.
func watch(a *cli.App, session *setup.Session, schedulerRate int) (stop func()) {
	pace := "with no limit on scheduler calls"
	if schedulerRate > 0 {
		pace = "at no more than " + count(int64(schedulerRate), "scheduler call") + " a second"
	}
	a.Say("Listing the container, and then scanning every hub " + pace + ".")
	return progress.Show(a.Stderr, func(time.Duration) string { return describe(session.Progress.Position(), time.Now()) })
}

func describe(at collect.Position, now time.Time) string {
	done := humanize.Comma(at.Done)
	var text string
	switch at.Stage {
	case collect.Listing:
		text = done + " blobs listed"
		if at.Total > at.Done {
			text += " of about " + humanize.Comma(at.Total)
		}
	case collect.FindingInstances:
		text = fmt.Sprintf("hub %s: %s instances found", at.Hub, done)
	case collect.ReadingHistories:
		text = fmt.Sprintf("hub %s: %s of %s histories read", at.Hub, done, humanize.Comma(at.Total))
	case collect.ReadingEntities:
		text = fmt.Sprintf("hub %s: %s entities read", at.Hub, done)
	case collect.Deleting:
		text = fmt.Sprintf("deleting: %s of %s blobs done", done, humanize.Comma(at.Total))
	}
	if at.Done > 0 && at.Total > at.Done {
		left := time.Duration(float64(now.Sub(at.Since)) * float64(at.Total-at.Done) / float64(at.Done))
		text += ", about " + max(left.Round(time.Second), time.Second).String() + " left"
	}
	return text
}
