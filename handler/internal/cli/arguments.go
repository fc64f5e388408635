package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sexton/shared/core/config"
)

// TimeFlags adds --since and --until, which take the same forms in every command.
func (a *App) TimeFlags(cmd *cobra.Command, times *config.TimeRange) {
	cmd.Flags().Func("since", "only from this `TIME` on: a time ago such as 3h, a date, or 2026-01-31T12:00:00Z", func(text string) (err error) {
		if times.Since, err = config.ParseMoment(text); times.Since.Warning() != "" {
			a.Warn(times.Since.Warning())
		}
		return err
	})
	// It needs no warning, since the range refuses an end that could be misread.
	cmd.Flags().Func("until", "only up to this `TIME`; a date means its start, in UTC", func(text string) (err error) {
		times.Until, err = config.ParseMoment(text)
		return err
	})
}

// checkFlags refuses the flags that the parser takes, but would drop or misread.
func checkFlags(cmd *cobra.Command, args []string) error {
	// The parser keeps only a flag's last value, so a second pass, which sets nothing, looks at each.
	flags := pflag.NewFlagSet(cmd.Name(), pflag.ContinueOnError)
	flags.AddFlagSet(cmd.Flags())
	given := map[string]string{}
	return flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		earlier, repeated := given[flag.Name]
		given[flag.Name] = value
		_, takesSeveral := flag.Value.(pflag.SliceValue)
		isFlag := strings.HasPrefix(value, "--") || len(value) == 2 && value[0] == '-' && flags.ShorthandLookup(value[1:]) != nil
		switch {
		case strings.TrimSpace(value) == "": // as in --hub "$UNSET"
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", flag.Name)
		case isFlag && slices.Contains(args, value): // as in --name $UNSET --dry-run
			return fmt.Errorf("--%s has no value, and would swallow %s", flag.Name, Item(value))
		case repeated && value != earlier && !takesSeveral:
			return fmt.Errorf("--%s is given twice, with different values; remove one", flag.Name)
		default:
			return nil
		}
	})
}

// refuseStrayWords closes the gaps in which cobra answers a mistyped command
// with the help and exit code 0, or passes over an argument.
func refuseStrayWords(cmd *cobra.Command) {
	// Until it is declared, --help would take the next word for its value.
	cmd.InitDefaultHelpFlag()
	if !cmd.Runnable() {
		cmd.RunE = showGroup
	}
	switch {
	case cmd.Name() == "help":
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			topic, rest, err := cmd.Root().Find(args)
			if err != nil {
				return err
			}
			return cobra.NoArgs(topic, rest)
		}
	case cmd.Args == nil && cmd.HasParent(): // for the root, nil makes cobra suggest a command
		cmd.Args = cobra.NoArgs
	}
	for _, child := range cmd.Commands() {
		refuseStrayWords(child)
	}
}

// execute runs the command line. With --help cobra checks no argument, so `erase rnu --help` is refused here.
func execute(ctx context.Context, root *cobra.Command) (cmd *cobra.Command, err error) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	refuseStrayWords(root)
	var unknown error
	help := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		if cmd.HasSubCommands() {
			unknown = cobra.NoArgs(cmd, cmd.Flags().Args())
		}
		if unknown == nil {
			help(cmd, args)
		}
	})
	cmd, err = root.ExecuteContextC(ctx)
	return cmd, cmp.Or(err, unknown)
}

// showGroup answers a command that only holds others.
func showGroup(cmd *cobra.Command, args []string) error {
	if err := cobra.NoArgs(cmd, args); err != nil {
		return refuseUsage(cmd, err)
	}
	return cmd.Help()
}

func refuseUsage(cmd *cobra.Command, err error) error {
	return Refuse(fmt.Sprintf("%v\nSee `%s --help`.", err, cmd.CommandPath()))
}
