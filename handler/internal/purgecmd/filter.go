package purgecmd

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sexton/handler/internal/cli"
	"sexton/shared/config"
	"sexton/shared/purge/deletions"
	"sexton/shared/purge/setup"
)

// recordFlags pick lines of a record by hub, time and name.
type recordFlags struct {
	hub          *string
	since, until moment
	name, by     string
}

func (f *recordFlags) add(a *cli.App, cmd *cobra.Command) {
	f.hub, f.since.warn, f.until.warn = hubFlag(cmd.Flags()), a.Warn, func(string) {}
	cmd.Flags().Var(&f.since, "since", "only from this `TIME` on: a time ago such as 3h, a date, or 2026-01-31T12:00:00Z")
	cmd.Flags().Var(&f.until, "until", "only up to this `TIME`; a date means its start, in UTC")
	cmd.Flags().StringVar(&f.name, "name", "", "only blobs whose name holds this `TEXT`")
}

// addBy adds the flag that only the record of deletes has.
func (f *recordFlags) addBy(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.by, "by", "", "only what this `FUNCTION` or command deleted, such as deleter, drain or collect")
}

// open refuses a name that would select nothing, or everything, by mistake.
func (f *recordFlags) open(a *cli.App, cmd *cobra.Command) (*setup.Session, error) {
	switch f.name = strings.TrimSpace(f.name); {
	case cmd.Flags().Changed("name") && f.name == "":
		return nil, cli.Refuse("--name is empty")
	// Where months were meant, --until 6m would dismiss or purge nearly everything.
	case f.until.ago.Warning() != "":
		return nil, cli.Refuse("--until " + f.until.ago.Warning())
	case strings.Contains(f.name, "://"), strings.HasPrefix(f.name, "blob:v"):
		return nil, cli.Refuse("--name takes a blob's name or a part of it, not an address or token; give what follows the container")
	}
	settings := read(a.Settings)
	settings.Only, settings.Notify = *f.hub, a.Say
	return settings.Open(cli.Quiet), nil
}

// filter counts back from storage's time, as the record's times are storage's. It
// ends there too, so that a command does not follow a purge that is still writing.
func (f *recordFlags) filter(record *setup.Records) (deletions.Filter, error) {
	// Two accounts' clocks can disagree by a second or two.
	now := record.Now.Add(2 * time.Second)
	filter := deletions.Filter{Since: f.since.from(record.Now), Until: f.until.from(record.Now), Name: f.name, By: strings.TrimSpace(f.by)}
	switch {
	case filter.Since.After(now):
		return filter, cli.Refuse("--since lies in the future; check its time zone. By storage's clock it is " + record.Now.Format(time.RFC3339))
	case f.until.given && filter.Until.Before(filter.Since):
		return filter, cli.Refuse("--until is before --since")
	case !f.until.given || filter.Until.After(now):
		filter.Until = now
	}
	return filter, nil
}

// moment is a flag's time, or how long ago it was.
type moment struct {
	given bool
	at    time.Time
	ago   config.Period
	warn  func(string)
}

func (m *moment) Set(text string) (err error) {
	var isTime bool
	m.given = true
	if m.at, isTime = cli.ParseMoment(text); isTime {
		return nil
	}
	if m.ago, err = config.ParsePeriod(text); err != nil {
		return errors.New("must be a time ago such as 3h or 7d, a date such as 2026-01-31, or a time with its zone such as 2026-01-31T12:00:00Z")
	}
	if warning := m.ago.Warning(); warning != "" {
		m.warn(warning)
	}
	return nil
}

// from is zero if the flag was not given.
func (m *moment) from(now time.Time) time.Time {
	if m.ago.IsZero() {
		return m.at
	}
	return m.ago.Before(now)
}

func (m *moment) String() string {
	switch {
	case !m.given:
		return ""
	case m.ago.IsZero():
		return m.at.Format(time.RFC3339)
	default:
		return m.ago.String()
	}
}

func (*moment) Type() string { return "time" }
