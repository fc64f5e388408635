package collectcmd

import (
	"bufio"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"sexton/handler/internal/cli"
	"sexton/shared/jobs/collect"
	"sexton/shared/jobs/collect/planfile"
)

func listCommand(a *cli.App) *cobra.Command {
	return &cobra.Command{
		Use:   "list FILE",
		Short: "Show the blobs of a plan",
		Long: `List prints a line for each blob of a plan, in no order: when it was written, its bytes
and its name. It reads only the file. With --json each line is an object.`,
		Example: "  sexton collect list plan.jsonl | sort | tail\n  sexton collect list plan.jsonl --json | jq -r .name",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			plan, err := openPlan(args[0])
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("settings") {
				a.Say("--settings has no effect: list reads only the plan.")
			}
			out := bufio.NewWriter(a.Stdout)
			encoder := cli.JSONLines(out)
			for entry, err := range plan.Orphans() {
				switch {
				case err != nil:
					return cli.Fail(cli.Item(args[0]) + " " + err.Error())
				case a.JSON:
					err = encoder.Encode(entry)
				default:
					_, err = fmt.Fprintf(out, "%s  %10d  %s\n", entry.Modified.UTC().Format(time.RFC3339), entry.Bytes, cli.Item(entry.Name))
				}
				if err != nil || cmd.Context().Err() != nil {
					return err
				}
			}
			if err := out.Flush(); err != nil {
				return err
			}
			a.Say(fmt.Sprintf("%s in %s, from a scan of %s.", blobsAndSize(plan.Sum), containerOf(plan), hubsOf(plan)))
			a.Say(termsOf(plan))
			if plan.Recent.Few {
				a.Say("Apply refuses this plan: " + describeFew(&collect.FewReferencedError{Sample: plan.Recent, Retention: plan.Stated.Retention}))
			}
			return nil
		},
	}
}

func openPlan(path string) (*planfile.File, error) {
	plan, err := planfile.Open(path)
	if err != nil {
		return nil, cli.Refuse(cli.Item(path) + " " + err.Error())
	}
	return plan, nil
}
