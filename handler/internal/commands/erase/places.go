package erasecmd

import (
	"regexp"
	"strings"

	"sexton/handler/internal/job"
	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/jobs/erase/blobs"
	"sexton/shared/jobs/erase/sqldb"
)

// schemeAndUser is the part of a database's URL that does not say where the database is.
var schemeAndUser = regexp.MustCompile(`^[^:]*:(//(.*@)?)?`)

// places tells what the settings point the job at. A URL's options count, since one can pick the database or its schema.
func places(settings config.Settings) job.Places {
	found := job.Places{}
	found.AddAccounts(settings, table.Settings, storage.Table)
	found.AddAccounts(settings, blobs.Settings, storage.Blob)
	for name, url := range settings.WithPrefix("ERASE_DATABASE_") {
		if strings.HasSuffix(name, "_URL") {
			source, _ := sqldb.ParseURL(url) // a wrong URL differs from every right one
			found[name] = job.Place{Kind: "database", ID: source.String() + " " + schemeAndUser.ReplaceAllString(url, ""), Settings: []string{name}}
		}
	}
	return found
}
