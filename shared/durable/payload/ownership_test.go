package payload

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"sexton/shared/testbed/blobserver"
)

const hexName = "0123456789abcdef0123456789abcdef"

func TestUnmarkedPolicies(t *testing.T) {
	other := map[string]string{"managed_by": "backup", goSDKMarker: "0"}
	for _, c := range []struct {
		policy          UnmarkedPolicy
		container, name string
		metadata        map[string]string
		want            Cause
	}{
		{LeaveUnmarked, payloads, hexName, nil, Unmarked},
		{RetryUnmarked, payloads, hexName, nil, UnmarkedKept},
		{DeleteUnmarked, payloads, hexName, nil, Deleted},
		{DeleteUnmarked, payloads, "order-7/" + hexName, nil, Deleted},
		{DeleteUnmarked, payloads, "x" + hexName, nil, Unmarked},
		{DeleteUnmarked, payloads, hexName + "0", nil, Unmarked},
		{DeleteUnmarked, payloads, hexName[1:], nil, Unmarked},
		{DeleteUnmarked, payloads, hexName + "/report.pdf", nil, Unmarked},
		{DeleteUnmarked, payloads, strings.ToUpper(hexName), nil, Unmarked},
		{DeleteUnmarked, payloads, hexName, map[string]string{folderMarker: "true"}, Unmarked},
		{DeleteUnmarked, "added", hexName, nil, Unmarked},
		{DeleteUnmarked, payloads, hexName, other, OtherOwner},
		{RetryUnmarked, payloads, hexName, other, OtherOwner},
		{LeaveUnmarked, payloads, hexName, other, OtherOwner},
	} {
		f := start(t, goSDKMarker)
		f.store.unmarked, f.store.scope.allContainers = c.policy, true
		f.Put(c.container, c.name, blobserver.Blob{Metadata: c.metadata})
		outcome := checkAndDelete(background, f.store, "blob:v2:"+f.Endpoint+"/"+c.container+"/"+c.name)
		assert.Equal(t, c.want, outcome.Cause, c)
		_, exists := f.Get(c.container, c.name)
		assert.Equal(t, c.want != Deleted, exists, c)
	}
}

func TestTheStatementCoversNoAddedAccount(t *testing.T) {
	store := Store{unmarked: DeleteUnmarked, scope: Scope{container: payloads}}
	assert.True(t, store.owns(location{container: payloads, name: hexName}, nil))
	assert.False(t, store.owns(location{account: 1, container: payloads, name: hexName}, nil))
}
