// Package setup owns the erase job's settings and its part of sexton.yaml. It
// puts queue, targets and worker together, and checks them for the doctor.
package setup

import (
	"maps"
	"slices"
	"time"

	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/blobs"
	"sexton/shared/jobs/erase/sqldb"
)

// Name is the job's name.
const Name = "erase"

// DatabaseSetting turns the job on.
const DatabaseSetting = "ERASE_DATABASE_URL"

const (
	budgetSetting      = "ERASE_RUN_BUDGET"
	leaseSetting       = "ERASE_LEASE"
	retryDelaySetting  = "ERASE_RETRY_DELAY"
	concurrencySetting = "ERASE_CONCURRENCY"
	maxRateSetting     = "ERASE_MAX_RATE"
)

// Settings names every setting that the job reads, except SEXTON_CONFIG.
var Settings = []string{
	DatabaseSetting, budgetSetting, leaseSetting, retryDelaySetting, concurrencySetting, maxRateSetting,
	table.Settings + "_CONNECTION_STRING", table.Settings + "_ACCOUNT_URI", table.Settings + "_CLIENT_ID",
	blobs.Settings + "_CONNECTION_STRING", blobs.Settings + "_ACCOUNT_URI", blobs.Settings + "_CLIENT_ID",
	databasePrefix + "_*_URL",
	table.Settings + "_*_CONNECTION_STRING", table.Settings + "_*_ACCOUNT_URI", table.Settings + "_*_CLIENT_ID",
	blobs.Settings + "_*_CONNECTION_STRING", blobs.Settings + "_*_ACCOUNT_URI", blobs.Settings + "_*_CLIENT_ID",
}

// maxBudget leaves time for the last batch to end before the host's functionTimeout.
const maxBudget = 9 * time.Minute

// Config is the job's validated settings. It holds no client and no connection.
type Config = Job

// Job is the released name of [Config]. It stays the declared type, because
// apidiff takes a rename for a change in other packages' signatures.
type Job struct {
	// Limits may be changed before [Config.Open].
	Limits    erase.Limits
	limitsErr error
	// maxRate is in SQL rows a second, and 0 for no limit.
	maxRate config.Part[int]

	database config.Part[sqldb.Source]
	erasures config.Part[map[string]erasure]
	// entryTexts is each type's config for the evidence.
	entryTexts map[string][]string
	stores     stores
}

// Configured reports whether the job is on.
func Configured(settings config.Settings) bool {
	return settings.Reader().Has(DatabaseSetting)
}

// Read validates all of the job's settings. Its error is a [*config.Error] that
// names every problem. The Config is usable even then: each method of its
// session fails only with the problems of the settings that it needs.
func Read(settings config.Settings) (*Config, error) {
	limits := config.ReadPart(settings, readLimits)
	c := &Config{
		Limits:    limits.Value,
		limitsErr: limits.Err,
		maxRate:   config.ReadPart(settings, func(r *config.Reader) int { return r.Int(maxRateSetting, 0, 0, 10_000_000) }),
		database:  config.ReadPart(settings, readSource),
		erasures:  config.ReadPart(settings, readErasures),
	}
	if c.erasures.Err == nil {
		c.entryTexts = config.ReadPart(settings, readEntryTexts).Value
	}
	c.stores = readStores(settings, c.erasures.Value)
	return c, c.err()
}

// ReadDatabase validates the database's setting alone.
func ReadDatabase(settings config.Settings) (sqldb.Source, error) {
	database := config.ReadPart(settings, readSource)
	return database.Value, database.Err
}

// Types lists the configured types in order.
func (c *Config) Types() []string {
	return slices.Sorted(maps.Keys(c.erasures.Value))
}

// queueErr names the problems that prevent reading and editing the queue.
func (c *Config) queueErr() error {
	return config.Join(c.database.Err, c.erasures.Err, problemsOf(c.stores.databases))
}

// err names the problems that prevent a run.
func (c *Config) err() error {
	return config.Join(c.queueErr(), c.stores.accountsErr(), c.limitsErr, c.maxRate.Err)
}

func readLimits(r *config.Reader) erase.Limits {
	return erase.Limits{
		Budget:      r.Duration(budgetSetting, 4*time.Minute, maxBudget),
		Lease:       r.Duration(leaseSetting, 10*time.Minute, 24*time.Hour),
		RetryDelay:  r.Duration(retryDelaySetting, 5*time.Minute, 24*time.Hour),
		Concurrency: r.Int(concurrencySetting, 4, 1, 8),
	}
}
