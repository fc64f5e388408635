package collectcmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"sexton/handler/internal/cli"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/collect"
	"sexton/shared/jobs/collect/planfile"
	"sexton/shared/jobs/collect/scan"
)

// planRun is one run of plan.
type planRun struct {
	passCommand
	hub          string
	grace, delay durationFlag
	price        cli.Price
}

func planCommand(a *cli.App) *cobra.Command {
	run := planRun{passCommand: passCommand{App: a}, grace: durationFlag{scan.DefaultGrace, "7d"}}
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
			job, err := run.open(cmd.Flags().Changed("hub"))
			if err != nil {
				run.warnOfEarlierPlan()
				return err
			}
			defer job.Close()
			return run.run(cmd.Context(), job)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&run.path, "out", "", "write the plan to this `FILE` (required)")
	flags.Var(&run.delay, "longest-signal-delay", "the longest `DURATION` by which a signal or a start is scheduled ahead, or 0 (required)")
	flags.Var(&run.grace, "grace", "the longest `DURATION` that a message may wait in a queue")
	flags.StringVar(&run.hub, "hub", "", "collect the container of the hub of this `NAME`; every hub is scanned all the same")
	run.addFlags(cmd)
	cli.PriceFlag(cmd, &run.price)
	return cmd
}

// open makes every check that comes before the pass.
func (p *planRun) open(hubNamed bool) (*collect.Job, error) {
	switch {
	case p.path == "":
		return nil, cli.Refuse("--out is missing; name the file for the plan, such as plan.jsonl")
	case p.delay.typed == "":
		return nil, cli.Refuse("--longest-signal-delay is missing; give the furthest ahead that your code schedules an entity signal or a start, " +
			"such as 30d, or 0 if it never does. No scan can see those messages.")
	case p.grace.Duration == 0:
		return nil, cli.Refuse("--grace must be at least 1s")
	case hubNamed && p.hub == "":
		return nil, cli.Refuse("--hub is empty; name a hub or leave it out")
	}
	if err := p.readConfig(); err != nil {
		return nil, err
	}
	id, found := p.config.Pick(p.hub)
	switch names := strings.Join(p.config.HubNames(), ", "); {
	case !found && p.hub == "":
		return nil, cli.Refuse("the hubs differ in their PAYLOAD_ settings, so --hub must pick whose container to collect: " + names)
	case !found:
		return nil, cli.Refuse("--hub " + cli.Item(p.hub) + " is not configured; the hubs are: " + names)
	}
	if err := planfile.CheckTarget(p.path); err != nil {
		return nil, cli.Refuse(cli.Item(p.path) + " " + err.Error())
	}
	return p.config.Open(id, p.schedulerRate, p)
}

func (p *planRun) run(ctx context.Context, job *collect.Job) error {
	margin := scan.Margin{Grace: p.grace.Duration, SignalDelay: p.delay.Duration}
	p.warnOfShortGrace(margin)
	stop := p.watch(ctx, job)
	planned, err := job.Plan(ctx, p.path, margin, p.statement(scan.Statement{Retention: scan.DefaultRetention}))
	stop()
	report := planReport{PlanResult: planned, margin: margin, price: p.price, unmarkedSetting: job.Hub.Setting(payload.UnmarkedSetting), settingsFlag: p.SettingsFlag()}
	consequence := "No plan was written."
	if planned.Findings != nil {
		report.File, report.MonthlyCost = p.path, p.price.Monthly(planned.Orphans.Bytes)
		report.UnmarkedMonthlyCost = p.price.Monthly(planned.Kept[scan.Unmarked].Bytes)
		consequence = "The plan was written for review, but apply refuses it for the same cause."
	}
	printErr := p.Print(report)
	return cmp.Or(p.explain(err, consequence), printErr)
}

func (p *planRun) warnOfEarlierPlan() {
	if earlier, err := planfile.Open(p.path); err == nil {
		p.Warn("an earlier plan remains in " + cli.Item(p.path) + ", and apply would still use it. " + termsOf(earlier))
	}
}

type planReport struct {
	collect.PlanResult
	File                string   `json:"file,omitempty"`
	MonthlyCost         *float64 `json:"monthly_cost,omitempty"`
	UnmarkedMonthlyCost *float64 `json:"unmarked_monthly_cost,omitempty"`

	margin                        scan.Margin
	price                         cli.Price
	unmarkedSetting, settingsFlag string
}

func (r planReport) WriteText(w io.Writer) {
	if r.Findings == nil {
		return
	}
	fmt.Fprintf(w, "Container %s\n", r.Run.Target)
	writeHubs(w, r.Hubs)
	unmarked := r.Kept[scan.Unmarked]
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
		fmt.Fprintf(w, "\n%s\nNothing was changed. Review the plan, and apply it from %s:\n", scanLimits, utc(r.Made.Add(scan.DefaultWait)))
		fmt.Fprintf(w, "  sexton collect list %[1]s\n  sexton collect apply %[1]s --no-other-hubs%s\n", forShell(r.File), r.settingsFlag)
	}
}

func (r planReport) writeAges(w io.Writer, byAge []collect.AgeBand) {
	var bands []cli.AgeBand
	for _, band := range byAge {
		bands = append(bands, cli.AgeBand{FromDays: band.FromDays, Blobs: band.Blobs, Bytes: band.Bytes})
	}
	cli.WriteAges(w, bands, r.price)
}
