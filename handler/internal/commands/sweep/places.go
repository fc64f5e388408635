package sweepcmd

import (
	"sexton/handler/internal/job"
	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/jobs/sweep"
)

// Places implements [job.Located].
func (Job) Places(settings config.Settings) job.Places {
	places := job.Places{}
	places.AddAccounts(settings, table.Settings, storage.Table)
	places.AddAccounts(settings, sweep.ArchiveSettings, storage.Blob)
	return places
}
