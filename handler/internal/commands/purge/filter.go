package purgecmd

import (
	"strings"

	"github.com/spf13/cobra"

	"sexton/handler/internal/cli"
	"sexton/shared/core/config"
	"sexton/shared/durable/deletions"
	"sexton/shared/jobs/purge/setup"
)

// recordFlags pick lines of a record by hub, time and name.
type recordFlags struct {
	hub      *string
	times    config.TimeRange
	name, by string
}

func (f *recordFlags) add(a *cli.App, cmd *cobra.Command) {
	f.hub = hubFlag(cmd.Flags())
	a.TimeFlags(cmd, &f.times)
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
	case strings.Contains(f.name, "://"), strings.HasPrefix(f.name, "blob:v"):
		return nil, cli.Refuse("--name takes a blob's name or a part of it, not an address or token; give what follows the container")
	}
	settings := read(a.Settings)
	settings.Only, settings.Notify = *f.hub, a.Say
	return settings.Open(a.Log()), nil
}

func (f *recordFlags) filter(record *setup.Records) (deletions.Filter, error) {
	since, until, err := f.times.Resolve(record.Now)
	if err != nil {
		return deletions.Filter{}, cli.Refuse(err.Error())
	}
	return deletions.Filter{Since: since, Until: until, Name: f.name, By: strings.TrimSpace(f.by)}, nil
}
