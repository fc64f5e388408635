package purgecmd

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"sexton/handler/internal/cli"
	"sexton/shared/azure/state"
	"sexton/shared/durable/deletes"
	"sexton/shared/jobs/purge/documents"
)

func deletedCommand(a *cli.App) *cobra.Command {
	var flags recordFlags
	cmd := &cobra.Command{
		Use:   "deleted",
		Short: "List the record of deleted payloads",
		Long: `Deleted lists the record of deletes, oldest first: the time, the hub, what deleted the
blob, its size and its address. It needs only AzureWebJobsStorage or, where that is not set,
the payload account. With --json it prints one object a line.

A line is unconfirmed if its batch is still running, crashed or lost an answer. That blob
may be gone or not.`,
		Example: "  sexton deleted --since 3h\n  sexton deleted --name 9f86d081\n  sexton deleted --since 2026-01-30 --until 2026-01-31 --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flags.check(); err != nil {
				return err
			}
			_, stored := openDocuments(a, *flags.hub, a.Log())
			defer stored.Close()
			record, err := stored.Deleted(cmd.Context())
			if err != nil {
				return err
			}
			filter, err := flags.filter(record.Records)
			if err != nil {
				return err
			}
			out := bufio.NewWriter(a.Stdout)
			encoder := cli.JSONLines(out)
			var listed int64
			var skipped state.Skipped
			for entry, err := range record.Entries(cmd.Context(), filter) {
				switch {
				case skipped.Skip(err):
					continue
				case err != nil:
					return cmp.Or(out.Flush(), err)
				case a.JSON:
					_ = encoder.Encode(entry) // Flush returns a failed write
				default:
					writeEntry(out, entry)
				}
				listed++
			}
			if err := out.Flush(); err != nil {
				return err
			}
			if listed == 0 {
				a.Say(capitalise(nothingOnRecord(record.Records)) + ".")
			}
			return endListing(a, record.Records, skipped)
		},
	}
	flags.add(a, cmd)
	flags.addBy(cmd)
	return cmd
}

func writeEntry(w io.Writer, entry deletes.Entry) {
	size := "unconfirmed"
	if entry.Confirmed {
		size = cli.Size(entry.Bytes)
	}
	fmt.Fprintf(w, "%s  %s  %s  %s  %s\n", entry.Time.Format(time.RFC3339), cli.Item(cmp.Or(entry.Hub.Name, "-")), cli.Item(entry.By), size, addressOf(entry))
}

func addressOf(entry deletes.Entry) string {
	return cli.Item(entry.Account + "/" + entry.Container + "/" + entry.Name)
}

func nothingOnRecord(record *documents.Records) string {
	return "no matching deletes are on record in " + strings.Join(record.Places(), " or ") +
		". Check the times, and that AzureWebJobsStorage is as it was for the deletes; with PURGE_RECORD_DELETES=false none are recorded"
}

func capitalise(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// endListing says what a listing of a record has omitted.
func endListing(a *cli.App, record *documents.Records, skipped state.Skipped) error {
	if text := otherHubs(record); text != "" {
		a.Warn(text + ".")
	}
	if text := unread(record, skipped); text != "" {
		return cli.Incomplete(text)
	}
	return nil
}

// omissions says what a command has not worked on, or "".
func omissions(record *documents.Records, skipped state.Skipped) string {
	return strings.Trim(otherHubs(record)+"\n"+unread(record, skipped), "\n")
}

// unread says which parts of a record could not be read, or "".
func unread(record *documents.Records, skipped state.Skipped) string {
	if len(record.Unread) == 0 {
		return skippedPages(skipped)
	}
	return strings.TrimSpace("a part of the record cannot be read, and may name more blobs: " + cli.Item(strings.Join(record.Unread, ", ")) + "\n" + skippedPages(skipped))
}

func otherHubs(record *documents.Records) string {
	entries, hubs := record.LeftOut()
	switch {
	case entries == 0:
		return ""
	case hubs == nil:
		return "left out " + humanize.Comma(entries) + " entries that were recorded without a hub; run this without --hub"
	default:
		return "left out " + humanize.Comma(entries) + " entries of hubs that are not in these settings: " + cli.Item(strings.Join(hubs, ", ")) +
			". A hub is known by its scheduler's endpoint and its task hub, so after a failover give the old endpoint, which is not called." +
			" If they are another app's, pick your hub with --hub"
	}
}

func skippedPages(skipped state.Skipped) string {
	if skipped.Pages == 0 {
		return ""
	}
	return "skipped " + english.Plural(int(skipped.Pages), "page", "") + " of the record, damaged or written by a later release, that may name more blobs: " +
		cli.Item(strings.Join(skipped.Names, ", ")) + " in the container " + state.Container
}
