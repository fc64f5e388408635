// Package payload owns the payload account: tokens, the scope, the
// ownership-checked delete, and the upload that writes the marker.
package payload

import (
	"cmp"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"sexton/shared/azure/state"
	"sexton/shared/azure/storage"
)

// MaxTokenSize is the longest token that is read.
const MaxTokenSize = 16 << 10

const (
	v1Prefix = "blob:v1:"
	v2Prefix = "blob:v2:"
)

// location is a blob inside the scope. A token only chooses among the
// configured accounts: no part of it becomes a request's host.
type location struct {
	account         int
	container, name string
}

// Scope is where blobs may be deleted.
type Scope struct {
	accounts      []url.URL
	container     string
	allContainers bool
}

// Scope returns where these settings allow deletes.
func (s Settings) Scope() Scope {
	scope := Scope{container: s.Container, allContainers: s.AllContainers}
	for _, account := range s.Accounts {
		scope.accounts = append(scope.accounts, account.Endpoint)
	}
	return scope
}

// Covers reports whether a token's blob is in the scope.
func (s Scope) Covers(token string) bool {
	_, cause := s.locate(token)
	return cause == ""
}

// locate returns the blob that token names, or the cause why no request may be sent.
func (s Scope) locate(token string) (location, Cause) {
	address, cause := parseToken(token)
	if cause != "" {
		return location{}, cause
	}
	// The path is split before it is decoded, so that %2F stays inside its segment.
	path := cmp.Or(address.RawPath, address.EscapedPath())
	account := slices.IndexFunc(s.accounts, func(endpoint url.URL) bool {
		return sameOrigin(address, &endpoint) && (path == endpoint.Path || strings.HasPrefix(path, endpoint.Path+"/"))
	})
	if account >= 0 {
		path = strings.TrimPrefix(path, s.accounts[account].Path)
	}
	rawContainer, rawName, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	container, containerErr := url.PathUnescape(rawContainer)
	name, nameErr := url.PathUnescape(rawName)
	switch {
	case containerErr != nil || nameErr != nil || container == "" || name == "" || !utf8.ValidString(name):
		return location{}, MalformedToken
	case reachesAnotherBlob(name):
		return location{}, UnsafeName
	case account < 0 || !s.holds(container):
		return location{}, OutOfScope
	}
	return location{account: account, container: container, name: name}, ""
}

func parseToken(token string) (*url.URL, Cause) {
	switch {
	case len(token) > MaxTokenSize:
		return nil, OversizedToken
	case strings.HasPrefix(token, v1Prefix):
		return nil, LegacyToken
	case !strings.HasPrefix(token, v2Prefix):
		return nil, UnknownPrefix
	}
	text := withoutQuery(token[len(v2Prefix):])
	address, err := url.Parse(text)
	// .NET drops a space at the end, so such a token could mean either of two blobs.
	if err != nil || strings.HasSuffix(text, " ") || address.User != nil || address.Hostname() == "" || defaultPort(address.Scheme) == "" {
		return nil, MalformedToken
	}
	return address, ""
}

func withoutQuery(text string) string {
	if end := strings.IndexAny(text, "?#"); end >= 0 {
		return text[:end]
	}
	return text
}

func defaultPort(scheme string) string {
	switch scheme {
	case "https":
		return "443"
	case "http":
		return "80"
	default:
		return ""
	}
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) &&
		cmp.Or(a.Port(), defaultPort(a.Scheme)) == cmp.Or(b.Port(), defaultPort(b.Scheme))
}

// reachesAnotherBlob knows that storage reads a backslash as a slash, and that
// anything on the way may resolve dot segments.
func reachesAnotherBlob(name string) bool {
	for segment := range strings.SplitSeq(name, "/") {
		if segment == "." || segment == ".." {
			return true
		}
	}
	return strings.Contains(name, `\`)
}

func (s Scope) holds(container string) bool {
	return container != state.Container && (container == s.container || (s.allContainers && storage.ValidContainerName(container)))
}

// NameOf returns the blob's name in a token, without its account and container,
// for searching. It is "" if the token does not parse.
func NameOf(token string) string {
	if rest, isV1 := strings.CutPrefix(token, v1Prefix); isV1 {
		_, name, _ := strings.Cut(rest, ":")
		return name
	}
	_, name := split(token)
	return name
}

// containerPath matches what may be logged and stored of a token.
var containerPath = regexp.MustCompile(`^[A-Za-z0-9.:\[\]-]{1,260}(/[a-z0-9-]{3,63}){1,2}$`)

// ContainerOf returns the host and container that a token points to, or "" if they are not well formed.
func ContainerOf(token string) string {
	if container, _ := split(token); containerPath.MatchString(container) {
		return container
	}
	return ""
}

// CoversContainer reports whether a container from [ContainerOf] is in the scope.
func (s Scope) CoversContainer(container string) bool {
	return slices.ContainsFunc(s.accounts, func(account url.URL) bool { return s.Covers(v2Prefix + account.Scheme + "://" + container + "/any") })
}

// split reads a v2 token without knowing its account.
func split(token string) (container, name string) {
	address, cause := parseToken(token)
	if cause != "" {
		return "", ""
	}
	segments := 2
	// An emulator's paths begin with the account.
	if host := address.Hostname(); net.ParseIP(host) != nil || !strings.Contains(host, ".") {
		segments++
	}
	path := strings.SplitN(strings.TrimPrefix(address.Path, "/"), "/", segments)
	if len(path) < segments {
		return "", ""
	}
	return address.Host + "/" + strings.Join(path[:segments-1], "/"), path[segments-1]
}

// Redact returns a token as it may be stored or listed: without query,
// fragment or user info, which can hold secrets, and cut to the size limit.
func Redact(token string) string {
	token = strings.ToValidUTF8(token, "\uFFFD")
	kept := withoutQuery(token)
	if head, rest, isURL := strings.Cut(kept, "//"); isURL {
		authority, _, hasPath := strings.Cut(rest, "/")
		_, err := url.Parse("//" + authority)
		// A password with a slash or a question mark in it does not parse, and
		// then only the last "@" tells where it ends.
		switch {
		case err == nil && hasPath:
			rest = rest[strings.LastIndex(authority, "@")+1:]
		case strings.Contains(token[len(kept):], "@"):
			rest = ""
		default:
			rest = rest[strings.LastIndex(rest, "@")+1:]
		}
		kept = head + "//" + rest
	}
	if len(kept) > MaxTokenSize {
		kept = strings.ToValidUTF8(kept[:MaxTokenSize], "")
	}
	return kept
}
