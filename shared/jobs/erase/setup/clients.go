package setup

import (
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/jobs/erase/blobs"
	"sexton/shared/jobs/erase/sqldb"
)

// clients reach the stores. One is absent if its settings are wrong or not needed.
type clients struct {
	// db holds the queue.
	db        *sqldb.DB
	databases map[storeName]*sqldb.DB
	tables    map[storeName]*table.Client
	blobs     map[storeName]*blobs.Account
	// pace is shared by all SQL targets of the process.
	pace *sqldb.Pace
	// rows holds one type's SQL targets while [erasure.bind] lists them.
	rows map[storeName][]*sqldb.Rows
}

// database returns the database of a name from [storeNames.useDatabase].
func (c clients) database(name storeName) *sqldb.DB {
	if name == "" {
		return c.db
	}
	return c.databases[name]
}

// openClients returns a [*config.Error] if an SDK refuses an account.
func (c *Config) openClients() (clients, error) {
	opened := clients{databases: map[storeName]*sqldb.DB{}, tables: map[storeName]*table.Client{}, blobs: map[storeName]*blobs.Account{}}
	opened.pace = sqldb.NewPace(c.maxRate.Value)
	var problems config.Reader
	if c.database.Err == nil {
		opened.db = c.database.Value.Open()
	}
	for name, source := range c.stores.databases {
		if source.Err == nil {
			opened.databases[name] = source.Value.Open()
		}
	}
	for name, account := range c.stores.tableAccounts {
		if account.Err != nil {
			continue
		}
		if client := table.Connect(&problems, account.Value); client != nil {
			opened.tables[name] = client
		}
	}
	for name, account := range c.stores.blobAccounts {
		if account.Err != nil {
			continue
		}
		if client := blobs.Connect(&problems, account.Value); client != nil {
			opened.blobs[name] = client
		}
	}
	return opened, problems.Err()
}

func (c clients) close() {
	if c.db != nil {
		c.db.Close()
	}
	for _, db := range c.databases {
		db.Close()
	}
	for _, client := range c.tables {
		client.Close()
	}
	for _, account := range c.blobs {
		account.Close()
	}
}
