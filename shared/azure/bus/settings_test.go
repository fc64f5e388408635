package bus

import (
	"testing"

	"sexton/shared/core/config"

	"github.com/stretchr/testify/assert"
)

func TestNamespaceAsThePortalShowsIt(t *testing.T) {
	for _, text := range []string{"ns.servicebus.windows.net", "sb://NS.servicebus.windows.net/", "https://ns.servicebus.windows.net:443/"} {
		assert.Equal(t, "ns.servicebus.windows.net", readNamespace(config.FromMap(map[string]string{NamespaceSetting: text}).Reader()))
	}
}
