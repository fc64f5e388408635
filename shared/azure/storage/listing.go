package storage

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
)

type keptProperties struct{}

// WithListedProperties returns a context under which a listing of blobs gives
// only those properties, named as in its XML. Parsing the rest would take more
// than half of a large listing's processor time.
func WithListedProperties(ctx context.Context, names []string) context.Context {
	return context.WithValue(ctx, keptProperties{}, names)
}

type listedPropertiesPolicy struct{}

func (listedPropertiesPolicy) Do(request *policy.Request) (*http.Response, error) {
	response, err := request.Next()
	kept, asked := request.Raw().Context().Value(keptProperties{}).([]string)
	if err != nil || !asked || response.StatusCode != http.StatusOK {
		return response, err
	}
	body, err := runtime.Payload(response)
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(keepProperties(body, kept)))
	return response, nil
}

// keepProperties drops the other plain elements of each Properties, in place. From
// the first thing that is no plain element, it leaves that blob to the parser.
func keepProperties(listing []byte, kept []string) []byte {
	start := []byte("<Properties>")
	// Only inside these can that text be something else than a tag.
	if bytes.Contains(listing, []byte("<!")) {
		return listing
	}
	out, rest := listing[:0], listing
	for {
		at := bytes.Index(rest, start)
		if at < 0 {
			return append(out, rest...)
		}
		out, rest = append(out, rest[:at+len(start)]...), rest[at+len(start):]
		for name, length := plainElement(rest); length > 0; name, length = plainElement(rest) {
			if slices.Contains(kept, string(name)) {
				out = append(out, rest[:length]...)
			}
			rest = rest[length:]
		}
	}
}

// plainElement measures the <A>text</A> or <A /> with which text starts. The length is zero if there is none.
func plainElement(text []byte) (name []byte, length int) {
	end := bytes.IndexByte(text, '>')
	if end < 2 || text[0] != '<' || text[1] == '/' {
		return nil, 0
	}
	name = text[1:end]
	if empty, isEmpty := bytes.CutSuffix(name, []byte("/")); isEmpty {
		return bytes.TrimSpace(empty), end + 1
	}
	_, closing, _ := bytes.Cut(text[end:], []byte("<"))
	if len(closing) < len(name)+2 || closing[0] != '/' || !bytes.HasPrefix(closing[1:], name) || closing[len(name)+1] != '>' {
		return nil, 0
	}
	return name, len(text) - len(closing) + len(name) + 2
}
