package setup

import (
	"fmt"

	"sexton/shared/core/doctor"
	"sexton/shared/durable/deletions"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/purge"
)

const (
	softDeleteCheck doctor.Check = "purge.soft_delete"
	versioningCheck doctor.Check = "purge.versioning"
	undoCheck       doctor.Check = "purge.undo"
)

// judgeProtection says what the account at host keeps of a deleted blob, and whether a delete can be undone.
func (h *Hub) judgeProtection(host string, protection payload.Protection) []doctor.Finding {
	softDelete := softDeleteCheck.Pass("soft delete is off at " + host)
	undo := undoCheck.Warn(host+" has no soft delete, and no sampled blob has a version, so a wrong delete cannot be undone",
		"turn on soft delete for blobs under the account's Data protection")
	switch protection.SoftDelete {
	case payload.On:
		softDelete = softDeleteCheck.Pass(fmt.Sprintf("%s keeps deleted blobs for %d days, and the bill falls only after that", host, protection.SoftDeleteDays))
		undo = undoCheck.Pass("soft delete lets `sexton restore` undo the deletes that are on record")
	case payload.CannotTell:
		softDelete = softDeleteCheck.Unknown("the account's properties cannot be read: " + protection.Err.Error())
		undo = undoCheck.Unknown("a delete can be undone only with soft delete or versioning; look under the account's Data protection")
	case payload.Off:
	}
	versioning := versioningCheck.Unknown("no sampled blob has a version, but only the portal shows whether versioning is off")
	if protection.Versioning == payload.On {
		versioning = versioningCheck.Warn(host+" keeps versions, so a delete frees nothing",
			"add a lifecycle rule that deletes previous versions in the payload container; it counts their age from their writing, not from the delete")
		undo = undoCheck.Pass("versioning lets `sexton restore` undo the deletes that are on record, while their versions are kept")
	}
	switch keepDays := h.session.config.KeepDays.Value; {
	case !h.Config.Timing.Value.RecordDeletes:
		undo = undoCheck.Warn("the record of deletes is off, so `sexton restore` can undo nothing", "unset "+purge.RecordDeletesSetting)
	case protection.SoftDeleteDays > keepDays:
		undo = undoCheck.Warn(fmt.Sprintf("the record of deletes ends after %d days, before soft delete does", keepDays),
			fmt.Sprintf("set %s to %d", deletions.KeepDaysSetting, protection.SoftDeleteDays))
	}
	return []doctor.Finding{softDelete, versioning, undo}
}
