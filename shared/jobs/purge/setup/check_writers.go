package setup

import (
	"context"
	"fmt"
	"strings"

	"sexton/shared/core/doctor"
	"sexton/shared/durable/payload"
)

const writersCheck doctor.Check = "purge.writers"

var writerNames = [...]string{
	payload.MarkingSDK:  "JavaScript or .NET 1.27 or later",
	payload.GoSDK:       "the Go SDK",
	payload.PythonSDK:   "Python",
	payload.UnmarkedSDK: "Java, Python or .NET before 1.27",
	payload.OtherOwner:  "another owner",
	payload.NoSDK:       "something else, judging by the name",
}

// checkWriters says which SDKs wrote a sample of the container, and what setting purges their blobs.
func (h *Hub) checkWriters(ctx context.Context, store *payload.Store) []doctor.Finding {
	ctx, cancel := context.WithTimeout(ctx, partDeadline)
	defer cancel()
	sample, err := store.Sample(ctx)
	if err != nil {
		return []doctor.Finding{writersCheck.Unknown("the container could not be sampled: " + err.Error())}
	}
	var seen []string
	total := 0
	for writer, count := range sample {
		if total += count.Blobs; count.Blobs > 0 {
			seen = append(seen, fmt.Sprintf("%d from %s", count.Blobs, writerNames[writer]))
		}
	}
	if total == 0 {
		return []doctor.Finding{writersCheck.Unknown("the container is empty")}
	}
	detail := fmt.Sprintf("of %d sampled blobs, %s", total, strings.Join(seen, "; "))
	unmarked := h.Config.Setting(payload.UnmarkedSetting)
	foreign := sample[payload.OtherOwner].Blobs + sample[payload.NoSDK].Blobs
	var fixes []string
	if sample[payload.GoSDK].Unproved > 0 {
		fixes = append(fixes, "for the Go SDK set "+h.Config.Setting(payload.ExtraMarkersSetting)+"=durabletask_sha256")
	}
	switch {
	case foreign > 0 && h.Config.Payloads.Value.Unmarked == payload.DeleteUnmarked:
		fixes = append(fixes, unmarked+"=delete says that the container is the scheduler's alone; find out who else writes to it")
	case sample[payload.PythonSDK].Unproved+sample[payload.UnmarkedSDK].Unproved == 0:
	case foreign > 0:
		fixes = append(fixes, "blobs without a marker stay; others write to this container too, so set "+unmarked+"=delete only if none of them uses names of 32 hex digits")
	default:
		fixes = append(fixes, "blobs without a marker stay; if the container is the scheduler's alone, set "+unmarked+"=delete")
	}
	if fixes == nil {
		return []doctor.Finding{writersCheck.Pass(detail)}
	}
	return []doctor.Finding{writersCheck.Warn(detail, strings.Join(fixes, "; "))}
}
