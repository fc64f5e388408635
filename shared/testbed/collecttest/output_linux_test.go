package collecttest

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/cli"
)

func TestApplyShowsItsUndoCommandWhenTheDiskIsFull(t *testing.T) {
	h := newHarness(t, 2)
	h.plan()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	require.NoError(t, err)
	defer full.Close()
	command, err := cli.StartInto(full, nil, h.dir, h.settings, applyArgs()...)
	require.NoError(t, err)
	defer command.Kill()
	assert.Equal(t, 130, command.Wait())
	assert.Regexp(t, `(?s)Deleted.*sexton restore.*standard output cannot be written: no space left on device`, command.Stderr.String())
	assert.NotContains(t, command.Stderr.String(), "TMPDIR")
}
