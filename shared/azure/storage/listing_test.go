package storage

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAListingLosesOnlyThePropertiesThatWereNotAskedFor(t *testing.T) {
	keep := func(listing string) string { return string(keepProperties([]byte(listing), []string{"Etag"})) }
	const blob = "<Blob><Name>&lt;Properties></Name><Properties><A>1</A><B /><Etag>x&gt;</Etag><C/><Etags>y</Etags></Properties><Metadata><A>2</A></Metadata></Blob>"
	const lean = "<Blob><Name>&lt;Properties></Name><Properties><Etag>x&gt;</Etag></Properties><Metadata><A>2</A></Metadata></Blob>"
	assert.Equal(t, lean+lean, keep(blob+blob))
	for _, unchanged := range []string{
		"",
		"<Metadata><Properties>v</Properties><managed_by>other</managed_by></Metadata>",
		"<Metadata><Properties></Properties><managed_by>other</managed_by></Metadata>",
		"<Properties><Nested><A>1</A></Nested><B>2</B></Properties>",
		`<Properties><A b="c">1</A></Properties>`,
		"<Name><![CDATA[<Properties><A>1</A>]]></Name>",
	} {
		assert.Equal(t, unchanged, keep(unchanged))
	}
	for length := range len(blob) {
		assert.False(t, strings.HasSuffix(keep(blob[:length]), "</Blob>"), "a reply that is cut off stays so")
	}
}
