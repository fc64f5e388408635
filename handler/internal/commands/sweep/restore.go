package sweepcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"sexton/handler/internal/cli"
	"sexton/shared/core/config"
	"sexton/shared/core/progress"
	"sexton/shared/core/result"
	"sexton/shared/jobs/sweep"
	"sexton/shared/jobs/sweep/setup"
)

const restoreHelp = `Put the rows of an archive back into their table.

Each row gets the values and types that it had, and a new Timestamp. A row
whose keys are taken is left as it is, so the command is safe to interrupt and
to run again. A table that was dropped is made again.

First correct the rule that deleted the rows, or its next pass can delete them
again. The command exits with 3 if a row failed, a blob was unreadable, no row
was found, or the archive holds a table that the rule no longer names.`

const restoreExamples = `  sexton sweep restore --rule logs --dry-run
  sexton sweep restore --rule logs --since 2026-01-31
  sexton sweep restore --table Logs --archive swept --into LogsRestored`

// restoreCommand is `sexton sweep restore` with its flags.
type restoreCommand struct {
	*cli.App
	fields      sweep.Fields
	dryRun, yes bool
}

func newRestoreCommand(a *cli.App) *cobra.Command {
	c := &restoreCommand{App: a, fields: sweep.Fields{}}
	cmd := &cobra.Command{
		Use:     "restore ((--table NAME | --tables PATTERN) --archive CONTAINER | --rule NAME)",
		Short:   "Put archived rows back",
		Long:    restoreHelp,
		Example: restoreExamples,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	add := func(field sweep.Field, usage string) { flags.Var(fieldFlag{c.fields, field}, field.Flag(), usage) }
	add(ruleFlag, "take the tables and the archive from the rule of this `NAME` in sexton.yaml")
	locates := func(field sweep.Field, usage string) {
		add(field, usage)
		cmd.MarkFlagsMutuallyExclusive(ruleFlag.Flag(), field.Flag())
	}
	locates(sweep.FieldTable, "the `NAME` of the table that was swept")
	locates(sweep.FieldTables, "every archived table that matches this `PATTERN`")
	locates(sweep.FieldAccount, accountUsage)
	locates(sweep.FieldArchive, "the archive's `CONTAINER` in BLOB_STORAGE_*")
	locates(sweep.FieldArchiveAccount, archiveAccountUsage)
	add(sweep.FieldSince, "only rows archived from this `DATE` (00:00 UTC) or RFC 3339 time on, by storage's clock")
	add(sweep.FieldUntil, "only rows archived up to this `DATE` or time")
	add(sweep.FieldPrefix, "only partitions whose key starts with this `TEXT`")
	add(sweep.FieldInto, "put the rows into the table of this `NAME`")
	add(sweep.FieldFrom, "take the rows of another table account, from this `FOLDER` of the archive")
	add(sweep.FieldMaxRate, fmt.Sprintf("insert at most `N` rows a second; 0 for no limit (default %d, or the rule's)", sweep.DefaultMaxRate))
	flags.BoolVar(&c.dryRun, "dry-run", false, "read and check the archive, and write nothing")
	flags.BoolVarP(&c.yes, "yes", "y", false, "restore without asking")
	cmd.MarkFlagsOneRequired(sweep.FieldTable.Flag(), sweep.FieldTables.Flag(), ruleFlag.Flag())
	cmd.MarkFlagsMutuallyExclusive(sweep.FieldTable.Flag(), sweep.FieldTables.Flag())
	return cmd
}

func (c *restoreCommand) run(ctx context.Context) error {
	session := open(c.Settings)
	defer session.Close()
	request, err := c.readRequest(session)
	if err != nil {
		return err
	}
	stop := progress.Show(c.Stderr, func(time.Duration) string { return "listing the archive" })
	restore, err := sweep.PlanRestore(ctx, request, session.Clients())
	stop()
	if nothing, is := errors.AsType[sweep.NothingToRestore](err); is {
		return cli.Refuse(nothing.Error())
	}
	if err != nil {
		return cli.Fail(explain(request.Rule, err))
	}
	report := restoreReport{Tables: restore.Tables(), LeftOut: restore.LeftOut, DryRun: c.dryRun}
	c.Say(fmt.Sprintf("Archive:  %s\nAccount:  %s\nTables:   %s\nRestores: %s", restore.Archive, restore.Endpoint, strings.Join(report.Tables, ", "), request.Describe()))
	if len(report.LeftOut) > 0 {
		report.leftOutText = restore.DescribeLeftOut()
		c.Say("Left out: " + strings.Join(report.LeftOut, ", "))
	}
	if !c.dryRun && !c.yes && !c.Confirm(ctx, "Put them back?") {
		return cli.Refuse("not confirmed; nothing was restored")
	}
	started := result.Start(setup.Name, request.Rule.Table)
	stop = progress.Show(c.Stderr, func(time.Duration) string {
		counts := restore.Counts()
		return fmt.Sprintf("read %s  restored %s  failed %s", humanize.Comma(counts.Rows), humanize.Comma(counts.Restored), humanize.Comma(counts.Failed))
	})
	err = restore.Do(ctx)
	stop()
	report.RestoreCounts = restore.Counts()
	report.Run = started.End(ctx, err, len(report.left()) > 0)
	if err := c.Print(report); err != nil {
		return err
	}
	return report.err(request.Rule)
}

func (c *restoreCommand) readRequest(session session) (sweep.RestoreRequest, error) {
	r := c.Settings.Reader()
	var rule sweep.Rule
	if name, given := c.fields[ruleFlag]; given {
		delete(c.fields, ruleFlag)
		rule = sweep.FindRule(r, name)
	}
	request := sweep.ReadRestore(r, rule, c.fields)
	request.DryRun, request.Rules = c.dryRun, session.config.Rules.Value
	if err := config.Join(r.Err(), session.Clients().CheckSettings(request.Rule)); err != nil {
		return request, err
	}
	if !c.dryRun && !c.yes && !c.CanAsk() {
		return request, cli.Refuse("there is no terminal to ask; add --yes to restore, or --dry-run to see what the archive holds")
	}
	return request, nil
}

// restoreReport is what `sexton sweep restore` prints.
type restoreReport struct {
	Tables []string `json:"tables"`
	// LeftOut is [sweep.Restore.LeftOut].
	LeftOut []string `json:"left_out,omitempty"`
	DryRun  bool     `json:"dry_run"`
	sweep.RestoreCounts
	Run result.Run `json:"run"`

	leftOutText string
}

func (r restoreReport) WriteText(w io.Writer) {
	fmt.Fprintf(w, "Blobs\t%s\n", humanize.Comma(r.Blobs))
	if r.UnreadableBlobs > 0 {
		fmt.Fprintf(w, "Unreadable\t%s more\n", humanize.Comma(r.UnreadableBlobs))
	}
	fmt.Fprintf(w, "Rows\t%s\n", humanize.Comma(r.Rows))
	ending := string(r.Run.Ending) + " (dry run)"
	if !r.DryRun {
		ending = string(r.Run.Ending)
		fmt.Fprintf(w, "Restored\t%s\nPresent\t%s (the table has a row with these keys, which was left)\nFailed\t%s\n",
			humanize.Comma(r.Restored), humanize.Comma(r.Present), humanize.Comma(r.Failed))
	}
	fmt.Fprintf(w, "Ended\t%s, after %s\n", ending, r.Run.EndedAt.Sub(r.Run.StartedAt))
}

// err gives the command its exit code.
func (r restoreReport) err(rule sweep.Rule) error {
	if r.Run.Error != nil {
		return cli.Fail(explain(rule, r.Run.Error))
	}
	if left := r.left(); len(left) > 0 {
		return cli.Incomplete(strings.Join(left, "\n"))
	}
	return nil
}

// left returns a line for each reason why rows that were wanted may still be gone.
func (r restoreReport) left() (lines []string) {
	if r.FirstFailure != nil {
		lines = append(lines, fmt.Sprintf("not every row is back: rows refused %s, blobs unreadable %s; the first cause: %v",
			humanize.Comma(r.Failed), humanize.Comma(r.UnreadableBlobs), r.FirstFailure))
	} else if r.Rows == 0 {
		lines = append(lines, "no archived row was found; check --partition-prefix, whose case counts")
	}
	if r.StoppedTables > 0 {
		lines = append(lines, fmt.Sprintf("tables stopped at a blob in the offline tier or of a later release: %s; their older blobs were not read. "+
			"Move the blobs to an online tier, or use that release, and restore again", humanize.Comma(r.StoppedTables)))
	}
	if r.UnreadableBlobs > r.StoppedTables && r.DryRun {
		lines = append(lines, "for the rows of a damaged blob, older copies may be restored")
	} else if r.UnreadableBlobs > r.StoppedTables {
		lines = append(lines, "for the rows of a damaged blob, older copies may have been restored")
	}
	if len(r.LeftOut) > 0 {
		lines = append(lines, r.leftOutText)
	}
	return lines
}
