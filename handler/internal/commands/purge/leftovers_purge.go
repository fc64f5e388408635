package purgecmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"sexton/handler/internal/cli"
	"sexton/shared/core/progress"
	"sexton/shared/core/result"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/leftovers"
	"sexton/shared/jobs/purge/setup"
)

func leftoversPurgeCommand(a *cli.App) *cobra.Command {
	var dryRun, yes bool
	var filter leftoversFilter
	cmd := &cobra.Command{
		Use:   "purge",
		Short: "Put the leftovers through the checked delete, under today's settings",
		Long: `Purge gives each recorded leftover the same checks as a tombstone, so that a wrong
setting can be put right afterwards. It skips a shortened token, and a blob that was
written after its record.

An entry leaves the list only when its blob is deleted or storage says that it does not
exist. The exit code is 3 if any entry stays, or was left out.`,
		Example: "  PAYLOAD_UNMARKED=delete sexton leftovers purge --dry-run\n  sexton leftovers purge --cause container_missing --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !dryRun && !yes && !a.CanAsk() {
				return cli.Refuse("there is no terminal to ask; add --yes to delete, or --dry-run to see what would go")
			}
			return filter.open(a, cmd, func(session *setup.Session, record setup.Leftovers, wanted func(leftovers.Entry) bool) error {
				hubs, err := session.Selected()
				if err != nil {
					return err
				}
				announce(a, "Purging the leftovers of", dryRun, hubs)
				warnOfSettings(a, session)
				options := setup.LeftoversOptions{Wanted: wanted, DryRun: dryRun || !yes}
				purged, err := purgeLeftovers(cmd.Context(), a, session, record, options)
				if err == nil && !dryRun && !yes && purged.Run.Ending != result.Interrupted {
					purged, err = askAndPurge(cmd.Context(), a, session, record, options, purged)
				}
				if err != nil {
					return err
				}
				return endLeftoversPurge(a, record, leftoversReport{purged, undoOf(a, purged.Recorded, setup.ByLeftovers, *filter.hub)})
			})
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show what would happen, and change nothing")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "delete without asking")
	filter.addFlags(a, cmd)
	return cmd
}

func endLeftoversPurge(a *cli.App, record setup.Leftovers, report leftoversReport) error {
	warnOfUnconfirmed(a, report.Recorded)
	switch err := a.Print(report); {
	case err != nil:
		return err
	case report.Run.Error != nil:
		return report.Run.Error
	case report.Run.Ending == result.Incomplete:
		return cli.Incomplete(cmp.Or(omissions(record.Records, report.Skipped),
			"some leftovers stay on the list; `sexton leftovers dismiss` takes off those that must stay"))
	default:
		return nil
	}
}

// askAndPurge follows a preview. Nothing is changed without a yes, since the
// real run can find more to delete than the preview did.
func askAndPurge(ctx context.Context, a *cli.App, session *setup.Session, record setup.Leftovers, options setup.LeftoversOptions, preview setup.LeftoversResult) (setup.LeftoversResult, error) {
	going := preview.Total() - preview.Remaining
	if going == 0 {
		// With nothing to change, the preview is the result.
		preview.DryRun = false
		if preview.Remaining > 0 && preview.Run.Ending == result.Complete {
			preview.Run.Ending = result.Incomplete
		}
		return preview, nil
	}
	if preview.Run.Error != nil {
		a.Warn("some leftovers could not be checked (" + preview.Run.Error.Error() + "). They are not counted here, but will be tried again.")
	}
	if !a.Confirm(ctx, fmt.Sprintf("Delete %s blobs (%s), and take %s entries off the list?",
		humanize.Comma(preview.Causes[purge.BlobDeleted]), cli.Size(preview.BytesDeleted), humanize.Comma(going))) {
		return setup.LeftoversResult{}, cli.Refuse("nothing was deleted")
	}
	options.DryRun = false
	return purgeLeftovers(ctx, a, session, record, options)
}

func purgeLeftovers(ctx context.Context, a *cli.App, session *setup.Session, record setup.Leftovers, options setup.LeftoversOptions) (setup.LeftoversResult, error) {
	var tried, staying atomic.Int64
	options.OnBatch = func(now setup.LeftoversResult) {
		tried.Store(now.Total())
		staying.Store(now.Remaining)
	}
	defer progress.Show(a.Stderr, func(time.Duration) string {
		return humanize.Comma(tried.Load()) + " leftovers checked, " + humanize.Comma(staying.Load()) + " stay"
	})()
	return session.PurgeLeftovers(ctx, record, options)
}

type leftoversReport struct {
	setup.LeftoversResult
	undo string
}

func (r leftoversReport) WriteText(w io.Writer) {
	if len(r.Causes) > 0 {
		fmt.Fprintln(w, "CAUSE\tCOUNT")
	}
	for _, cause := range slices.Sorted(maps.Keys(r.Causes)) {
		fmt.Fprintf(w, "%s\t%s\n", cause, humanize.Comma(r.Causes[cause]))
	}
	// There is no tombstone left to keep.
	unmarked := purge.NewTally()
	unmarked.Add(r.Tally)
	unmarked.Causes[purge.Unmarked], unmarked.Causes[purge.UnmarkedKept] = r.Causes[purge.Unmarked]+r.Causes[purge.UnmarkedKept], 0
	writeAdvice(w, unmarked)
	deleted, size, remaining := humanize.Comma(r.Causes[purge.BlobDeleted]), cli.Size(r.BytesDeleted), humanize.Comma(r.Remaining+r.OtherHubs)
	if r.DryRun {
		fmt.Fprintf(w, "Dry run: %s blobs (%s) would be deleted, and %s entries would stay on the list. Nothing was changed.\n", deleted, size, remaining)
		return
	}
	fmt.Fprintf(w, "Deleted %s blobs (%s). %s entries stay on the list.\n", deleted, size, remaining)
	fmt.Fprint(w, r.undo)
}
