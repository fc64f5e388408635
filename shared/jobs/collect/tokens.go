package collect

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"strings"
)

const (
	nameDigits = 32

	v1Prefix = "blob:v1:"
	v2Prefix = "blob:v2:"
	// wrappedPrefix starts the Go SDK's third form: base64url of JSON with a location.
	wrappedPrefix = "durabletask-payload:v1:"
)

// tokenStart matches the start of a token of any version.
var tokenStart = regexp.MustCompile(`^(blob|durabletask-payload):v[0-9][0-9A-Za-z.]{0,15}:`)

// IsToken reports whether a field is a token of any version, bare or in the JSON
// in which Durable Functions for Python or Go puts one.
func IsToken(field []byte) bool { return startsAsToken(withoutEnvelope(field)) }

func startsAsToken(text []byte) bool {
	return len(text) > 0 && (text[0] == 'b' || text[0] == 'd') && tokenStart.Match(text)
}

// withoutEnvelope takes a token out of Python's JSON string, and out of Go's
// {"$durabletaskPayload":{"version":1,"reference":"…"}}. It returns any other field as it is.
func withoutEnvelope(field []byte) []byte {
	const goKey = `"$durabletaskPayload"`
	switch {
	case bytes.HasPrefix(field, []byte(`"`)) && startsAsToken(field[1:]):
		var token string
		if json.Unmarshal(field, &token) == nil {
			return []byte(token)
		}
	case bytes.HasPrefix(field, []byte("{")) && bytes.HasPrefix(bytes.TrimSpace(field[1:]), []byte(goKey)):
		for decoder := json.NewDecoder(bytes.NewReader(field)); ; {
			part, err := decoder.Token()
			if err != nil {
				break
			}
			if text, isText := part.(string); isText && startsAsToken([]byte(text)) {
				return []byte(text)
			}
		}
	}
	return field
}

func knownVersion(token []byte) bool {
	return bytes.HasPrefix(token, []byte(v1Prefix)) || bytes.HasPrefix(token, []byte(v2Prefix)) || bytes.HasPrefix(token, []byte(wrappedPrefix))
}

// hexValue is -1 for a byte that is no hex digit.
var hexValue = func() (values [256]int8) {
	for b := range values {
		values[b] = int8(max(strings.IndexByte("0123456789abcdef", byte(b)), strings.IndexByte("0123456789ABCDEF", byte(b))))
	}
	return values
}()

func (k key) shift(digit int8) key { return key{k.high<<4 | k.low>>60, k.low<<4 | uint64(digit)} }

// keyOfName accepts the names that the SDKs give: 32 hex digits in lower case,
// which Python may put after an instance's id and a slash.
func keyOfName(name string) (k key, isPayload bool) {
	digits := name[strings.LastIndexByte(name, '/')+1:]
	if len(digits) != nameDigits || strings.ContainsAny(digits, "ABCDEF") {
		return key{}, false
	}
	for i := range nameDigits {
		if hexValue[digits[i]] < 0 {
			return key{}, false
		}
		k = k.shift(hexValue[digits[i]])
	}
	return k, true
}

// findNames calls found for everything in text that could be a blob's name. It
// knows no field, so it also finds a token that was copied into JSON.
func findNames(text []byte, found func(key)) {
	// Every window of a run counts, since the byte after a token can be a hex digit.
	var window key
	run := 0
	for _, b := range text {
		if hexValue[b] < 0 {
			run = 0
			continue
		}
		window = window.shift(hexValue[b])
		if run++; run >= nameDigits {
			found(window)
		}
	}
	for {
		_, rest, isWrapped := bytes.Cut(text, []byte(wrappedPrefix))
		if !isWrapped {
			return
		}
		findNames(unwrap(rest), found)
		text = rest
	}
}

// unwrap decodes the base64url that text starts with. What follows a token may
// look like more of it, which only adds bytes at the end.
func unwrap(text []byte) []byte {
	end := bytes.IndexFunc(text, func(r rune) bool {
		return r != '-' && r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
	if end >= 0 {
		text = text[:end]
	}
	decoded, _ := base64.RawURLEncoding.AppendDecode(nil, text) // only a last, lone digit can fail, and all before it is returned
	return decoded
}

// quotesUnknownToken finds a token of an unknown version that is a string in JSON.
func quotesUnknownToken(text []byte) bool {
	for _, start := range []string{"blob:v", "durabletask-payload:v"} {
		for at := 0; ; at += len(start) {
			next := bytes.Index(text[at:], []byte(start))
			if next < 0 {
				break
			}
			at += next
			quoted := bytes.HasSuffix(text[:at], []byte(`"`)) || bytes.HasSuffix(text[:at], []byte(`\u0022`))
			if quoted && startsAsToken(text[at:]) && !knownVersion(text[at:]) {
				return true
			}
		}
	}
	return false
}

// referenceIn reads a token. The result has a name only if the blob lies in a container
// of that name. Hosts are not compared: one account has several.
func referenceIn(container, token string) (to Reference, readable bool) {
	token = string(withoutEnvelope([]byte(token)))
	if encoded, isWrapped := strings.CutPrefix(token, wrappedPrefix); isWrapped {
		var wrapped struct{ Location string }
		if json.Unmarshal(unwrap([]byte(encoded)), &wrapped) != nil || wrapped.Location == "" {
			return Reference{}, false
		}
		if token = wrapped.Location; !startsAsToken([]byte(token)) {
			token = v2Prefix + token
		}
		return referenceIn(container, token)
	}
	if !knownVersion([]byte(token)) {
		return Reference{}, false
	}
	if name, isHere := strings.CutPrefix(token, v1Prefix+container+":"); isHere {
		return Reference{token, name}, true
	}
	address, err := url.Parse(strings.TrimPrefix(token, v2Prefix))
	if err != nil {
		return Reference{}, true
	}
	path := strings.TrimPrefix(address.Path, "/")
	// An emulator's path starts with the account.
	_, belowAccount, _ := strings.Cut(path, "/")
	for _, path := range []string{path, belowAccount} {
		if name, isHere := strings.CutPrefix(path, container+"/"); isHere {
			return Reference{token, name}, true
		}
	}
	return Reference{}, true
}
