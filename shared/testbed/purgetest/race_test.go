//go:build race

package purgetest

import (
	"debug/buildinfo"
	"path/filepath"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/checkout"
)

func TestTheStagedBinaryHasTheRaceDetector(t *testing.T) {
	built, err := buildinfo.ReadFile(filepath.Join(checkout.StagedFor(t), "sexton"))
	require.NoError(t, err)
	assert.Contains(t, built.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
