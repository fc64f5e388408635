package scan

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"strings"

	"sexton/shared/durable/scheduler"
)

const (
	nameDigits = 32

	v1Prefix = "blob:v1:"
	v2Prefix = "blob:v2:"
	// wrappedPrefix starts the Go SDK's third form: base64url of JSON with a location.
	wrappedPrefix = "durabletask-payload:v1:"
)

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
			if quoted && scheduler.StartsAsToken(text[at:]) && !knownVersion(text[at:]) {
				return true
			}
		}
	}
	return false
}

// reference is a token, without any wrapper, and the name that it gives its blob.
type reference struct{ token, name string }

// referenceIn reads a token. The result has a name only if the blob lies in a container
// of that name. Hosts are not compared: one account has several.
func referenceIn(container, token string) (to reference, readable bool) {
	token = string(scheduler.WithoutEnvelope([]byte(token)))
	if encoded, isWrapped := strings.CutPrefix(token, wrappedPrefix); isWrapped {
		var wrapped struct{ Location string }
		if json.Unmarshal(unwrap([]byte(encoded)), &wrapped) != nil || wrapped.Location == "" {
			return reference{}, false
		}
		if token = wrapped.Location; !scheduler.StartsAsToken([]byte(token)) {
			token = v2Prefix + token
		}
		return referenceIn(container, token)
	}
	if !knownVersion([]byte(token)) {
		return reference{}, false
	}
	if name, isHere := strings.CutPrefix(token, v1Prefix+container+":"); isHere {
		return reference{token, name}, true
	}
	address, err := url.Parse(strings.TrimPrefix(token, v2Prefix))
	if err != nil {
		return reference{}, true
	}
	path := strings.TrimPrefix(address.Path, "/")
	// An emulator's path starts with the account.
	_, belowAccount, _ := strings.Cut(path, "/")
	for _, path := range []string{path, belowAccount} {
		if name, isHere := strings.CutPrefix(path, container+"/"); isHere {
			return reference{token, name}, true
		}
	}
	return reference{}, true
}
