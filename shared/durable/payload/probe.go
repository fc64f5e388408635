package payload

import (
	"context"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"sexton/shared/azure/blob"
	"sexton/shared/azure/storage"
)

// versionSample is how many blobs are listed to find a recent one.
const versionSample = 200

// Probe is what reads can tell of one account of the scope.
type Probe struct {
	// ListErr is why the payload container could not be listed.
	ListErr error
	// Versioned says that a sampled blob has a version id. Only older blobs can lack one.
	Versioned bool
	// SoftDeleteDays is zero when soft delete is off. It is known if SoftDeleteErr is nil.
	SoftDeleteDays int
	SoftDeleteErr  error
}

// Probe reads the account that is at that place in [Settings.Accounts].
func (s *Store) Probe(ctx context.Context, account int) Probe {
	var probe Probe
	probe.Versioned, probe.ListErr = newestIsVersioned(ctx, s.containers[account])
	probe.SoftDeleteDays, probe.SoftDeleteErr = s.softDeleteDays(ctx, account)
	return probe
}

// softDeleteDays needs a right that Storage Blob Data Contributor lacks.
func (s *Store) softDeleteDays(ctx context.Context, account int) (int, error) {
	properties, err := s.accounts[account].GetProperties(ctx, nil)
	if err != nil {
		return 0, storage.Translate(err)
	}
	retention := properties.DeleteRetentionPolicy
	if retention == nil {
		return 0, storage.StatusFault(http.StatusOK, "NoProperties")
	}
	if !valueOf(retention.Enabled) {
		return 0, nil
	}
	return max(1, int(valueOf(retention.Days))), nil
}

// newestIsVersioned reads the newest blob of a sample, as blobs from before versioning have no version id.
func newestIsVersioned(ctx context.Context, holder *container.Client) (bool, error) {
	var newest *container.BlobItem
	for page, err := range blob.Pages(ctx, holder, blob.Query{PageSize: versionSample}) {
		if err != nil {
			return false, err
		}
		for _, item := range page {
			if newest == nil || valueOf(valueOf(item.Properties).LastModified).After(valueOf(valueOf(newest.Properties).LastModified)) {
				newest = item
			}
		}
		break
	}
	if newest == nil {
		return false, nil
	}
	properties, err := holder.NewBlobClient(*newest.Name).GetProperties(ctx, nil)
	return err == nil && valueOf(properties.VersionID) != "", nil
}
