package setup

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sexton/shared/azure/state"
	"sexton/shared/core/doctor"
	"sexton/shared/core/fault"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/status"
)

const (
	settingsCheck    doctor.Check = "purge.settings"
	schedulerCheck   doctor.Check = "purge.scheduler"
	contractCheck    doctor.Check = "purge.contract"
	optInCheck       doctor.Check = "purge.opt_in"
	hostStorageCheck doctor.Check = "purge.host_storage"
	sentBackCheck    doctor.Check = "purge.sent_back"

	blobRole     = "Storage Blob Data Contributor"
	partDeadline = 20 * time.Second
	badSettings  = "its settings are wrong"
)

// Check makes the checks of `sexton doctor`, which only read. A part with wrong
// settings does not keep the others from being checked.
func (s *Session) Check(ctx context.Context) []doctor.Finding {
	hubs, err := s.Picked()
	if err != nil {
		return settingsCheck.Settings(err)
	}
	var configs []HubConfig
	for _, hub := range hubs {
		configs = append(configs, hub.Config)
	}
	findings := append(settingsCheck.Settings(s.config.err(configs)), s.Warnings()...)
	byHub, errs := eachHub(hubs, func(hub *Hub) ([]doctor.Finding, error) {
		reached, due := hub.checkScheduler(ctx)
		return slices.Concat(reached, hub.checkPayloads(ctx, due), hub.checkDocuments(ctx)), nil
	})
	for i, hub := range hubs {
		if errs[i] != nil {
			byHub[i] = []doctor.Finding{schedulerCheck.Fail(errs[i].Error(), "run again with --debug, and report it")}
		}
		for _, finding := range byHub[i] {
			if finding.Hub = hub.Name(); len(s.hubs) > 1 {
				finding.Detail = hub.Name() + ": " + finding.Detail
			}
			findings = append(findings, finding)
		}
	}
	return append(findings, s.checkQueues(ctx, configs)...)
}

// Warnings finds the settings that are valid, but have no effect.
func (s *Session) Warnings() []doctor.Finding {
	if !s.config.statesDelete || s.hubs[0].Config.prefix == "" {
		return nil
	}
	return []doctor.Finding{settingsCheck.Warn("the plain "+payload.UnmarkedSetting+"=delete has no effect, since no hub inherits it",
		"set "+hubPrefix("NAME")+payload.UnmarkedSetting+" in its place, for each hub whose container is the scheduler's alone")}
}

// checkScheduler also returns the first window of due tombstones.
func (h *Hub) checkScheduler(ctx context.Context) ([]doctor.Finding, []purge.Tombstone) {
	ctx, cancel := context.WithTimeout(ctx, partDeadline)
	defer cancel()
	notAsked := []doctor.Finding{contractCheck.Unknown("the scheduler did not answer"), optInCheck.Unknown("the scheduler did not answer")}
	if h.Config.Scheduler.Err != nil {
		return append([]doctor.Finding{schedulerCheck.Unknown(badSettings)}, notAsked...), nil
	}
	client, err := h.Scheduler()
	var due []purge.Tombstone
	if err == nil {
		due, err = purge.NewFetcher(client, h.Config.Timing.Value).FirstWindow(ctx)
	}
	reached := schedulerCheck.Pass("it answers for task hub " + h.Config.Scheduler.Value.TaskHub)
	switch {
	case err == nil, fault.Is(err, purge.PurgeOff):
		optIn := optInCheck.Pass(fmt.Sprintf("purge is on; %d tombstones are due in the first window", len(due)))
		if err != nil {
			enable := "sexton enable" + h.flag()
			if client.Contract() == purge.Draft {
				enable += " --draft"
			}
			optIn = optInCheck.Fail("purge is off for this task hub, or the hub is being deleted", "run `"+enable+"`")
		}
		return []doctor.Finding{reached, contractCheck.Pass("it speaks the " + string(client.Contract()) + " contract"), optIn}, due
	case purge.Declined(err):
		return []doctor.Finding{
			schedulerCheck.Unknown("the endpoint answers, but no purge call proved the credential"),
			contractCheck.Fail(err.Error(), purge.Advice(err)),
			optInCheck.Unknown("there is no contract to ask in"),
		}, nil
	case fault.Is(err, fault.NotFound):
		reached = schedulerCheck.Fail(err.Error(), "set "+h.Config.Setting(scheduler.TaskHubSetting)+" to a task hub that this scheduler has")
	case fault.Is(err, fault.Denied):
		reached = schedulerCheck.Fail(err.Error(), "give the identity the role Durable Task Data Contributor on the task hub, and check "+
			h.Config.Setting(scheduler.TaskHubSetting)+" and the scheduler's IP allowlist")
	case purge.Advice(err) != "":
		reached = schedulerCheck.Fail(err.Error(), purge.Advice(err))
	default:
		reached = schedulerCheck.FailedCall(err, h.Config.Setting(scheduler.ConnectionSetting), "Durable Task Data Contributor")
	}
	return append([]doctor.Finding{reached}, notAsked...), nil
}

// checkDocuments reads the hub's status, which remembers what the scheduler's backoff hides.
func (h *Hub) checkDocuments(ctx context.Context) []doctor.Finding {
	if h.Config.Documents.Err != nil || h.ID() == "" {
		return []doctor.Finding{hostStorageCheck.Unknown(badSettings)}
	}
	place := h.Config.Documents.Value
	sentBack, err := h.sentBack(ctx)
	switch {
	case fault.Is(err, state.NewerFormat):
		return []doctor.Finding{hostStorageCheck.Warn("a later release wrote the status", "update this copy of sexton")}
	case fault.Is(err, fault.Unreadable):
		return []doctor.Finding{hostStorageCheck.Warn("the status is damaged", "the next run replaces it, and its totals start again")}
	case err != nil:
		return []doctor.Finding{hostStorageCheck.FailedCall(err, place.Setting, blobRole+" on the container "+state.Container)}
	}
	findings := []doctor.Finding{hostStorageCheck.Pass(fmt.Sprintf(
		"Sexton's documents go to the container %s at %s, which can be read; the right to write is not checked", state.Container, place.Account.Endpoint.Host))}
	if sentBack != nil {
		findings = append(findings, sentBackCheck.Fail(DescribeSentBack(*sentBack), "correct the cause; this clears once blobs are deleted again, or the settings change to cure it"))
	}
	return findings
}

// DescribeSentBack says what is pending although the scheduler does not show it.
func DescribeSentBack(sentBack status.SentBack) string {
	text := fmt.Sprintf("tombstones were sent back as %s at %s, and the scheduler hides them until its backoff ends", sentBack.Cause, sentBack.At.Format(time.RFC3339))
	if sentBack.Container != "" {
		text += "; their tokens point to " + sentBack.Container + ", which the PAYLOAD_ settings do not cover"
	}
	return text
}

// flag is what a command needs to pick this hub.
func (h *Hub) flag() string {
	if len(h.session.hubs) == 1 {
		return ""
	}
	return " --hub " + h.Name()
}
