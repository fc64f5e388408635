package table

import (
	"strings"

	"sexton/shared/azure/storage"
	"sexton/shared/core/config"
)

// ReadNamedAccount returns the account that TABLE_STORAGE_<NAME>_* gives, or
// that of [ReadAccount] for no name. It never falls back from one to the other.
func ReadNamedAccount(r *config.Reader, name string) storage.Account {
	prefix, err := storage.NamedPrefix(Settings, name)
	if err != nil {
		r.Reject(r.File(), "account "+err.Error())
		return storage.Account{}
	}
	account := storage.ReadAccount(r, prefix, storage.Table)
	if strings.Contains(account.Endpoint.Host, ".table.cosmos") {
		r.Reject(prefix+"_*", "names a Cosmos DB account, whose rows do not come in key order; only Table Storage is supported")
		return storage.Account{}
	}
	return account
}
