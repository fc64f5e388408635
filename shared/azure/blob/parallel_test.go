package blob

import (
	"cmp"
	"fmt"
	"html"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf16"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
)

const (
	roundTrip = 25 * time.Millisecond
	perBlob   = 100 * time.Microsecond
)

// service answers listings without a network, so that its delays can pass on a fake clock.
type service struct {
	names []string
	order func(a, b string) int
	// alter may change a request's query, or return a status to fail it with.
	alter          func(request int64, r *http.Request) int
	shortPages     bool
	requests, sent atomic.Int64
}

func (s *service) Do(r *http.Request) (*http.Response, error) {
	request := s.requests.Add(1)
	reply := &http.Response{StatusCode: http.StatusOK, Request: r, Header: http.Header{}, Body: http.NoBody}
	if s.alter != nil {
		if reply.StatusCode = cmp.Or(s.alter(request, r), http.StatusOK); reply.StatusCode != http.StatusOK {
			return reply, nil
		}
	}
	query := r.URL.Query()
	first := sort.Search(len(s.names), func(i int) bool { return s.order(s.names[i], query.Get("startFrom")) >= 0 })
	if marker, _, continued := strings.Cut(query.Get("marker"), "-"); continued {
		first, _ = strconv.Atoi(marker)
	}
	size, _ := strconv.Atoi(query.Get("maxresults"))
	if s.shortPages && request%3 == 0 {
		size = int(request) % 2
	}
	end := min(first+size, len(s.names))
	var body strings.Builder
	for _, name := range s.names[first:end] {
		body.WriteString("<Blob><Name>" + html.EscapeString(name) + "</Name></Blob>")
	}
	marker := ""
	if end < len(s.names) {
		marker = fmt.Sprint(end, "-", request)
	}
	s.sent.Add(int64(end - first))
	time.Sleep(roundTrip + time.Duration(end-first)*perBlob)
	reply.Body = io.NopCloser(strings.NewReader("<EnumerationResults><Blobs>" + body.String() + "</Blobs><NextMarker>" + marker + "</NextMarker></EnumerationResults>"))
	return reply, r.Context().Err()
}

func (s *service) client(t *testing.T) *container.Client {
	if s.order == nil {
		s.order = strings.Compare
	}
	slices.SortFunc(s.names, s.order)
	s.names = slices.Compact(s.names)
	client, err := container.NewClientWithNoCredential("http://127.0.0.1/account/files", &container.ClientOptions{
		ClientOptions: azcore.ClientOptions{Transport: s, Retry: policy.RetryOptions{MaxRetries: -1}},
	})
	require.NoError(t, err)
	return client
}

func (s *service) listsEachOnce(t *testing.T, pageSize int32) {
	var listed []string
	for page, err := range Parallel(t.Context(), s.client(t), Query{PageSize: pageSize}) {
		require.NoError(t, err)
		for _, item := range page {
			listed = append(listed, *item.Name)
		}
	}
	slices.SortFunc(listed, s.order)
	require.True(t, slices.Equal(s.names, listed), "%d names were listed as %d", len(s.names), len(listed))
}

func hexName(seed int) string {
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	return fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64())
}

func namesOf(count int, name func(i int) string) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = name(i)
	}
	return names
}

func TestRangesAreListedSideBySideWhateverTheNames(t *testing.T) {
	const blobs, pageSize = 6000, 50
	for distribution, name := range map[string]func(i int) string{
		"hex":               hexName,
		"a long prefix":     func(i int) string { return strings.Repeat("orchestration-", 5) + "/" + hexName(i) },
		"counted instances": func(i int) string { return fmt.Sprintf("order-%09d/%s", i/3, hexName(i)) },
		"large instances":   func(i int) string { return hexName(-i/75) + "/" + hexName(i) },
		"not ASCII":         func(i int) string { return fmt.Sprintf("заказ😀%c%c/%s", 0x4E00+i%97*31, 'а'+i%32, hexName(i)) },
		"capitals":          func(i int) string { return fmt.Sprintf("%c%c/%s", 'A'+i%26, 'A'+i/26%26, hexName(i)) },
		"far clusters":      func(i int) string { return []string{"", "@counter@", "Z/Z/Z/Z/Z/", "~~~~"}[i%4] + hexName(i) },
	} {
		synctest.Test(t, func(t *testing.T) {
			s, started := &service{names: namesOf(blobs, name)}, time.Now()
			s.listsEachOnce(t, pageSize)
			serial := blobs/pageSize*roundTrip + blobs*perBlob
			assert.Less(t, time.Since(started), serial/2, distribution)
		})
	}
}

func TestEachBlobIsListedOnceInAnyOrderThatStorageMayUse(t *testing.T) {
	orders := []func(a, b string) int{
		strings.Compare,
		func(a, b string) int { return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b))) },
		func(a, b string) int {
			return strings.Compare(strings.ReplaceAll(a, "/", "\x00"), strings.ReplaceAll(b, "/", "\x00"))
		},
	}
	characters := []rune(" &+-./0a\uE000\uFF21😀")
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 2))
		names := namesOf(random.IntN(400), func(int) string {
			name := make([]rune, 1+random.IntN(6))
			for i := range name {
				name[i] = characters[random.IntN(len(characters))]
			}
			return string(name)
		})
		synctest.Test(t, func(t *testing.T) {
			(&service{names: names, order: orders[seed%3], shortPages: seed%2 == 0}).listsEachOnce(t, 2+random.Int32N(8))
		})
	}
}

func TestAServiceWithoutStartFromIsListedInOneRange(t *testing.T) {
	for _, status := range []int{0, http.StatusBadRequest} {
		synctest.Test(t, func(t *testing.T) {
			s := &service{names: namesOf(500, hexName), alter: func(_ int64, r *http.Request) int {
				query := r.URL.Query()
				if !query.Has("startFrom") {
					return 0
				}
				query.Del("startFrom")
				r.URL.RawQuery = query.Encode()
				return status
			}}
			s.listsEachOnce(t, 10)
			assert.EqualValues(t, 51, s.requests.Load())
		})
	}
}

func TestABriefFailureIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		(&service{names: namesOf(500, hexName), alter: func(request int64, _ *http.Request) int {
			return map[int64]int{1: 503, 3: 500, 9: 503, 10: 503}[request]
		}}).listsEachOnce(t, 10)
	})
}

// A goroutine that outlives the loop would fail these under synctest.
func TestOneFailedRangeFailsTheListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{names: namesOf(500, hexName), alter: func(request int64, _ *http.Request) int { return map[int64]int{9: 403}[request] }}
		var last error
		for _, err := range Parallel(t.Context(), s.client(t), Query{PageSize: 10}) {
			require.NoError(t, last)
			last = err
		}
		assert.Equal(t, fault.Denied, fault.Of(last).Cause)
	})
}

func TestLeavingTheLoopEndsEveryRange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, pages := &service{names: namesOf(5000, hexName)}, 0
		for _, err := range Parallel(t.Context(), s.client(t), Query{PageSize: 10}) {
			require.NoError(t, err)
			if pages++; pages == 10 {
				break
			}
		}
		assert.Less(t, s.sent.Load(), int64(500))
	})
}
