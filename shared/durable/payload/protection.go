package payload

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	sdkblob "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"sexton/shared/azure/blob"
	"sexton/shared/azure/storage"
)

// probePrefix starts the name of the empty blob that tests an account. No SDK writes such a name.
const probePrefix = "sexton-probe-"

// Feature says whether a feature of an account is on.
type Feature int

// The answers. The zero value claims nothing.
const (
	CannotTell Feature = iota
	Off
	On
)

func featureOf(on bool) Feature {
	if on {
		return On
	}
	return Off
}

// Protection is what an account keeps of a deleted blob.
type Protection struct {
	SoftDelete Feature
	// SoftDeleteDays is zero unless soft delete is on and its time could be read.
	SoftDeleteDays int
	Versioning     Feature
	// Err is a request that failed. It explains a [CannotTell], and may be nil.
	Err error
}

// Undo says whether a delete can be undone, by either feature.
func (p Protection) Undo() Feature { return p.UndoAfter(0) }

// UndoAfter says whether a delete can still be undone after that time.
func (p Protection) UndoAfter(wait time.Duration) Feature {
	// Soft delete lasts a day at least.
	kept := time.Duration(max(p.SoftDeleteDays, 1)) * 24 * time.Hour
	switch {
	case p.Versioning == On, p.SoftDelete == On && kept >= wait:
		return On
	case p.Versioning == Off && (p.SoftDelete == Off || p.SoftDeleteDays > 0):
		return Off
	default:
		return CannotTell
	}
}

// Protection returns what the reads showed. No read shows that versioning is off,
// and a blob keeps its version id after it is turned off. So rely on
// [Store.VerifyProtection] before a delete.
func (p Probe) Protection() Protection {
	protection := Protection{SoftDeleteDays: p.SoftDeleteDays, Err: cmp.Or(p.SoftDeleteErr, p.ListErr)}
	if p.SoftDeleteErr == nil {
		protection.SoftDelete = featureOf(p.SoftDeleteDays > 0)
	}
	if p.Versioned {
		protection.Versioning = On
	}
	return protection
}

// VerifyProtection finds out what a delete would leave now in the account at that
// place in [Settings.Accounts]. Unless its properties show soft delete that lasts for
// wait, it writes and deletes one empty blob in the payload container.
func (s *Store) VerifyProtection(ctx context.Context, account int, wait time.Duration) Protection {
	days, err := s.softDeleteDays(ctx, account)
	protection := Probe{SoftDeleteDays: days, SoftDeleteErr: err}.Protection()
	if protection.UndoAfter(wait) == On {
		return protection
	}
	name := probePrefix + strings.ToLower(rand.Text())
	probe := s.containers[account].NewBlockBlobClient(name)
	written, err := probe.Upload(ctx, streaming.NopCloser(strings.NewReader("")), &blockblob.UploadOptions{
		Metadata: map[string]*string{markerName: new("sexton")},
	})
	if err != nil {
		protection.Err = storage.Translate(err)
		return protection
	}
	if etag := valueOf(written.ETag); etag == "" || etag == azcore.ETagAny {
		protection.Err = storage.StatusFault(http.StatusCreated, "NoETag")
		return protection
	}
	protection.Versioning = featureOf(valueOf(written.VersionID) != "")
	var reply *http.Response
	_, err = probe.Delete(policy.WithCaptureResponse(ctx, &reply), &sdkblob.DeleteOptions{
		AccessConditions: &sdkblob.AccessConditions{ModifiedAccessConditions: &sdkblob.ModifiedAccessConditions{IfMatch: written.ETag}},
	})
	if err != nil {
		protection.Err = storage.Translate(err)
		return protection
	}
	// Under versioning no delete is permanent, so the header says nothing of soft delete.
	if protection.SoftDelete == CannotTell && protection.Versioning == Off {
		protection.SoftDelete = map[string]Feature{"true": Off, "false": On}[strings.ToLower(reply.Header.Get("X-Ms-Delete-Type-Permanent"))]
	}
	if protection.SoftDelete == On && protection.UndoAfter(wait) == CannotTell {
		protection.SoftDeleteDays = remainingDays(ctx, s.containers[account], name)
	}
	return protection
}

// remainingDays is the whole days for which a deleted blob is still kept, or zero if its listing does not say.
func remainingDays(ctx context.Context, holder *container.Client, name string) int {
	for page, err := range blob.Pages(ctx, holder, blob.Query{Prefix: name, Include: container.ListBlobsInclude{Deleted: true}}) {
		if err == nil && len(page) > 0 {
			return int(valueOf(valueOf(page[0].Properties).RemainingRetentionDays))
		}
	}
	return 0
}
