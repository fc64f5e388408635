package payload

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"sexton/shared/azure/storage"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/purge"
)

// Store is the payload blobs within the scope.
type Store struct {
	scope        scope
	extraMarkers []string
	unmarked     UnmarkedPolicy
	options      azcore.ClientOptions
	// One of each for every account of the scope.
	accounts   []*service.Client
	containers []*container.Client
}

// Open returns the store. It sends no request.
func Open(settings Settings) (*Store, error) {
	return OpenWith(settings, storage.ClientOptions(purge.MaxBlobsAtOnce))
}

// OpenWith is [Open] with options, whose connections several stores can share.
func OpenWith(settings Settings, options azcore.ClientOptions) (*Store, error) {
	store := &Store{
		scope:        scope{container: settings.Container, allContainers: settings.AllContainers},
		extraMarkers: settings.ExtraMarkers,
		unmarked:     settings.Unmarked,
		options:      options,
	}
	for _, account := range settings.Accounts {
		client, err := account.BlobClient(options)
		if err != nil {
			return nil, err
		}
		store.scope.accounts = append(store.scope.accounts, account.Endpoint)
		store.accounts = append(store.accounts, client)
		store.containers = append(store.containers, client.NewContainerClient(settings.Container))
	}
	return store, nil
}

// Close closes the store's connections.
func (s *Store) Close() { storage.CloseConnections(s.options) }

// Address names a blob of the scope.
type Address struct {
	// Account is the account's endpoint, without any secret.
	Account         string
	Container, Name string
}

func (s *Store) addressOf(at location) Address {
	return Address{Account: s.scope.accounts[at.account].String(), Container: at.container, Name: at.name}
}

// Covers reports whether a token's blob is in the scope. It sends no request.
func (s *Store) Covers(token string) bool {
	_, cause := s.scope.locate(token)
	return cause == ""
}

// Token returns a token that names the blob.
func (a Address) Token() string {
	return v2Prefix + a.Account + "/" + url.PathEscape(a.Container) + "/" + url.PathEscape(a.Name)
}

// Owned is a blob that a read proved to be ours, as that read saw it. Only [Store.Check] makes one.
type Owned struct {
	Address
	ETag, VersionID string
	Bytes           int64
	// Modified is by storage's clock. It is zero if storage did not say.
	Modified time.Time

	store  *Store
	at     location
	client *blob.Client
}

// Delete deletes the blob, but only as it was when it was proved ours.
func (b *Owned) Delete(ctx context.Context) purge.Outcome {
	_, err := b.client.Delete(ctx, &blob.DeleteOptions{
		DeleteSnapshots:  new(blob.DeleteSnapshotsOptionTypeInclude),
		AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(b.ETag))}},
	})
	outcome := deleted(b.Bytes)
	if err != nil {
		outcome = b.store.failed(b.at, err)
	}
	outcome.DeleteSent = true
	return outcome
}

func deleted(bytes int64) purge.Outcome {
	outcome := answered(purge.BlobDeleted)
	outcome.Bytes = bytes
	return outcome
}

// Preview returns the outcome that a delete of the token's blob would have, after only a read.
func (s *Store) Preview(ctx context.Context, token string) purge.Outcome {
	_, outcome := s.Check(ctx, token)
	return outcome
}

// Check reads the token's blob. If that is in the scope and ours, it returns the blob and
// the outcome to expect of its delete. Else it returns nil, and why the blob stays.
func (s *Store) Check(ctx context.Context, token string) (*Owned, purge.Outcome) {
	at, cause := s.scope.locate(token)
	if cause != "" {
		return nil, purge.Outcome{Reason: fault.Error{Cause: cause}}
	}
	holder := s.containers[at.account]
	if at.container != s.scope.container {
		holder = s.accounts[at.account].NewContainerClient(at.container)
	}
	client := holder.NewBlobClient(at.name)
	properties, refused, err := read(ctx, holder, client)
	if refused {
		outcome := purge.Outcome{Reason: *storage.Translate(err), Reach: purge.Answered}
		outcome.Reason.Cause = purge.RefusedName
		return nil, outcome
	}
	if err != nil {
		return nil, s.failed(at, err)
	}
	etag := valueOf(properties.ETag)
	marking := s.markingOf(properties.Metadata)
	// Without an ETag the delete would be unconditional. And a page from a proxy
	// has no marker either, but proves nothing about the blob.
	if etag == "" || etag == azcore.ETagAny || (marking != markedOurs && properties.BlobType == nil) {
		return nil, s.failed(at, storage.StatusFault(http.StatusOK, ""))
	}
	if !s.owns(at, properties.Metadata) {
		return nil, s.notOwned(marking)
	}
	owned := &Owned{
		Address: s.addressOf(at), store: s, at: at, client: client,
		ETag: string(etag), VersionID: valueOf(properties.VersionID), Bytes: valueOf(properties.ContentLength), Modified: valueOf(properties.LastModified),
	}
	switch {
	case valueOf(properties.LeaseStatus) == "locked":
		return owned, answered(purge.Leased)
	case valueOf(properties.LegalHold):
		return owned, answered(purge.Immutable)
	default:
		return owned, deleted(owned.Bytes)
	}
}

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
