package cli

import (
	"github.com/spf13/cobra"

	"sexton/shared/core/config"
)

// TimeFlags adds --since and --until, which take the same forms in every command.
func (a *App) TimeFlags(cmd *cobra.Command, times *config.TimeRange) {
	cmd.Flags().Var(&momentFlag{moment: &times.Since, warn: a.Warn}, "since", "only from this `TIME` on: a time ago such as 3h, a date, or 2026-01-31T12:00:00Z")
	cmd.Flags().Var(&momentFlag{moment: &times.Until}, "until", "only up to this `TIME`; a date means its start, in UTC")
}

type momentFlag struct {
	moment *config.Moment
	text   string
	// warn is nil where the range refuses what could be misread.
	warn func(string)
}

func (f *momentFlag) String() string { return f.text }
func (*momentFlag) Type() string     { return "time" }

func (f *momentFlag) Set(text string) (err error) {
	f.text = text
	if *f.moment, err = config.ParseMoment(text); err == nil && f.warn != nil && f.moment.Warning() != "" {
		f.warn(f.moment.Warning())
	}
	return err
}
