// Package collecttest fills a container and a stand-in hub with the payloads of
// each SDK, and tests the collector's commands on them.
package collecttest

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"path"
	"strconv"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"golang.org/x/sync/errgroup"

	"sexton/shared/testbed/taskhub"
)

// SDK is a way of writing payloads.
type SDK struct {
	Name     string
	metadata map[string]*string
	// underInstance puts the blob's name after the instance's id.
	underInstance bool
	token         func(containerURL, name string) string
}

func v1(containerURL, name string) string { return "blob:v1:" + path.Base(containerURL) + ":" + name }
func v2(containerURL, name string) string {
	return "blob:v2:" + containerURL + "/" + url.PathEscape(name)
}

func wrapped(containerURL, name string) string {
	return "durabletask-payload:v1:" + base64.RawURLEncoding.EncodeToString([]byte(`{"location":`+strconv.Quote(v2(containerURL, name))+`}`))
}

var (
	content = func() []byte {
		var zipped bytes.Buffer
		zipper := gzip.NewWriter(&zipped)
		for range 1000 {
			fmt.Fprint(zipper, rand.Text())
		}
		_ = zipper.Close() // a buffer cannot fail
		return zipped.Bytes()
	}()
	marker   = map[string]*string{"managed_by": new("dts")}
	goMarker = map[string]*string{"durabletask_size": new("26000"), "durabletask_sha256": new(fmt.Sprintf("%x", sha256.Sum256(content)))}
)

// SDKs is every known writer. Only the first two write the marker.
var SDKs = []SDK{
	{Name: ".NET 1.27", metadata: marker, token: v2},
	{Name: "JavaScript", metadata: marker, token: v2},
	{Name: ".NET 1.25", token: v2},
	{Name: ".NET 1.24", token: v1},
	{Name: "Go", metadata: goMarker, token: v2},
	{Name: "Go, wrapped store", metadata: goMarker, token: wrapped},
	{Name: "Python 1.9", underInstance: true, token: v1},
	{Name: "Python, later", underInstance: true, token: v2},
	{Name: "Java", token: v1},
}

// Role says what must become of a blob.
type Role int

// The roles. Only orphans may go.
const (
	Live Role = iota
	Orphan
	Foreign
)

// Seeded is a blob in the container.
type Seeded struct {
	Name   string
	Writer string
	Role   Role

	metadata map[string]*string
}

// LivePerSDK is the number of places in which each SDK's live tokens lie.
const LivePerSDK = 10

// Seed uploads each SDK's live blobs and orphans, and two blobs of another
// application. The unfinished instances that it gives the hub start at that time.
func Seed(ctx context.Context, payloads *container.Client, hub *taskhub.Hub, orphansPerSDK int, at time.Time) ([]Seeded, error) {
	seeded := []Seeded{
		{Name: NewName(), Writer: "another app", Role: Foreign, metadata: map[string]*string{"managed_by": new("another-app")}},
		{Name: "exports/report.csv", Writer: "another app", Role: Foreign},
	}
	for n, sdk := range SDKs {
		id := "order:" + strconv.Itoa(n)
		write := func(role Role) string {
			name := NewName()
			if sdk.underInstance {
				name = id + "/" + name
			}
			seeded = append(seeded, Seeded{Name: name, Writer: sdk.Name, Role: role, metadata: sdk.metadata})
			return sdk.token(payloads.URL(), name)
		}
		for range orphansPerSDK {
			write(Orphan)
		}
		refer(hub, id, at.Add(time.Duration(n)*time.Second), func() string { return write(Live) })
	}
	var uploads errgroup.Group
	uploads.SetLimit(8)
	for _, one := range seeded {
		uploads.Go(func() error {
			options := &blockblob.UploadBufferOptions{Metadata: one.metadata}
			// Python compresses without saying so.
			if path.Dir(one.Name) == "." {
				options.HTTPHeaders = &blob.HTTPHeaders{BlobContentEncoding: new("gzip")}
			}
			_, err := payloads.NewBlockBlobClient(one.Name).UploadBuffer(ctx, content, options)
			return err
		})
	}
	return seeded, uploads.Wait()
}

// refer puts a new token in each place that can hold one.
func refer(hub *taskhub.Hub, id string, at time.Time, token func() string) {
	started := taskhub.ExecutionStarted(at, "")
	hub.Put(
		taskhub.Instance{ID: id, Status: taskhub.Running, Created: at, CustomStatus: token(), History: []taskhub.Event{
			started, taskhub.TaskScheduled(at, token()), taskhub.FutureEvent(at, token()),
		}},
		taskhub.Instance{ID: id + ":scheduled", Status: taskhub.Pending, Created: at.Add(100 * time.Millisecond), Input: token()},
		taskhub.Instance{ID: id + ":done", Status: taskhub.Completed, Created: at.Add(-time.Hour), Output: token(), Future: token(), History: []taskhub.Event{
			started, taskhub.EventRaised(at, `{"saved":`+strconv.Quote(token())+`}`),
		}},
		taskhub.Instance{ID: id + ":failed", Status: taskhub.Failed, Created: at.Add(-2 * time.Hour), StackTrace: token(), History: []taskhub.Event{
			started, taskhub.TaskCompleted(at, token()),
		}},
		taskhub.Instance{ID: id + ":expired", Status: taskhub.Completed, Created: at.Add(-time.Minute), Expired: true, History: []taskhub.Event{started}})
	hub.PutEntities(taskhub.Entity{ID: "@cart@" + id, Modified: at, State: token()})
}

// NewName returns a name as the SDKs give one.
func NewName() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

// Present lists the container with the SDK alone, as a check that shares no code with the collector.
func Present(ctx context.Context, payloads *container.Client) (map[string]bool, error) {
	names := map[string]bool{}
	for pager := payloads.NewListBlobsFlatPager(nil); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, item := range page.Segment.BlobItems {
			names[*item.Name] = true
		}
	}
	return names, nil
}
