package rig

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/lease"
	"golang.org/x/sync/errgroup"

	"sexton/shared/azure/storage"
	"sexton/shared/core/config"
	"sexton/shared/durable/payload"
	"sexton/shared/testbed/azurite"
	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/ledger"
)

// Kind is a kind of tombstone.
type Kind string

// The kinds, and with them what must become of their rows and blobs.
const (
	Owned      Kind = "owned"
	Foreign    Kind = "foreign"
	Leased     Kind = "leased"
	Absent     Kind = "absent"
	Legacy     Kind = "legacy"
	Malformed  Kind = "malformed"
	Oversized  Kind = "oversized"
	OutOfScope Kind = "out of scope"
	// Unmarked has no metadata, and OtherOwner another owner's marker beside the Go SDK's.
	Unmarked   Kind = "unmarked"
	OtherOwner Kind = "other owner"
	// RefusedName needs a hook that answers its reads with 400.
	RefusedName Kind = "refused name"
)

// Want returns the state in which a purge must leave the row.
func (k Kind) Want() ledger.State {
	switch k {
	case Leased, OutOfScope:
		return ledger.Pending
	case Legacy, Malformed, Oversized, RefusedName:
		return ledger.Quarantined
	default:
		return ledger.Resolved
	}
}

// Stays reports whether a blob of the kind is there after a purge. Those of
// Legacy and OutOfScope carry the marker: only their tokens protect them.
func (k Kind) Stays() bool {
	return slices.Contains([]Kind{Foreign, Leased, Legacy, OutOfScope, Unmarked, OtherOwner, RefusedName}, k)
}

// Mix is how many tombstones of each kind to seed.
type Mix map[Kind]int

// Seeded is a tombstone, and the blob of that name in the payload container if it has one.
type Seeded struct {
	Kind        Kind
	Token, Name string
	Size        int
}

// content is the start of every blob, so that many blobs cost little memory.
var content = func() []byte {
	text := make([]byte, 48<<10)
	for i := range text {
		text[i] = byte('a' + i%23)
	}
	return text
}()

const uploadsAtOnce = 8

// Seed stores the blobs and adds their tombstones, shuffled, behind those already there.
func (r *Rig) Seed(ctx context.Context, mix Mix) ([]Seeded, error) {
	dice := rand.New(rand.NewPCG(uint64(1+r.number), uint64(len(r.seeded))))
	var batch []Seeded
	for _, kind := range []Kind{Owned, Foreign, Leased, Absent, Legacy, Malformed, Oversized, OutOfScope, Unmarked, OtherOwner, RefusedName} {
		for range mix[kind] {
			batch = append(batch, Seeded{Kind: kind, Name: fmt.Sprintf("%016x%016x", dice.Uint64(), dice.Uint64()), Size: 1 + dice.IntN(len(content))})
		}
	}
	dice.Shuffle(len(batch), func(i, j int) { batch[i], batch[j] = batch[j], batch[i] })

	settings := config.FromMap(map[string]string{"PAYLOAD_STORAGE_CONNECTION_STRING": azurite.ConnectionString(storage.Blob, r.Endpoint)})
	store, err := payload.Open(payload.ReadSettings(settings.Reader()), storage.ClientOptions(uploadsAtOnce))
	if err != nil {
		return nil, err
	}
	var uploads errgroup.Group
	uploads.SetLimit(uploadsAtOnce)
	for i := range batch {
		if seeded := &batch[i]; r.Blobs != nil {
			r.putDirectly(*seeded)
		} else {
			uploads.Go(func() error { return r.upload(ctx, store, seeded) })
		}
	}
	if err := uploads.Wait(); err != nil {
		return nil, err
	}
	tokens := make([]string, len(batch))
	for i := range batch {
		if batch[i].Token == "" {
			batch[i].Token = r.tokenOf(batch[i])
		}
		tokens[i] = batch[i].Token
	}
	r.seeded = append(r.seeded, batch...)
	r.Ledger.Add(tokens...)
	return batch, nil
}

func (s Seeded) hasBlob() bool { return s.Kind == Owned || s.Kind.Stays() }

var marker = map[string]string{"managed_by": "dts"}

func (r *Rig) putDirectly(seeded Seeded) {
	blob := blobserver.Blob{Content: content[:seeded.Size], Metadata: marker, Leased: seeded.Kind == Leased}
	switch seeded.Kind {
	case Foreign, Unmarked:
		blob.Metadata = nil
	case OtherOwner:
		blob.Metadata = map[string]string{"managed_by": "another-app", "durabletask_sha256": "0"}
	}
	if seeded.hasBlob() {
		r.Blobs.Put(Container, seeded.Name, blob)
	}
}

func (r *Rig) upload(ctx context.Context, store *payload.Store, seeded *Seeded) error {
	if !seeded.hasBlob() {
		return nil
	}
	if seeded.Kind == Foreign || seeded.Kind == OtherOwner || seeded.Kind == Unmarked {
		var options blockblob.UploadBufferOptions
		if seeded.Kind != Unmarked {
			options.Metadata = map[string]*string{"managed_by": new("another-app")}
		}
		_, err := r.Payloads.NewBlockBlobClient(seeded.Name).UploadBuffer(ctx, content[:seeded.Size], &options)
		return err
	}
	token, err := store.Upload(ctx, content[:seeded.Size])
	seeded.Name = path.Base(token)
	if seeded.Kind == Owned {
		seeded.Token = token
	}
	if err != nil || seeded.Kind != Leased {
		return err
	}
	leases, err := lease.NewBlobClient(r.Payloads.NewBlobClient(seeded.Name), nil)
	if err == nil {
		_, err = leases.AcquireLease(ctx, -1, nil)
	}
	return err
}

func (r *Rig) tokenOf(seeded Seeded) string {
	token := "blob:v2:" + r.Endpoint + "/" + Container + "/" + seeded.Name
	switch seeded.Kind {
	case Legacy:
		return "blob:v1:" + Container + ":" + seeded.Name
	case Malformed:
		return token + "%zz"
	case Oversized:
		return token + "?" + strings.Repeat("x", 300<<10)
	case OutOfScope:
		return "blob:v2:" + r.Endpoint + "/elsewhere/" + seeded.Name
	default:
		return token
	}
}

// Overwrite replaces a seeded blob with one that is not ours, as another writer could.
func (r *Rig) Overwrite(seeded Seeded) {
	seeded.Kind = OtherOwner
	r.putDirectly(seeded)
}
