package blobs_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/storage"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/blobs"
	"sexton/shared/jobs/erase/task"
	"sexton/shared/testbed/azurite"
)

type version struct {
	name, id               string
	current, held, deleted bool
}

// versioned is a container with versioning, soft delete and legal holds, which
// Azurite lacks. It gives pages of two, and keeps its versions in order.
type versioned struct {
	mu         sync.Mutex
	versions   []*version
	softDelete bool
	// denyAfter refuses every delete after that many, unless it is zero.
	denyAfter, deletes int
}

func (c *versioned) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.Method == http.MethodGet {
		c.list(w, r)
		return
	}
	status, code := c.remove(strings.TrimPrefix(r.URL.Path, "/account/files/"), r.URL.Query().Get("versionid"))
	w.Header().Set("x-ms-error-code", code)
	w.WriteHeader(status)
}

func (c *versioned) list(w http.ResponseWriter, r *http.Request) {
	query, listed, last := r.URL.Query(), 0, ""
	fmt.Fprint(w, "<EnumerationResults><Blobs>")
	for _, v := range c.versions {
		shown := (v.current || strings.Contains(query.Get("include"), "versions")) &&
			(!v.deleted || c.softDelete && strings.Contains(query.Get("include"), "deleted"))
		if shown && listed < 2 && strings.HasPrefix(v.name, query.Get("prefix")) && v.name+v.id > query.Get("marker") {
			fmt.Fprintf(w, "<Blob><Name>%s</Name><VersionId>%s</VersionId><IsCurrentVersion>%t</IsCurrentVersion>"+
				"<Deleted>%t</Deleted><Properties><Etag>0x1</Etag></Properties></Blob>", v.name, v.id, v.current, v.deleted)
			listed, last = listed+1, v.name+v.id
		}
	}
	fmt.Fprintf(w, "</Blobs><NextMarker>%s</NextMarker></EnumerationResults>", last)
}

func (c *versioned) remove(name, id string) (status int, code string) {
	at := slices.IndexFunc(c.versions, func(v *version) bool {
		return v.name == name && !v.deleted && (v.id == id || id == "" && v.current)
	})
	if c.deletes++; c.denyAfter > 0 && c.deletes > c.denyAfter {
		return http.StatusForbidden, "AuthorizationPermissionMismatch"
	}
	if at < 0 {
		return http.StatusNotFound, "BlobNotFound"
	}
	v := c.versions[at]
	switch {
	case id == "":
		v.current = false
	case v.current:
		return http.StatusForbidden, "OperationNotAllowedOnRootBlob"
	case v.held:
		return http.StatusConflict, "BlobImmutableDueToLegalHold"
	default:
		v.deleted = true
	}
	return http.StatusAccepted, ""
}

func serve(t *testing.T, handler http.Handler) *blobs.Prefix {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return newPrefix(t, azurite.ConnectionString(storage.Blob, server.URL+"/account"), "files")
}

func history() []*version {
	return []*version{
		{name: "t1/a", id: "1"}, {name: "t1/a", id: "2"}, {name: "t1/a", id: "3", current: true},
		{name: "t1/deleted-earlier", id: "1"}, {name: "t1/z", id: "1", current: true}, {name: "t2/a", id: "1", current: true},
	}
}

func TestEveryVersionGoes(t *testing.T) {
	container := &versioned{versions: history()}
	prefix := serve(t, container)
	for _, want := range []task.Tally{{Found: 5, Deleted: 5}, {}} {
		erased, err := pass(t, prefix, "t1")
		require.NoError(t, err)
		assert.Equal(t, want, erased)
	}
	for _, v := range container.versions {
		assert.Equal(t, v.name != "t2/a", v.deleted, v.name)
	}
}

func TestWhatSoftDeleteKeepsIsSaid(t *testing.T) {
	prefix := serve(t, &versioned{versions: history(), softDelete: true})
	for _, want := range []task.Tally{{Found: 5, Deleted: 5}, {SoftDeleted: 5}} {
		erased, err := pass(t, prefix, "t1")
		require.NoError(t, err)
		assert.Equal(t, want, erased)
	}
}

func TestWhatALegalHoldKeepsIsSaid(t *testing.T) {
	container := &versioned{versions: history()}
	container.versions[0].held = true
	erased, err := pass(t, serve(t, container), "t1")
	assert.Equal(t, &fault.Error{Service: "storage", Cause: blobs.Immutable, Status: 409, Code: "BlobImmutableDueToLegalHold"}, fault.Public(err))
	assert.Equal(t, task.Tally{Found: 5, Deleted: 4, Refused: 1}, erased)
}

func TestAnOutageEndsThePassAndKeepsItsCount(t *testing.T) {
	erased, err := pass(t, serve(t, &versioned{versions: history(), denyAfter: 1}), "t1")
	assert.True(t, fault.Is(err, fault.Denied), err)
	assert.Equal(t, task.Tally{Found: 2, Deleted: 1}, erased)
}

func TestAReplyThatIsNoListingOfThePrefixIsNotBelieved(t *testing.T) {
	for _, body := range []string{
		"", "<html>Sign in</html>", "<EnumerationResults><Blobs>",
		"<EnumerationResults><Blobs><Blob><Name>t2/a</Name></Blob></Blobs></EnumerationResults>",
	} {
		_, err := pass(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, http.MethodGet, r.Method)
			fmt.Fprint(w, body)
		})), "t1")
		assert.True(t, fault.Is(err, fault.BadReply), "%q: %v", body, err)
	}
}

func TestANameWithDotDotIsDeletedOnlyUnderItsETag(t *testing.T) {
	erased, err := pass(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprint(w, `<EnumerationResults><Blobs><Blob><Name>t1/../t2/a</Name><Properties><Etag>0x1</Etag></Properties></Blob>`+
				`<Blob><Name>t1/..\t2\b</Name></Blob></Blobs></EnumerationResults>`)
			return
		}
		assert.Equal(t, `"0x1"`, r.Header.Get("If-Match"))
		w.WriteHeader(http.StatusPreconditionFailed)
	})), "t1")
	assert.ErrorContains(t, err, "UnsafeName")
	assert.Equal(t, task.Tally{Found: 2, Refused: 1}, erased)
}
