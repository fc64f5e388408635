package payload

import (
	"flag"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"sexton/shared/azure/storage"
	"sexton/shared/core/config"
)

func TestMain(m *testing.M) {
	// Seeded unless the command line says otherwise.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "2000")
	os.Exit(m.Run())
}

// recorder is a transport on which every blob is ours. Nothing leaves the process.
type recorder struct{ requests []*http.Request }

func (r *recorder) Do(request *http.Request) (*http.Response, error) {
	r.requests = append(r.requests, request)
	response := &http.Response{StatusCode: http.StatusOK, Request: request, Body: io.NopCloser(strings.NewReader("")),
		Header: http.Header{"Etag": {`"1"`}, "X-Ms-Meta-Managed_by": {"dts"}}}
	if request.Method == http.MethodDelete {
		response.StatusCode = http.StatusAccepted
	}
	return response, nil
}

func settingsOf(t require.TestingT, values map[string]string) Settings {
	r := config.FromMap(values).Reader()
	settings := ReadSettings(r)
	require.NoError(t, r.Err())
	return settings
}

// deleteRecorded deletes with https://account.invalid/new as the scope.
func deleteRecorded(t require.TestingT, token string) (Outcome, []*http.Request) {
	var transport recorder
	options := storage.ClientOptions(1)
	options.Transport = &transport
	store, err := Open(settingsOf(t, map[string]string{
		"PAYLOAD_STORAGE_CONNECTION_STRING": "BlobEndpoint=https://account.invalid;SharedAccessSignature=sig=ours",
		ContainerSetting:                    "new",
	}), options)
	require.NoError(t, err)
	return checkAndDelete(background, store, token), transport.requests
}

const account = "blob:v2:https://account.invalid"

func TestTokensThatNameABlob(t *testing.T) {
	for token, name := range map[string]string{
		"blob:v2:https://ACCOUNT.invalid:443/new/blob": "blob",
		account + "/new/blob":                          "blob",
		account + "/new//blob":                         "/blob",
		account + "/new/blob/":                         "blob/",
		account + "/new/folder/a%20b%252Fc":            "folder/a b%2Fc",
		account + "/new/blob%23name%3Fpart":            "blob#name?part",
		account + "/new/folder%2fchild":                "folder/child",
		account + "/new/folder/.hidden":                "folder/.hidden",
		account + "/new/folder/%252e%252e/blob":        "folder/%2e%2e/blob",
		account + "/new/blob?sv=1&sig=x":               "blob",
		account + "/new/blob?snapshot=1":               "blob",
		account + "/new/blob#%zz":                      "blob",
		account + "/new/a b+я":                         "a b+я",
	} {
		outcome, requests := deleteRecorded(t, token)
		assert.Equal(t, Deleted, outcome.Cause, token)
		require.Len(t, requests, 2, token)
		for _, request := range requests {
			assert.Equal(t, "/new/"+name, request.URL.Path, token)
			assert.Equal(t, "sig=ours", request.URL.RawQuery, token)
		}
	}
}

func TestTokensThatSendNoRequest(t *testing.T) {
	for _, c := range []struct {
		cause  Cause
		tokens []string
	}{
		{UnknownPrefix, []string{"", "blob:v9:x", "BLOB:V2:https://account.invalid/new/blob", " " + account + "/new/blob"}},
		{OutOfScope, []string{
			"blob:v2:http://account.invalid/new/blob", "blob:v2:http://account.invalid:443/new/blob", account + ":8443/new/blob",
			"blob:v2:https://other.invalid/new/blob", account + ".other.invalid/new/blob",
			account + "/new-other/blob", account + "/NEW/blob", account + "/new%2f..%2fold/blob", account + "/new%2fa b/blob", account + "/../new/blob",
		}},
		{LegacyToken, []string{"blob:v1:new:blob"}},
		{MalformedToken, []string{
			"blob:v2:", "blob:v2:/new/blob", "blob:v2:ftp://account.invalid/new/blob", "blob:v2:https://user@account.invalid/new/blob",
			account, account + "/new", account + "/new/", account + "//blob", account + "/new/?blob",
			account + "/new/%zz", account + "/new/%ff", account + "/new/a\nb", account + "/new/blob ",
		}},
		{OversizedToken, []string{account + "/new/" + strings.Repeat("a", MaxTokenSize), strings.Repeat("a", 300<<10)}},
		{UnsafeName, []string{
			account + "/new/../old/blob", account + "/new/folder%2f..%2fblob", account + "/new/./blob", account + "/new/%2E%2e",
			account + `/new/a\b`, account + "/new/a%5Cb", account + "/old/../new/blob",
		}},
	} {
		for _, token := range c.tokens {
			outcome, requests := deleteRecorded(t, token)
			assert.Equal(t, c.cause, outcome.Cause, "%.80q", token)
			assert.Empty(t, requests, "%.80q", token)
		}
	}
}

func TestWiderScopes(t *testing.T) {
	const emulator = "blob:v2:http://127.0.0.1:10000/"
	development := map[string]string{"PAYLOAD_STORAGE_CONNECTION_STRING": "UseDevelopmentStorage=true"}
	all := map[string]string{"PAYLOAD_STORAGE_ACCOUNT_URI": "https://account.invalid", AllContainersSetting: "true"}
	two := map[string]string{"PAYLOAD_STORAGE_ACCOUNT_URI": "https://account.invalid", AdditionalAccountsSetting: "https://second.invalid/"}
	for _, c := range []struct {
		settings map[string]string
		token    string
		want     location
	}{
		{development, emulator + "devstoreaccount1/durabletask-payloads/a/b", location{0, "durabletask-payloads", "a/b"}},
		{development, emulator + "devstoreaccount10/durabletask-payloads/a", location{}},
		{development, emulator + "durabletask-payloads/a", location{}},
		{all, account + "/other/a", location{0, "other", "a"}},
		{all, account + "/other%2f..%2fnew/a", location{}},
		{all, account + "/$logs/a", location{}},
		{all, "blob:v2:https://second.invalid/other/a", location{}},
		{two, "blob:v2:https://second.invalid/durabletask-payloads/a", location{1, "durabletask-payloads", "a"}},
		{two, "blob:v2:https://second.invalid/other/a", location{}},
	} {
		store, err := Open(settingsOf(t, c.settings), storage.ClientOptions(1))
		require.NoError(t, err)
		got, cause := store.scope.locate(c.token)
		assert.Equal(t, c.want, got, c.token)
		assert.Equal(t, c.want == location{}, cause == OutOfScope, c.token)
	}
}

func TestARecordedAddressIsInScopeWithOrWithoutItsDefaultPort(t *testing.T) {
	store, err := Open(settingsOf(t, map[string]string{"PAYLOAD_STORAGE_ACCOUNT_URI": "https://account.invalid"}), storage.ClientOptions(1))
	require.NoError(t, err)
	for account, want := range map[string]bool{"https://account.invalid": true, "https://account.invalid:443": true, "https://account.invalid:8443": false} {
		_, inScope := store.resolve(Address{Account: account, Container: payloads, Name: "a b/c%2F"})
		assert.Equal(t, want, inScope, account)
	}
}

// checkToken holds the requests against a reading of the token that shares no code with the product's.
func checkToken(t require.TestingT, token string) {
	outcome, requests := deleteRecorded(t, token)
	require.Equal(t, len(requests) == 2, outcome.Cause == Deleted)
	if outcome.Cause != Deleted {
		require.Contains(t, []Cause{UnknownPrefix, OutOfScope, LegacyToken, MalformedToken, OversizedToken, UnsafeName}, outcome.Cause)
	}
	for _, request := range requests {
		text, _, _ := strings.Cut(token, "#")
		text, _, _ = strings.Cut(text, "?")
		parts := strings.SplitN(text, "/", 5) // scheme, "", host, container, name
		require.Len(t, parts, 5)
		require.Regexp(t, `^blob:v2:(?i:https)://(?i:account\.invalid)(:443|:)?$`, strings.Join(parts[:3], "/"))
		container, _ := url.PathUnescape(parts[3])
		name, _ := url.PathUnescape(parts[4])
		require.Equal(t, "new", container)
		require.NotEmpty(t, name)

		sent, err := url.Parse(request.URL.String())
		require.NoError(t, err)
		require.Equal(t, "https://account.invalid sig=ours", sent.Scheme+"://"+sent.Host+" "+sent.RawQuery)
		require.Equal(t, "/new/"+name, sent.Path)
		require.False(t, slices.ContainsFunc(strings.Split(name, "/"), func(s string) bool { return s == "." || s == ".." }))
		require.NotContains(t, name, `\`)
	}
}

func TestAnyTokenStaysInScopeAndNamesItsBlob(t *testing.T) {
	piece := rapid.OneOf(rapid.StringN(0, 3, -1), rapid.SampledFrom([]string{
		"/", "//", ".", "..", "%2e", "%2F", "%5c", `\`, "%25", "%", "?", "#", "@", ":", ":443", " ", "+", ";", "{blob}", "new", "/new/", "blob", "é", "\xff",
	}))
	rapid.Check(t, func(t *rapid.T) {
		start := rapid.SampledFrom([]string{account + "/new/", account + "/new", account, "blob:v2:https://", "blob:v2:", ""}).Draw(t, "start")
		checkToken(t, start+strings.Join(rapid.SliceOfN(piece, 0, 6).Draw(t, "pieces"), ""))
	})
}

func FuzzToken(f *testing.F) {
	for _, seed := range []string{account + "/new/a%2Fb?x#y", account + ":443/new/../x", "blob:v1:new:blob", "blob:v2:https://u:p@account.invalid/new/b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, token string) {
		checkToken(t, token)
		require.NotRegexp(t, `[?#]`, Redact(token))
	})
}

func TestRedact(t *testing.T) {
	for token, want := range map[string]string{
		account + "/new/a@b?sig=s3cret#s3cret":               account + "/new/a@b",
		"blob:v2:https://u:s3cret@account.invalid/new/b?a@b": account + "/new/b",
		"blob:v2:https://u:s3c/ret@account.invalid/new/b":    account + "/new/b",
		"blob:v2:https://u:s3c?ret@account.invalid/new/b":    "blob:v2:https://",
		"blob:v2:https://u:s3cret@account.invalid/new/a@b":   account + "/new/a@b",
		"blob:v1:new:blob": "blob:v1:new:blob",
		"x" + strings.Repeat("é", MaxTokenSize) + "?s=s3cret": "x" + strings.Repeat("é", MaxTokenSize/2-1),
	} {
		assert.Equal(t, want, Redact(token))
	}
}

func TestOnlyAWellFormedContainerOfATokenIsNamed(t *testing.T) {
	for token, want := range map[string]string{
		"blob:v2:https://app.blob.core.windows.net/payloads/a/b?sig=s3cret": "app.blob.core.windows.net/payloads",
		"blob:v2:http://127.0.0.1:10000/devstoreaccount1/payloads/a":        "127.0.0.1:10000/devstoreaccount1/payloads",
		"blob:v2:https://user:s3cret@app.invalid/payloads/a":                "",
		"blob:v2:https://app.invalid/%1b[2J/a":                              "",
		"blob:v2:https://app.invalid/only-a-name":                           "",
		"blob:v1:payloads:a": "",
	} {
		assert.Equal(t, want, ContainerOf(token), token)
	}
}
