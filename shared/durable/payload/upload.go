package payload

import (
	"context"
	"crypto/rand"
	"encoding/hex"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"

	"sexton/shared/azure/storage"
)

// Upload stores content in the payload container as the .NET SDK does, under a
// new name and with the marker, and returns its v2 token.
func (s *Store) Upload(ctx context.Context, content []byte) (token string, err error) {
	name := newName()
	_, err = s.containers[0].NewBlockBlobClient(name).UploadBuffer(ctx, content, &blockblob.UploadBufferOptions{
		Metadata: map[string]*string{markerName: new(markerValue)},
	})
	if err != nil {
		return "", storage.Translate(err)
	}
	return v2Prefix + s.scope.accounts[0].JoinPath(s.scope.container, name).String(), nil
}

// newName returns a name of the SDKs' form that no blob has.
func newName() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}
