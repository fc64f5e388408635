package purgecmd

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/dustin/go-humanize"

	"sexton/handler/internal/cli"
	"sexton/shared/azure/host"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/setup"
)

// writeTally writes a row for each cause, the most frequent first.
func writeTally(w io.Writer, tally purge.Tally) {
	if len(tally.Causes) == 0 {
		return
	}
	fmt.Fprintln(w, "CAUSE\tCOUNT\tBLOB\tTOMBSTONE")
	for _, cause := range slices.SortedFunc(maps.Keys(tally.Causes), func(a, b fault.Cause) int {
		return cmp.Or(cmp.Compare(tally.Causes[b], tally.Causes[a]), cmp.Compare(a, b))
	}) {
		blob := cmp.Or(map[fault.Cause]string{purge.BlobDeleted: "deleted", purge.BlobAbsent: "already gone"}[cause], "left")
		tombstone := map[purge.Disposition]string{purge.Deleted: "resolved", purge.Retry: "retried later", purge.Quarantined: "quarantined"}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", cause, humanize.Comma(tally.Causes[cause]), blob, tombstone[purge.DispositionOf(cause)])
	}
}

// advice says what to do about blobs that stay for a cause.
var advice = map[fault.Cause]string{
	purge.Unmarked:         "`sexton doctor` names the setting for their SDK; then run `sexton leftovers purge`",
	purge.UnmarkedKept:     "`sexton doctor` names the setting for their SDK; their tombstones come again",
	purge.ContainerMissing: "their container does not exist; if it is restored, run `sexton leftovers purge`",
	purge.OtherOwner:       "they have another owner's marker, and are never deleted; `sexton leftovers dismiss` takes them off the list",
	purge.OutOfScope:       "their tokens name another account or container; check the PAYLOAD_ settings with `sexton doctor`",
	purge.Leased:           "they go once their leases end",
	purge.Immutable:        "they go once their holds or retention end",
	purge.Unrecorded:       "Sexton's documents could not be written; `sexton doctor` says where they go",
	fault.Denied:           "storage refused; `sexton doctor` looks at the role and the firewall",
	purge.LegacyToken:      "a v1 token names no account; `sexton collect` can find such blobs",
	setup.Shortened:        "a shortened token may name another blob, so check these by hand",
	setup.WrittenLater:     "they were written after their record, so they may be in use",
}

// writeAdvice says what to do about the blobs that stay.
func writeAdvice(w io.Writer, tally purge.Tally) {
	counts := maps.Clone(tally.Causes)
	if counts == nil {
		return
	}
	counts[purge.ContainerMissing] = tally.ContainerMissing
	for _, cause := range slices.Sorted(maps.Keys(counts)) {
		if counts[cause] > 0 && advice[cause] != "" {
			fmt.Fprintf(w, "%s %s: %s.\n", humanize.Comma(counts[cause]), cause, advice[cause])
		}
	}
}

// announce says what a command is about to work on.
func announce(a *cli.App, doing string, dryRun bool, hubs []*setup.Hub) {
	if dryRun {
		doing = "Dry run for"
	}
	for _, hub := range hubs {
		if hub.Config.Err() != nil {
			continue
		}
		line := doing + " " + hub.Target() + " at " + hub.Config.Payloads.Value.Accounts[0].Endpoint.Host
		if hub.Name() != hub.Config.Scheduler.Value.TaskHub {
			line += " (hub " + hub.Name() + ")"
		}
		a.Say(line + ".")
	}
}

// undoOf returns the line with the command that restores what a run has recorded, or "".
func undoOf(a *cli.App, recorded setup.Recorded, by, hub string) string {
	if recorded.Since.IsZero() {
		return ""
	}
	command := fmt.Sprintf("sexton restore --by %s --since %s --until %s", shellescape.Quote(by), recorded.Since.Format(time.RFC3339), recorded.Until.Format(time.RFC3339))
	if hub != "" {
		command += " --hub " + shellescape.Quote(hub)
	}
	return "To undo, while soft delete or versioning keeps the blobs:\n  " + command + a.SettingsFlag() + "\n"
}

// writeSentBack says what the scheduler's backoff hides.
func writeSentBack(w io.Writer, hubs []setup.HubResult) {
	for _, hub := range hubs {
		if hub.SentBack != nil {
			fmt.Fprintf(w, "Pending in %s: %s.\n", cli.Item(hub.Hub), cli.Item(setup.DescribeSentBack(*hub.SentBack)))
		}
	}
}

func warnOfUnconfirmed(a *cli.App, recorded setup.Recorded) {
	if recorded.Unconfirmed {
		a.Warn("the record of deletes names every blob, but lacks the outcome of some. `sexton restore` covers those too.")
	}
}

func warnOfSettings(a *cli.App, session *setup.Session) {
	for _, warning := range session.Warnings() {
		a.Warn(warning.Detail + "; " + warning.Mend + ".")
	}
}

// writeHubs writes a row for each of several hubs.
func writeHubs(w io.Writer, hubs []setup.HubResult) {
	if len(hubs) < 2 {
		return
	}
	fmt.Fprintln(w, "HUB\tDELETED\tLEFTOVERS\tTO RETRY\tENDING")
	for _, hub := range hubs {
		ending := string(hub.Ending)
		if hub.Error != nil {
			ending = hub.Error.Error()
		}
		fmt.Fprintf(w, "%s\t%s (%s)\t%s\t%s\t%s\n", hub.Hub, humanize.Comma(hub.Causes[purge.BlobDeleted]), cli.Size(hub.BytesDeleted),
			humanize.Comma(hub.Leftovers()), humanize.Comma(hub.Rows(purge.Retry)), ending)
	}
	fmt.Fprintln(w)
}

// hubFailures fails a command in which some of several hubs failed.
func hubFailures(hubs []setup.HubResult) error {
	lines := []string{"not every hub could be worked on:"}
	for _, hub := range hubs {
		if hub.Err != nil {
			lines = append(lines, "  "+hub.Hub+": "+cmp.Or(purge.Advice(hub.Err), host.ErrorText(hub.Err)))
		}
	}
	return cli.Fail(strings.Join(lines, "\n"))
}
