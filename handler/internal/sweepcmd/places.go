package sweepcmd

import (
	"sexton/handler/internal/job"
	"sexton/shared/config"
	"sexton/shared/storage"
	"sexton/shared/sweep"
	"sexton/shared/table"
)

// Places implements [job.Located].
func (Job) Places(settings config.Settings) job.Places {
	places := job.Places{}
	places.AddAccounts(settings, table.Settings, storage.Table)
	places.AddAccounts(settings, sweep.ArchiveSettings, storage.Blob)
	return places
}
