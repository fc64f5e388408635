package collectcmd

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"sexton/handler/internal/cli"
	"sexton/shared/jobs/collect/setup"
)

type statusReport struct {
	Containers []setup.Collection `json:"containers"`
}

func (r statusReport) WriteText(w io.Writer) {
	for i, last := range r.Containers {
		if i > 0 {
			fmt.Fprintln(w)
		}
		ending := string(last.Run.Ending)
		if last.Run.Error != nil {
			ending += ": " + last.Run.Error.Error()
		}
		fmt.Fprintf(w, "Container\t%s\n", cli.Item(last.Run.Target))
		fmt.Fprintf(w, "Last collection\t%s (%s), %s\n", last.Run.StartedAt.Format(time.RFC3339), humanize.Time(last.Run.StartedAt), cli.Item(ending))
		fmt.Fprintf(w, "Planned\t%s\n", blobsAndSize(last.Planned))
		if last.Run.Ending == setup.Running {
			fmt.Fprintln(w, "Deleted\tnot known until it ends; after a kill, see `sexton deleted --by collect`")
			continue
		}
		fmt.Fprintf(w, "Deleted\t%s\n", blobsAndSize(last.Deleted))
		if last.MaybeDeleted > 0 {
			fmt.Fprintf(w, "Maybe deleted\t%s\n", count(last.MaybeDeleted, "blob"))
		}
		if last.Left > 0 {
			fmt.Fprintf(w, "Left\t%s\n", count(last.Left, "blob"))
		}
		if !last.Since.IsZero() {
			fmt.Fprintf(w, "To undo it:\n  %s\n", undoCommand(last.Undo))
		}
	}
}
