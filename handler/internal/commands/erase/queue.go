package erasecmd

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sexton/handler/internal/cli"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/setup"
	"sexton/shared/jobs/erase/sqldb"
)

const (
	maxListedTasks = 100_000
	maxGraceYears  = 10
)

func initCommand(a *cli.App) *cobra.Command {
	var printOnly bool
	var engineName string
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Create or upgrade the task table",
		Long: `Create sexton_erasure_task, or bring it to this release's format. It is safe to repeat.
With --print it connects to nothing and shows the SQL, for your own migration tool.`,
		Example: "  sexton erase init\n  sexton erase init --print --engine postgres",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("engine") {
				engine, known := sqldb.ParseEngine(engineName)
				if !known || !printOnly {
					return cli.Refuse("--engine goes with --print, and is postgres, mysql, sqlite or sqlserver")
				}
				return printSchema(a, engine)
			}
			if printOnly && !setup.Configured(a.Settings) {
				return cli.Refuse("--print needs " + setup.DatabaseSetting + ", or --engine postgres, mysql, sqlite or sqlserver")
			}
			source, err := setup.ReadDatabase(a.Settings)
			if err != nil {
				return err
			}
			if printOnly {
				return printSchema(a, source.Engine())
			}
			applied, err := source.Migrate(cmd.Context())
			if err != nil {
				return withDatabaseFix(err)
			}
			return a.Print(migrationReport{FormatVersion: sqldb.FormatVersion, TableFormat: sqldb.TableFormat, Applied: min(applied, 1)})
		},
	}
	cmd.Flags().BoolVar(&printOnly, "print", false, "show the SQL and change nothing")
	cmd.Flags().StringVar(&engineName, "engine", "", "print for postgres, mysql, sqlite or sqlserver (default: that of "+setup.DatabaseSetting+")")
	return cmd
}

func printSchema(a *cli.App, engine sqldb.Engine) error {
	schema, err := engine.Schema()
	if err != nil {
		return err
	}
	return a.Print(schemaReport{Engine: engine, FormatVersion: sqldb.FormatVersion, TableFormat: sqldb.TableFormat, SQL: schema})
}

func addCommand(a *cli.App) *cobra.Command {
	var notBefore string
	cmd := &cobra.Command{
		Use:   "add TYPE TENANT",
		Short: "Enqueue a task by hand",
		Long: `Enqueue a task. The next run erases the tenant's data, which cannot be undone.
An application does better to INSERT the row in the transaction that deletes the tenant.`,
		Example: "  sexton erase add events t1\n  sexton erase add events t1 --not-before 7d\n  sexton erase add events t1 --not-before 2031-01-31",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			taskType, tenant := erase.TypeName(args[0]), args[1]
			if !erase.ValidTypeName(taskType) {
				return cli.Refuse("TYPE " + erase.TypeNameRule)
			}
			var delay time.Duration
			if cmd.Flags().Changed("not-before") {
				var err error
				if delay, err = parseNotBefore(notBefore); err != nil {
					return err
				}
			}
			return withDesk(a, func(desk *setup.Desk) error {
				task, err := desk.Enqueue(cmd.Context(), taskType, tenant, delay)
				if fault.Is(err, erase.BadTenant) {
					return cli.Refuse(erase.ExplainRefusal(fault.Of(err).Code))
				}
				if err != nil {
					return err
				}
				if types := desk.Config().Types(); len(types) > 0 && !slices.Contains(types, taskType) {
					a.Warn(unknownTypeText(desk.Config(), taskType))
				}
				return a.Print(taskReport(task))
			})
		},
	}
	cmd.Flags().StringVar(&notBefore, "not-before", "", "a grace period such as 7d or 3mo, a date (its start in UTC), or an RFC 3339 time")
	return cmd
}

func parseNotBefore(text string) (time.Duration, error) {
	now := time.Now()
	period, err := config.ParsePeriod(text)
	delay := period.After(now).Sub(now)
	if moment, ok := config.ParseTime(text); ok {
		delay, err = moment.Sub(now), nil
	} else if warning := period.Warning(); warning != "" {
		// A grace period of minutes, where months were meant, would erase at once.
		return 0, cli.Refuse("--not-before: " + warning)
	}
	switch {
	case err != nil:
		return 0, cli.Refuse("--not-before " + err.Error() + "; or give a date such as 2031-01-31, or a time with its zone, such as 2031-01-31T00:00:00Z")
	case delay <= 0:
		return 0, cli.Refuse("--not-before is in the past; leave it out to erase at the next run")
	case delay > now.AddDate(maxGraceYears, 0, 0).Sub(now):
		return 0, cli.Refuse("--not-before is more than the limit of 10 years ahead")
	}
	return delay, nil
}

func listCommand(a *cli.App) *cobra.Command {
	var state, tenant string
	var limit int
	var names []string
	for _, state := range erase.States {
		names = append(names, string(state))
	}
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List tasks, the newest first",
		Example: "  sexton erase list\n  sexton erase list --state abandoned\n  sexton erase list --tenant t1 --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			filter := sqldb.Filter{State: erase.State(strings.ToLower(strings.TrimSpace(state))), Limit: limit + 1}
			if cmd.Flags().Changed("state") && !slices.Contains(erase.States, filter.State) {
				return cli.Refuse("--state must be one of " + strings.Join(names, ", "))
			}
			if limit < 1 || limit > maxListedTasks {
				return cli.Refuse(fmt.Sprintf("--limit must be from 1 to %d", maxListedTasks))
			}
			if cmd.Flags().Changed("tenant") {
				if filter.Tenant, err = erase.ParseTenant(tenant); err != nil {
					return cli.Refuse(erase.ExplainRefusal(fault.Of(err).Code))
				}
			}
			return withDesk(a, func(desk *setup.Desk) error {
				tasks, err := desk.List(cmd.Context(), filter)
				if err != nil {
					return err
				}
				return a.Print(listReport{Tasks: append([]erase.Task{}, tasks[:min(len(tasks), limit)]...), More: len(tasks) > limit})
			})
		},
	}
	cmd.Flags().StringVar(&state, "state", "", "only tasks that are "+strings.Join(names, ", "))
	cmd.Flags().StringVar(&tenant, "tenant", "", "only this tenant's tasks")
	cmd.Flags().IntVar(&limit, "limit", 1000, "the most tasks to list")
	return cmd
}
