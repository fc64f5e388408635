package blobs

import (
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"sexton/shared/azure/storage"
	"sexton/shared/core/config"
)

// Settings is the prefix of the account's settings. Role is what its identity
// needs: a Data Contributor may not delete versions.
const (
	Settings = "BLOB_STORAGE"
	Role     = "Storage Blob Data Owner"
)

const connections = 128

// Account is a client of the account that holds tenants' blobs.
type Account struct {
	client  *service.Client
	options *azcore.ClientOptions
}

// ReadNamedAccount reads BLOB_STORAGE_<NAME>_*, or BLOB_STORAGE_* for no name, and reports any problem to r.
func ReadNamedAccount(r *config.Reader, name string) storage.Account {
	prefix, err := storage.NamedPrefix(Settings, name)
	if err != nil {
		r.Reject(r.File(), "account "+err.Error())
		return storage.Account{}
	}
	return storage.ReadAccount(r, prefix, storage.Blob)
}

// Connect returns a client for the account that [ReadNamedAccount] gave. If the SDK
// refuses the account, it reports that to r and returns nil. It sends no request.
func Connect(r *config.Reader, account storage.Account) *Account {
	options := storage.ClientOptions(connections)
	// A failed task backs off for minutes, so a few more retries here are worth their time.
	options.Retry.MaxRetries, options.Retry.TryTimeout = 3, 20*time.Second
	client, err := account.BlobClient(options)
	if err != nil {
		r.Reject(Settings+"_*", "gives no usable account; copy its connection string again")
		return nil
	}
	return &Account{client: client, options: &options}
}

// Close closes the account's idle connections.
func (a *Account) Close() { storage.CloseConnections(*a.options) }
