package setup

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/jobs/erase/blobs"
	"sexton/shared/jobs/erase/sqldb"
	"sexton/shared/jobs/erase/tables"
)

const databasePrefix = "ERASE_DATABASE"

// storeName picks one of several accounts or databases. It is spelt as in the
// names of their settings. The zero storeName picks the one without a name.
type storeName string

func parseStoreName(key, prefix, typed string) (storeName, error) {
	named, err := storage.NamedPrefix(prefix, typed)
	if err != nil {
		return "", errors.New(key + " " + err.Error())
	}
	return storeName(strings.TrimPrefix(named[len(prefix):], "_")), nil
}

// under returns the start of the names of the store's settings.
func (n storeName) under(prefix string) string { return strings.TrimSuffix(prefix+"_"+string(n), "_") }

// databaseSetting returns the setting that holds the URL of the database of that name.
func (n storeName) databaseSetting() string { return n.under(databasePrefix) + "_URL" }

// storeNames lists the stores that a type's entries use, and what they use in them.
type storeNames struct {
	databases, tableAccounts, blobAccounts []storeName
	containers, tables                     usedNames
	blobPlaces                             []placed[blobs.Place]
	tablePlaces                            []placed[tables.Place]
}

// useDatabase reads an entry's key database, which may be empty, and has that
// database's URL read. [clients.database] takes the result.
func (s *storeNames) useDatabase(typed string) (storeName, error) {
	name, err := parseStoreName("database", databasePrefix, typed)
	if name != "" {
		s.databases = append(s.databases, name)
	}
	return name, err
}

// stores holds the settings of the stores that entries use, other than the
// queue's database. Settings that no entry needs are not read.
type stores struct {
	databases                   map[storeName]config.Part[sqldb.Source]
	tableAccounts, blobAccounts map[storeName]config.Part[storage.Account]
}

func readStores(settings config.Settings, erasures map[string]erasure) stores {
	var used storeNames
	for _, e := range erasures {
		used.databases = append(used.databases, e.databases...)
		used.tableAccounts = append(used.tableAccounts, e.tableAccounts...)
		used.blobAccounts = append(used.blobAccounts, e.blobAccounts...)
	}
	return stores{
		databases:     readEach(settings, used.databases, readNamedSource),
		tableAccounts: readEach(settings, used.tableAccounts, table.ReadNamedAccount),
		blobAccounts:  readEach(settings, used.blobAccounts, blobs.ReadNamedAccount),
	}
}

func readEach[T any](settings config.Settings, names []storeName, read func(*config.Reader, string) T) map[storeName]config.Part[T] {
	parts := map[storeName]config.Part[T]{}
	for _, name := range names {
		if _, known := parts[name]; !known {
			parts[name] = config.ReadPart(settings, func(r *config.Reader) T { return read(r, string(name)) })
		}
	}
	return parts
}

func (s stores) accountsErr() error {
	return config.Join(problemsOf(s.tableAccounts), problemsOf(s.blobAccounts))
}

func problemsOf[T any](parts map[storeName]config.Part[T]) error {
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		problems = append(problems, parts[name].Err)
	}
	return config.Join(problems...)
}

func readSource(r *config.Reader) sqldb.Source { return readNamedSource(r, "") }

func readNamedSource(r *config.Reader, name string) sqldb.Source {
	setting := storeName(name).databaseSetting()
	if !r.Has(setting) {
		r.Reject(setting, "is not set; set it to the application's database: postgres://…, mysql://…, sqlserver://… or sqlite:PATH")
		return sqldb.Source{}
	}
	source, err := sqldb.ParseURL(r.String(setting, ""))
	if err != nil {
		r.Reject(setting, err.Error())
	}
	return source
}
