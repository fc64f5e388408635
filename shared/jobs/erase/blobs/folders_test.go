package blobs_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/blobs"
	"sexton/shared/jobs/erase/task"
	"sexton/shared/testbed/blobserver"
)

// lake is a container of an account with a hierarchical namespace, which Azurite lacks.
type lake struct {
	mu sync.Mutex
	// kinds holds "file" or "directory" for each path.
	kinds    map[string]string
	leased   string
	pageSize int
	// slash is what a slash sorts as.
	slash string
}

func newLake(pageSize int, slash string, files ...string) *lake {
	l := &lake{kinds: map[string]string{}, pageSize: pageSize, slash: slash}
	for _, file := range files {
		for i, char := range file {
			if char == '/' {
				l.kinds[file[:i]] = "directory"
			}
		}
		if !strings.HasSuffix(file, "/") {
			l.kinds[file] = "file"
		}
	}
	return l
}

func (l *lake) paths() []string {
	return slices.SortedFunc(maps.Keys(l.kinds), l.compare)
}

func (l *lake) compare(a, b string) int {
	return strings.Compare(strings.ReplaceAll(a, "/", l.slash), strings.ReplaceAll(b, "/", l.slash))
}

func (l *lake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	name := strings.TrimPrefix(r.URL.Path, "/account/files/")
	switch {
	case r.Method == http.MethodGet:
		l.list(w, r.URL.Query().Get("prefix"), r.URL.Query().Get("marker"))
	case name == l.leased:
		blobserver.Refuse(w, http.StatusPreconditionFailed, "LeaseIdMissing")
	case l.kinds[name] == "directory" && r.Header.Get("X-Ms-Delete-Snapshots") != "":
		blobserver.Refuse(w, http.StatusBadRequest, "OperationNotSupportedOnDirectory")
	case slices.ContainsFunc(l.paths(), func(path string) bool { return strings.HasPrefix(path, name+"/") }):
		blobserver.Refuse(w, http.StatusConflict, "DirectoryIsNotEmpty")
	default:
		delete(l.kinds, name)
		w.WriteHeader(http.StatusAccepted)
	}
}

func (l *lake) list(w http.ResponseWriter, prefix, marker string) {
	paths := slices.DeleteFunc(l.paths(), func(path string) bool { return !strings.HasPrefix(path, prefix) || l.compare(path, marker) < 0 })
	next := ""
	if len(paths) > l.pageSize {
		paths, next = paths[:l.pageSize], paths[l.pageSize]
	}
	fmt.Fprint(w, "<EnumerationResults><Blobs>")
	for _, path := range paths {
		fmt.Fprintf(w, "<Blob><Name>%s</Name><Properties><ResourceType>%s</ResourceType></Properties></Blob>", path, l.kinds[path])
	}
	fmt.Fprintf(w, "</Blobs><NextMarker>%s</NextMarker></EnumerationResults>", next)
}

var tree = []string{"t1/a/b/c/deep.txt", "t1/a/b.txt", "t1/a.txt", "t1/a-b/empty/", "t1/z/y/x/", "t10/a/b.txt"}

func TestFoldersGoAfterTheirContentInOnePass(t *testing.T) {
	for _, slash := range []string{"/", "\x00"} {
		for _, pageSize := range []int{1, 2, 3, 500} {
			container := newLake(pageSize, slash, tree...)
			prefix := serve(t, container)
			counted, err := prefix.Count(t.Context(), tenant(t, "t1"))
			require.NoError(t, err)
			erased, err := pass(t, prefix, "t1")
			require.NoError(t, err)
			assert.Equal(t, task.Tally{Found: counted.Found, Deleted: 11}, erased)
			assert.Equal(t, []string{"t1", "t10", "t10/a", "t10/a/b.txt"}, container.paths())
		}
	}
}

func TestAFileThatStaysKeepsOnlyItsOwnFolders(t *testing.T) {
	container := newLake(2, "/", tree[:5]...)
	container.leased = "t1/a/b/c/deep.txt"
	erased, err := pass(t, serve(t, container), "t1")
	assert.True(t, fault.Is(err, blobs.Leased), err)
	assert.Equal(t, task.Tally{Found: 11, Deleted: 7, Refused: 1}, erased)
	assert.Equal(t, []string{"t1", "t1/a", "t1/a/b", "t1/a/b/c", "t1/a/b/c/deep.txt"}, container.paths())
}
