// Package tableserver is a Table service in memory, for what Azurite cannot
// show: scale, latency, the service's limits, empty pages and faults. It speaks
// the part of the protocol that Sexton and its tests use, and passes the same
// conformance suite as Azurite.
package tableserver

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"time"

	"sexton/shared/azure/storage"
	"sexton/shared/testbed/azurite"
)

// Options is how the server behaves. The zero value is quick and has no limits.
type Options struct {
	// Latency is added to every round trip.
	Latency time.Duration
	// AccountRate and PartitionRate are the entities a second, read or written,
	// above which a request gets 503 ServerBusy.
	AccountRate, PartitionRate int
	// PageSize is the most rows that a query looks at, whether they match or
	// not. Zero means 1,000.
	PageSize int
	// EmptyPageEvery makes every nth query give only a continuation token.
	EmptyPageEvery int
	// ClockBehind is how far the server's clock, in its replies and its Timestamps, is behind this machine's.
	ClockBehind time.Duration
	// Unordered returns the partitions in the order of a hash of their keys, as Cosmos DB may.
	Unordered bool
}

// LikeAzure has the service's published limits, 25 ms a round trip, and empty pages.
func LikeAzure() Options {
	return Options{Latency: 25 * time.Millisecond, AccountRate: 20_000, PartitionRate: 2_000, EmptyPageEvery: 10}
}

// Stats is what the server has done.
type Stats struct {
	// Read counts the rows that queries looked at, and Deleted the rows that went.
	Read, Deleted int
	// Requests includes the Throttled ones.
	Requests, Throttled int
}

// Server is one account, with the emulator's name and key.
type Server struct {
	options  Options
	listener *httptest.Server

	mu        sync.Mutex
	tables    map[string]*table
	writes    int64
	queries   int
	stats     Stats
	account   bucket
	intercept func(Request) Fault
	onDrop    func(table string) Fault
}

// New returns a server without a port. It is the Transport of its clients, so
// it also works on the fake clock of testing/synctest.
func New(options Options) *Server {
	return &Server{options: options, tables: map[string]*table{}}
}

// Start returns a server on a free loopback port.
func Start(options Options) *Server {
	s := New(options)
	s.listener = httptest.NewServer(s)
	return s
}

// Close ends a server that [Start] returned.
func (s *Server) Close() {
	s.listener.CloseClientConnections()
	s.listener.Close()
}

// Account returns the server's endpoint and key.
func (s *Server) Account() storage.Account {
	endpoint := url.URL{Scheme: "http", Host: "127.0.0.1:0", Path: "/" + storage.DevelopmentAccount}
	if s.listener != nil {
		endpoint.Host = s.listener.Listener.Addr().String()
	}
	return storage.Account{Endpoint: endpoint, Name: storage.DevelopmentAccount, Key: storage.DevelopmentKey}
}

// ConnectionString gives the account with its key.
func (s *Server) ConnectionString() string {
	endpoint := s.Account().Endpoint
	return azurite.ConnectionString(storage.Table, endpoint.String())
}

// Stats returns the totals so far.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats
}

// Do serves a request without a network, as an SDK's Transport.
func (s *Server) Do(request *http.Request) (*http.Response, error) {
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	recorder := httptest.NewRecorder()
	answer := s.roundTrip(request)
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	if answer.lost {
		return nil, io.ErrUnexpectedEOF
	}
	answer.write(recorder, s.now())
	response := recorder.Result()
	response.Request = request
	return response, nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	answer := s.roundTrip(request)
	if answer.lost {
		panic(http.ErrAbortHandler)
	}
	answer.write(w, s.now())
}

func (s *Server) now() time.Time { return time.Now().Add(-s.options.ClockBehind) }

// roundTrip spends half of the latency on each way. A request takes effect
// even if its sender has gone meanwhile.
func (s *Server) roundTrip(request *http.Request) reply {
	var body []byte
	if request.Body != nil {
		var err error
		if body, err = io.ReadAll(request.Body); err != nil {
			return reply{lost: true}
		}
	}
	time.Sleep(s.options.Latency / 2)
	defer time.Sleep(s.options.Latency / 2)
	s.mu.Lock()
	s.stats.Requests++
	s.mu.Unlock()
	if !signed(request) {
		return refusal{http.StatusForbidden, "AuthenticationFailed"}.reply()
	}
	return s.route(request, body)
}

func (s *Server) route(request *http.Request, body []byte) reply {
	resource := resourceOf(request.URL)
	name, key, isRow := parseRowAddress(resource)
	method := request.Method
	switch {
	case method == http.MethodPost && resource == "$batch":
		return s.serveTransaction(request.Header.Get("Content-Type"), body)
	case method == http.MethodPost && resource == "Tables":
		return s.serveCreateTable(body)
	case method == http.MethodGet && resource == "Tables":
		return s.serveTables(request.URL.Query().Get("NextTableName"))
	case method == http.MethodDelete && strings.HasPrefix(resource, "Tables('"):
		return s.serveDeleteTable(strings.TrimSuffix(strings.TrimPrefix(resource, "Tables('"), "')"))
	case method == http.MethodDelete && isRow:
		return s.serveDelete(deletion{table: name, key: key, etag: header(request, "If-Match")})
	case method == http.MethodPut && isRow:
		return s.serveWrite(name, body, &key)
	case method == http.MethodPost:
		return s.serveWrite(resource, body, nil)
	case method == http.MethodGet && strings.HasSuffix(resource, "()"):
		return s.serveQuery(strings.TrimSuffix(resource, "()"), request.URL.Query())
	default:
		return refusal{http.StatusNotImplemented, "NotImplemented"}.reply()
	}
}

func resourceOf(address *url.URL) string {
	return strings.TrimPrefix(address.Path, "/"+storage.DevelopmentAccount+"/")
}

// header ignores case: without a network, names come as the SDK spells them.
func header(request *http.Request, name string) string {
	for spelling, values := range request.Header {
		if strings.EqualFold(spelling, name) {
			return values[0]
		}
	}
	return ""
}

// signed checks a SharedKeyLite signature.
func signed(request *http.Request) bool {
	key, _ := base64.StdEncoding.DecodeString(storage.DevelopmentKey) // a constant
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(header(request, "x-ms-date") + "\n/" + storage.DevelopmentAccount + request.URL.EscapedPath()))
	return header(request, "Authorization") == "SharedKeyLite "+storage.DevelopmentAccount+":"+base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

type reply struct {
	status int
	header map[string]string
	body   []byte
	// lost breaks the connection in place of replying.
	lost bool
}

const jsonType = "application/json;odata=minimalmetadata;streaming=true;charset=utf-8"

func (r reply) write(w http.ResponseWriter, now time.Time) {
	w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
	w.Header().Set("Content-Type", jsonType)
	for name, value := range r.header {
		w.Header().Set(name, value)
	}
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body) // the client may have gone
}

// refusal is one of the service's errors. The zero refusal is none.
type refusal struct {
	status int
	code   string
}

var (
	invalidInput  = refusal{http.StatusBadRequest, "InvalidInput"}
	tableNotFound = refusal{http.StatusNotFound, "TableNotFound"}
	rowNotFound   = refusal{http.StatusNotFound, "ResourceNotFound"}
	serverBusy    = refusal{http.StatusServiceUnavailable, "ServerBusy"}
)

func (r refusal) reply() reply {
	return reply{status: r.status, header: map[string]string{"x-ms-error-code": r.code}, body: r.body("")}
}

func (r refusal) body(messagePrefix string) []byte {
	return []byte(`{"odata.error":{"code":` + quote(r.code) + `,"message":{"lang":"en-US","value":` + quote(messagePrefix+r.code+".\nRequestId:0") + `}}}`)
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}
