package purgecmd

import (
	"strings"

	"github.com/spf13/cobra"

	"sexton/handler/internal/cli"
	"sexton/shared/core/config"
	"sexton/shared/durable/deletes"
	"sexton/shared/jobs/purge/documents"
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

// check refuses a name that would select nothing by mistake.
func (f *recordFlags) check() error {
	if f.name = strings.TrimSpace(f.name); strings.Contains(f.name, "://") || strings.HasPrefix(f.name, "blob:v") {
		return cli.Refuse("--name takes a blob's name or a part of it, not an address or token; give what follows the container")
	}
	return nil
}

func (f *recordFlags) filter(record *documents.Records) (deletes.Filter, error) {
	since, until, err := f.times.Resolve(record.Now)
	if err != nil {
		return deletes.Filter{}, cli.Refuse(err.Error())
	}
	return deletes.Filter{Since: since, Until: until, Name: f.name, By: strings.TrimSpace(f.by)}, nil
}
