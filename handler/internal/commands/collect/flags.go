package collectcmd

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sexton/handler/internal/cli"
	"sexton/shared/core/config"
	"sexton/shared/jobs/collect"
	"sexton/shared/jobs/collect/setup"
)

// span is a flag for a fixed length of time, which may be zero.
type span struct {
	time.Duration
	typed string
}

var zero = regexp.MustCompile(`(?i)^0+ ?(s|min|h|d|seconds?|minutes?|hours?|days?)?$`)

func (s *span) Set(text string) (err error) {
	s.typed, s.Duration = strings.TrimSpace(text), 0
	if zero.MatchString(s.typed) {
		return nil
	}
	// Minutes where months were meant would make live blobs look like orphans.
	if period, err := config.ParsePeriod(s.typed); err == nil && period.Warning() != "" {
		return errors.New("has the unit m, which could mean months or minutes; write min for minutes, or days for months, such as 180d")
	}
	s.Duration, err = config.ParseDuration(s.typed)
	return err
}

func (s *span) String() string { return s.typed }
func (*span) Type() string     { return "duration" }

func schedulerRateFlag(cmd *cobra.Command, rate *int) {
	cmd.Flags().IntVar(rate, "scheduler-rate", setup.DefaultSchedulerRate, "make at most `N` scheduler calls a second, all hubs together; 0 is no limit")
}

// statementFlags state the facts that explain a sign of another hub.
type statementFlags struct {
	retention span
	retired   []string
}

func (f *statementFlags) add(cmd *cobra.Command) {
	cmd.Flags().Var(&f.retention, "shortest-retention", "state that the hubs let go of payloads after as little as this `DURATION`, not 7 days or more; 0 is at once")
	cmd.Flags().StringArrayVar(&f.retired, "retired-hub", nil, "state that the hub with this `ID` in the record of deletes is gone, or has failed over to a configured one")
}

// over adds the flags to what has been stated before.
func (f *statementFlags) over(stated collect.Statement) collect.Statement {
	if f.retention.typed != "" {
		stated.Retention = f.retention.Duration
	}
	stated.RetiredHubs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(stated.RetiredHubs, f.retired))))
	return stated
}

// sameSettings makes a printed command read the file that this one was given.
func sameSettings(cmd *cobra.Command) string {
	if file := cmd.Flag("settings"); file.Changed {
		return " --settings " + forShell(file.Value.String())
	}
	return ""
}

func readConfig(a *cli.App, schedulerRate int) (*setup.Config, error) {
	if schedulerRate < 0 {
		return nil, cli.Refuse("--scheduler-rate must be a number of calls a second, or 0 for no limit")
	}
	settings, err := setup.Read(a.Settings)
	if err != nil {
		return nil, err
	}
	settings.SchedulerRate, settings.Notify = schedulerRate, a.Say
	return settings, nil
}
