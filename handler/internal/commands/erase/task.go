package erasecmd

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"sexton/handler/internal/cli"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/setup"
)

func retryCommand(a *cli.App) *cobra.Command {
	return &cobra.Command{
		Use:   "retry ID",
		Short: "Set an abandoned, retrying or retained task going again",
		Long: `Forget a task's failures and its backoff, so that the next run takes it.
Its counts and its not_before stay.`,
		Example: "  sexton erase list --state abandoned\n  sexton erase retry 42",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withTask(a, args[0], func(desk *setup.Desk, id int64) error {
				retried, err := desk.Retry(cmd.Context(), id)
				if err != nil {
					return err
				}
				task, err := readTask(cmd.Context(), desk, id)
				switch {
				case err != nil:
					return err
				case retried:
					return a.Print(taskReport(task))
				case task.State == erase.Completed || task.State == erase.Cancelled:
					return cli.Refuse(fmt.Sprintf("task %d is %s and stays as evidence; for another pass use `sexton erase add`", id, task.State))
				default:
					return cli.Refuse(fmt.Sprintf("task %d is being worked on", id))
				}
			})
		},
	}
}

func cancelCommand(a *cli.App) *cobra.Command {
	return &cobra.Command{
		Use:   "cancel ID",
		Short: "Stop a task for good, and keep its row",
		Long: `Cancel a task. A worker that has it stops after one more batch at most. What was
erased stays erased, and the row stays as evidence. It is safe to repeat.`,
		Example: "  sexton erase list --tenant t1\n  sexton erase cancel 42",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withTask(a, args[0], func(desk *setup.Desk, id int64) error {
				if _, err := desk.Cancel(cmd.Context(), id); err != nil {
					return err
				}
				task, err := readTask(cmd.Context(), desk, id)
				if err != nil {
					return err
				}
				if task.State != erase.Cancelled {
					return cli.Refuse(fmt.Sprintf("task %d is %s, so it is too late to cancel it", id, task.State))
				}
				if anonymised := newShowReport(task, 0).Anonymised; task.Deleted+anonymised > 0 {
					a.Warn(fmt.Sprintf("task %d had already erased %s items; see `sexton erase show %[1]d`", id, humanize.Comma(task.Deleted+anonymised)))
				}
				others, err := desk.OtherUnfinished(cmd.Context(), task)
				if err != nil {
					return err
				}
				for _, other := range others {
					a.Warn(fmt.Sprintf("task %d of the type %s is for the same tenant, and is still %s", other.ID, cell(other.Type), cell(string(other.State))))
				}
				return a.Print(taskReport(task))
			})
		},
	}
}

// withTask runs a command's work on the task whose number was typed.
func withTask(a *cli.App, typed string, work func(desk *setup.Desk, id int64) error) error {
	id, err := strconv.ParseInt(strings.TrimSpace(typed), 10, 64)
	if err != nil {
		return cli.Refuse("ID must be a task's number, as `sexton erase list` shows it")
	}
	return withDesk(a, func(desk *setup.Desk) error {
		err := work(desk, id)
		if fault.Is(err, erase.Locked) {
			return cli.Fail(fmt.Sprintf("task %d was not changed: %s; end that transaction, and try again", id, lockedNote))
		}
		return err
	})
}

func readTask(ctx context.Context, desk *setup.Desk, id int64) (erase.Task, error) {
	task, err := desk.Task(ctx, id)
	if fault.Is(err, fault.NotFound) {
		return task, cli.Refuse(fmt.Sprintf("there is no task %d", id))
	}
	return task, err
}
