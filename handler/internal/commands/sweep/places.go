package sweepcmd

import (
	"sexton/handler/internal/job"
	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/jobs/sweep"
)

// places tells what the settings point the job at.
func places(settings config.Settings) job.Places {
	found := job.Places{}
	found.AddAccounts(settings, table.Settings, storage.Table)
	found.AddAccounts(settings, sweep.ArchiveSettings, storage.Blob)
	return found
}
