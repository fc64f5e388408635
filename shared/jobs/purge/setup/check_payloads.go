package setup

import (
	"context"
	"fmt"
	"slices"

	"sexton/shared/core/doctor"
	"sexton/shared/core/fault"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/purge"
)

const (
	containerCheck  doctor.Check = "purge.container"
	deleteRoleCheck doctor.Check = "purge.delete_right"
	tokensCheck     doctor.Check = "purge.tokens"
	scopeCheck      doctor.Check = "purge.scope"
	readsCheck      doctor.Check = "purge.reads"
	markerCheck     doctor.Check = "purge.marker"
)

func (h *Hub) checkPayloads(ctx context.Context, due []purge.Tombstone) []doctor.Finding {
	if h.Config.Payloads.Err != nil {
		return []doctor.Finding{containerCheck.Unknown(badSettings)}
	}
	store, err := h.Payloads()
	if err != nil {
		return []doctor.Finding{containerCheck.FailedCall(err, h.accountSetting(), blobRole)}
	}
	var findings []doctor.Finding
	for i, account := range h.Config.Payloads.Value.Accounts {
		ctx, cancel := context.WithTimeout(ctx, partDeadline)
		findings = append(findings, h.judgeAccount(account.Endpoint.Host, store.Probe(ctx, i))...)
		cancel()
	}
	findings = append(findings, deleteRoleCheck.Unknown("only a delete proves it"))
	read := h.session.shares.Fetcher(nil, h.Config.Timing.Value).Examine(ctx, due, store.Preview)
	return slices.Concat(findings, h.judgeTombstones(read), h.checkWriters(ctx, store))
}

func (h *Hub) accountSetting() string { return h.Config.Setting(payload.AccountSetting) + "_*" }

func (h *Hub) judgeAccount(host string, probe payload.Probe) []doctor.Finding {
	scope := h.Config.Payloads.Value
	place := scope.Container + " at " + host
	container := containerCheck.Pass(place + " can be listed")
	if missing := fault.Of(probe.ListErr).Code == "ContainerNotFound"; missing && scope.AllContainers {
		container = containerCheck.Warn(place+" does not exist", "set "+h.Config.Setting(payload.ContainerSetting)+" to a container that the Durable app uses")
	} else if missing {
		container = containerCheck.Fail(place+" does not exist", "set "+h.Config.Setting(payload.ContainerSetting)+" and the payload account as in the Durable app")
	} else if probe.ListErr != nil {
		container = containerCheck.FailedCall(probe.ListErr, h.accountSetting(), blobRole)
	}
	return append([]doctor.Finding{container}, h.judgeProtection(host, probe.Protection())...)
}

func (h *Hub) judgeTombstones(batch purge.Batch) []doctor.Finding {
	if len(batch.Outcomes) == 0 {
		const nothing = "no due tombstone was seen"
		return []doctor.Finding{tokensCheck.Unknown(nothing), scopeCheck.Unknown(nothing), markerCheck.Unknown(nothing)}
	}
	tally := batch.Tally()
	share := func(rows int64) string { return fmt.Sprintf("%d of %d due tombstones", rows, len(batch.Outcomes)) }
	lookCloser := "`sexton drain --dry-run --list" + h.flag() + "` lists them"

	tokens := tokensCheck.Pass("every due token can be read")
	if bad := tally.Rows(purge.Quarantined) + tally.Causes[purge.UnknownPrefix]; bad > 0 {
		tokens = tokensCheck.Warn(share(bad)+" have a legacy, malformed or unknown token", lookCloser+"; such a token proves nothing, so check whose blob it is before you delete it by hand")
	}
	scope := scopeCheck.Pass("no due token is out of scope")
	if outside := tally.Causes[purge.OutOfScope]; outside > 0 {
		first := slices.IndexFunc(batch.Outcomes, func(o purge.Outcome) bool { return o.Reason.Cause == purge.OutOfScope })
		verdict, detail := scopeCheck.Warn, share(outside)+" name another account or container"
		if outside == int64(len(batch.Outcomes)) {
			verdict = scopeCheck.Fail
		}
		if container := payload.ContainerOf(batch.Tombstones[first].Token); container != "" {
			detail += ", such as " + container
		}
		scope = verdict(detail, lookCloser+"; correct "+h.Config.Setting(payload.ContainerSetting)+
			" or the payload account, or widen the scope with "+h.Config.Setting(payload.AllContainersSetting)+" or "+h.Config.Setting(payload.AdditionalAccountsSetting))
	}
	marked := tally.Causes[purge.BlobDeleted] + tally.Causes[purge.Leased] + tally.Causes[purge.Immutable]
	marker := markerCheck.Pass(fmt.Sprintf("all %d due blobs that were read are ours", marked))
	seeWriters := "set " + h.Config.Setting(payload.ExtraMarkersSetting) + " or " + h.Config.Setting(payload.UnmarkedSetting) + " as " + string(writersCheck) +
		" advises; `sexton leftovers purge` deletes what was left before"
	switch {
	case tally.Causes[purge.Unmarked] > 0:
		marker = markerCheck.Warn(share(tally.Causes[purge.Unmarked])+" name a blob without the marker, which will stay while its tombstone goes", seeWriters)
	case tally.Causes[purge.UnmarkedKept] > 0:
		marker = markerCheck.Warn(share(tally.Causes[purge.UnmarkedKept])+" name a blob without the marker, and will be served again and again", seeWriters)
	case tally.OtherOwner > 0:
		marker = markerCheck.Warn(share(tally.OtherOwner)+" name a blob with another owner's marker, which is never deleted", lookCloser+"; find out who wrote their tokens")
	case marked == 0:
		marker = markerCheck.Unknown("no due blob could be read")
	}
	findings := []doctor.Finding{tokens, scope, marker}
	unread := slices.DeleteFunc(slices.Clone(batch.Outcomes), func(o purge.Outcome) bool {
		return o.Disposition() != purge.Retry || o.Reason.Service == ""
	})
	if len(unread) > 0 {
		failure := readsCheck.FailedCall(&unread[0].Reason, h.accountSetting(), blobRole)
		failure.Detail = share(int64(len(unread))) + " could not be read: " + failure.Detail
		findings = append(findings, failure)
	}
	return findings
}
