package checks

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"sexton/shared/azure/bus"
	"sexton/shared/core/doctor"
	"sexton/shared/core/fault"
	"sexton/shared/durable/hub"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/queue"
)

const (
	queuesCheck       doctor.Check = "purge.queues"
	deletesQueueCheck doctor.Check = "purge.deletes_queue"
	resultsQueueCheck doctor.Check = "purge.results_queue"

	busRole = "Azure Service Bus Data Owner"
)

func checkQueues(ctx context.Context, c *purge.Config, hubs []hub.Config) []doctor.Finding {
	if !c.UsesQueues && c.HasSchedule {
		return []doctor.Finding{queuesCheck.Pass("Service Bus is not set, and `sexton run` needs none; the functions would")}
	}
	if !c.UsesQueues {
		return []doctor.Finding{queuesCheck.Warn("Service Bus is not set: `sexton run` and `sexton drain` work, the functions do not",
			"for the functions, set "+bus.ConnectionSetting+", the two queues and "+purge.ScheduleSetting+"; for `sexton run`, "+purge.ScheduleSetting+" alone ends this warning")}
	}
	if c.Queues.Err != nil {
		return []doctor.Finding{queuesCheck.Unknown(badSettings)}
	}
	// The queues must suit the hub that waits longest.
	slowest := slices.MaxFunc(hubs, func(a, b hub.Config) int {
		return cmp.Compare(a.Tuning.Value.RedeliverAfter, b.Tuning.Value.RedeliverAfter)
	})
	queues, tuning := c.Queues.Value, slowest.Tuning.Value
	sender, err := queue.Open(queues)
	if err != nil {
		return []doctor.Finding{queuesCheck.FailedCall(err, bus.ConnectionSetting, busRole)}
	}
	defer sender.Close()
	deletes := queueCheck{check: deletesQueueCheck, setting: queue.DeletesSetting, name: queues.Deletes, tuning: tuning}
	results := queueCheck{check: resultsQueueCheck, setting: queue.ResultsSetting, name: queues.Results, tuning: tuning}
	return append(deletes.run(ctx, queues.Namespace, sender.Deletes.Attach(ctx)), results.run(ctx, queues.Namespace, sender.Results.Attach(ctx))...)
}

type queueCheck struct {
	check         doctor.Check
	setting, name string
	tuning        hub.Tuning
}

func (c queueCheck) run(ctx context.Context, namespace bus.Settings, attachErr error) []doctor.Finding {
	properties := c.check + "_properties"
	if attachErr != nil {
		failure := c.check.FailedCall(attachErr, bus.ConnectionSetting, busRole)
		if fault.Is(attachErr, fault.NotFound) {
			failure = c.check.Fail("the queue "+c.name+" does not exist", "create it as infra/main.bicep does, or correct "+c.setting)
		}
		return []doctor.Finding{failure, properties.Unknown("the queue could not be opened")}
	}
	findings := []doctor.Finding{c.check.Pass(c.name + " can be opened for sending; the right to receive is not checked")}
	queue, err := bus.Describe(ctx, namespace, c.name)
	if err != nil {
		return append(findings, properties.Unknown(err.Error()+"; reading them needs HTTPS and the right to manage the namespace"))
	}
	if problems := c.judge(properties, queue); problems != nil {
		return append(findings, problems...)
	}
	return append(findings, properties.Pass("lock, time to live and duplicate detection suit the purge"))
}

func (c queueCheck) judge(check doctor.Check, queue bus.Properties) []doctor.Finding {
	var problems []doctor.Finding
	if !queue.Active {
		problems = append(problems, check.Fail("the queue is disabled for sending or receiving", "set its status to Active"))
	}
	if queue.RequiresSession {
		problems = append(problems, check.Fail("the queue requires sessions", "create it again without sessions"))
	}
	if queue.Lock <= purge.ReportDeadline {
		problems = append(problems, check.Fail(fmt.Sprintf("a lock of %s can expire during an invocation", queue.Lock), "set the lock duration to 1 minute"))
	}
	if queue.TimeToLive != 0 && queue.TimeToLive < c.tuning.RedeliverAfter {
		problems = append(problems, check.Warn(fmt.Sprintf("a time to live of %s ends messages before their tombstones are published again", queue.TimeToLive),
			"raise it to PURGE_REDELIVER_AFTER or more"))
	}
	if queue.DeadLettersExpired {
		problems = append(problems, check.Warn("expired messages become dead letters, which pile up", "turn off dead-lettering on message expiration"))
	}
	if c.check != deletesQueueCheck {
		return problems
	}
	if queue.Partitioned {
		problems = append(problems, check.Fail("the queue is partitioned, so with duplicate detection it refuses every batch of messages",
			"create the queue again without partitioning; on Premium, in a namespace with one partition"))
	}
	switch {
	case queue.DuplicateWindow == 0:
		problems = append(problems, check.Fail("it has no duplicate detection, so every run publishes the pending tombstones again",
			"create the queue again with duplicate detection, on the Standard or Premium tier"))
	case queue.DuplicateWindow < c.tuning.RedeliverAfter:
		problems = append(problems, check.Warn(fmt.Sprintf("duplicate detection remembers only %s", queue.DuplicateWindow),
			"raise its window to PURGE_REDELIVER_AFTER or more"))
	}
	return problems
}
