package setup

import (
	"context"
	"fmt"

	"sexton/shared/azure/table"
	"sexton/shared/core/doctor"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/blobs"
	"sexton/shared/jobs/erase/tables"
)

// withoutAccount returns the place within an [inAccount], and the account's name.
func withoutAccount(place fmt.Stringer) (fmt.Stringer, storeName) {
	if named, ok := place.(inAccount); ok {
		return named.Target, named.account
	}
	return place, ""
}

// storageMend says what to do about a failure of a place, if it is in a storage account.
func storageMend(place fmt.Stringer, err error) (mend string, inStorage bool) {
	place, account := withoutAccount(place)
	switch place.(type) {
	case *tables.Partition, *tables.Table:
		settings := account.under(table.Settings) + "_*"
		if fault.Is(err, table.Missing) {
			return "check the table's name in sexton.yaml, and the account in " + settings, true
		}
		return targetCheck.FailedCall(err, settings, table.Role).Mend, true
	case *blobs.Prefix, *blobs.Container:
		settings := account.under(blobs.Settings) + "_*"
		if fault.Is(err, fault.NotFound) {
			return "check the container's name in sexton.yaml, and the account in " + settings, true
		}
		return targetCheck.FailedCall(err, settings, blobs.Role).Mend, true
	default:
		return "", false
	}
}

// ownPlace is a target that is a container or a table for each tenant.
type ownPlace interface {
	MatchesAny(context.Context) (bool, error)
}

// checkLayouts names the type's storage entries that are valid, but match
// nothing. Their tasks would complete with the data left.
func (e erasure) checkLayouts(ctx context.Context, typeName string, targets []erase.Target) []doctor.Finding {
	var findings []doctor.Finding
	for _, text := range e.starred {
		findings = append(findings, targetCheck.Warn(
			fmt.Sprintf("%s: the * in %s is no wildcard, so it matches only a name that holds a *", typeName, text),
			"write an entry for each text that the * stands for"))
	}
	for _, target := range targets {
		place, _ := withoutAccount(target)
		own, isOwn := place.(ownPlace)
		if !isOwn {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		matches, err := own.MatchesAny(ctx)
		cancel()
		subject := typeName + ": " + target.String()
		if err != nil {
			mend, _ := storageMend(target, err)
			findings = append(findings, targetCheck.Fail(subject+": the account cannot be listed: "+fault.Of(err).Error(), mend))
		} else if !matches {
			findings = append(findings, targetCheck.Warn(subject+" matches no name in the account",
				"check its name and its account: one that is absent counts as erased"))
		}
	}
	return findings
}
