package collectcmd

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"sexton/handler/internal/cli"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/collect"
	"sexton/shared/jobs/collect/planfile"
	"sexton/shared/jobs/collect/setup"
)

func planCommand(a *cli.App) *cobra.Command {
	var out, hub string
	var schedulerRate int
	var price cli.Price
	var delay span
	var stated statementFlags
	grace := span{collect.DefaultGrace, "7d"}
	cmd := &cobra.Command{
		Use:   "plan --out FILE --longest-signal-delay DURATION",
		Short: "Find the orphans and write them to a file; change nothing",
		Long: `Plan lists the payload container, and reads every instance, history and entity of every
configured hub. It needs only reader roles. A blob is an orphan if nothing refers to it and
it is older than the horizon: the grace and the signal delay before the oldest unfinished work.

No read shows an entity signal or a start that is scheduled for later, so you must give
--longest-signal-delay: the furthest ahead that your code schedules one, or 0 if it never does.

An earlier plan in the file is removed first. Signs of a hub that is not configured end the
command with exit code 2, and apply refuses them too.`,
		Example: `  sexton collect plan --out plan.jsonl --longest-signal-delay 0
  sexton collect plan --out plan.jsonl --longest-signal-delay 30d --price-per-gb 0.018 --hub orders`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			started := false
			defer func() {
				if !started {
					warnOfEarlierPlan(a, out)
				}
			}()
			switch {
			case out == "":
				return cli.Refuse("--out is missing; name the file for the plan, such as plan.jsonl")
			case delay.typed == "":
				return cli.Refuse("--longest-signal-delay is missing; give the furthest ahead that your code schedules an entity signal or a start, " +
					"such as 30d, or 0 if it never does. No scan can see those messages.")
			case grace.Duration == 0:
				return cli.Refuse("--grace must be at least 1s")
			case cmd.Flags().Changed("hub") && hub == "":
				return cli.Refuse("--hub is empty; name a hub or leave it out")
			}
			settings, err := readConfig(a, schedulerRate)
			if err != nil {
				return err
			}
			session, err := openHub(settings, hub)
			if err != nil {
				return err
			}
			defer session.Close()
			if err := planfile.CheckTarget(out); err != nil {
				return cli.Refuse(cli.Item(out) + " " + err.Error())
			}
			margin := collect.Margin{Grace: grace.Duration, SignalDelay: delay.Duration}
			warnOfShortGrace(a, margin)
			go followHeap(cmd.Context())
			stop := watch(a, session, schedulerRate)
			started = true
			planned, err := session.Plan(cmd.Context(), out, margin, stated.over(collect.Statement{Retention: collect.DefaultRetention}))
			stop()
			report := planReport{PlanResult: planned, margin: margin, price: price, unmarkedSetting: session.Setting(payload.UnmarkedSetting), settingsFlag: sameSettings(cmd)}
			consequence := "No plan was written."
			if planned.Findings != nil {
				report.File, report.MonthlyCost = out, price.Monthly(planned.Orphans.Bytes)
				report.UnmarkedMonthlyCost = price.Monthly(planned.Kept[collect.Unmarked].Bytes)
				consequence = "The plan was written for review, but apply refuses it for the same cause."
			}
			printErr := a.Print(report)
			return cmp.Or(explain(err, settings, out, consequence), printErr)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&out, "out", "", "write the plan to this `FILE` (required)")
	flags.Var(&delay, "longest-signal-delay", "the longest `DURATION` by which a signal or a start is scheduled ahead, or 0 (required)")
	flags.Var(&grace, "grace", "the longest `DURATION` that a message may wait in a queue")
	flags.StringVar(&hub, "hub", "", "collect the container of the hub of this `NAME`; every hub is scanned all the same")
	stated.add(cmd)
	schedulerRateFlag(cmd, &schedulerRate)
	cli.PriceFlag(cmd, &price)
	return cmd
}

func openHub(settings *setup.Config, name string) (*setup.Session, error) {
	id, found := settings.Pick(name)
	names := strings.Join(settings.HubNames(), ", ")
	switch {
	case found:
		return settings.Open(id)
	case name == "":
		return nil, cli.Refuse("the hubs differ in their PAYLOAD_ settings, so --hub must pick whose container to collect: " + names)
	default:
		return nil, cli.Refuse("--hub " + cli.Item(name) + " is not configured; the hubs are: " + names)
	}
}

func warnOfEarlierPlan(a *cli.App, path string) {
	if earlier, err := planfile.Open(path); err == nil {
		a.Warn("an earlier plan remains in " + cli.Item(path) + ", and apply would still use it. " + termsOf(earlier))
	}
}

func warnOfShortGrace(a *cli.App, margin collect.Margin) {
	if margin.Grace < collect.DefaultGrace {
		a.Warn("the grace is " + inWords(margin.Grace) + ", not 7 days. A message that waits longer than that in a queue can lose its payload.")
	}
}

type planReport struct {
	setup.PlanResult
	File                string   `json:"file,omitempty"`
	MonthlyCost         *float64 `json:"monthly_cost,omitempty"`
	UnmarkedMonthlyCost *float64 `json:"unmarked_monthly_cost,omitempty"`

	margin                        collect.Margin
	price                         cli.Price
	unmarkedSetting, settingsFlag string
}

func (r planReport) WriteText(w io.Writer) {
	if r.Findings == nil {
		return
	}
	fmt.Fprintf(w, "Container %s\n", r.Run.Target)
	writeHubs(w, r.Hubs)
	unmarked := r.Kept[collect.Unmarked]
	fmt.Fprintf(w, "\nOrphans: %s\n", blobsAndSize(payload.Sum{Blobs: r.Orphans.Blobs + unmarked.Blobs, Bytes: r.Orphans.Bytes + unmarked.Bytes}))
	if unmarked.Blobs > 0 {
		fmt.Fprintf(w, "\nWithout a marker, and so not in the plan: %s\n", blobsAndSize(unmarked))
		r.writeAges(w, r.UnmarkedByAge)
		fmt.Fprintf(w, "Most SDKs write no marker. If only task hubs write to this container, plan again with %s=delete.\n", r.unmarkedSetting)
		fmt.Fprintf(w, "\nIn the plan: %s\n", blobsAndSize(r.Orphans))
	}
	if r.Orphans.Blobs > 0 {
		r.writeAges(w, r.ByAge)
	}
	fmt.Fprintln(w)
	writeKept(w, r.Kept)
	fmt.Fprintln(w)
	writeHorizon(w, r.Scanned, r.margin)
	switch {
	case r.Recent.Few: // the refusal says what to do
	case r.Orphans.Blobs == 0:
		fmt.Fprintf(w, "\nThe plan in %s is empty.\n", cli.Item(r.File))
	default:
		fmt.Fprintf(w, "\n%s\nNothing was changed. Review the plan, and apply it from %s:\n", unseen, clock(r.Made.Add(collect.DefaultWait)))
		fmt.Fprintf(w, "  sexton collect list %[1]s\n  sexton collect apply %[1]s --no-other-hubs%s\n", forShell(r.File), r.settingsFlag)
	}
}

func (r planReport) writeAges(w io.Writer, byAge []setup.AgeBand) {
	var bands []cli.AgeBand
	for _, band := range byAge {
		bands = append(bands, cli.AgeBand{FromDays: band.FromDays, Blobs: band.Blobs, Bytes: band.Bytes})
	}
	cli.WriteAges(w, bands, r.price)
}
