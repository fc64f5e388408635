package purgetest

import (
	"archive/zip"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/checkout"
	"sexton/shared/testbed/rig"
)

func TestZipDrainsABacklogOutsideTheCheckout(t *testing.T) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("the zip holds a linux/amd64 binary")
	}
	checkout.StagedFor(t)
	dist, unpacked := t.TempDir(), t.TempDir()
	require.NoError(t, checkout.Make("package", "DIST="+dist))
	archive, err := zip.OpenReader(filepath.Join(dist, "sexton.zip"))
	require.NoError(t, err)
	defer func() { require.NoError(t, archive.Close()) }()
	// CopyFS keeps the run bit only if the zip has it.
	require.NoError(t, os.CopyFS(unpacked, archive))

	b := start(t, rig.Options{})
	b.Seed(rig.Mix{rig.Owned: 1500, rig.Foreign: 10})
	b.App = unpacked
	b.StartHost(nil)
	require.NoError(t, b.AwaitReported(b.Ctx))
	require.NoError(t, b.Verify(b.Ctx))
}
