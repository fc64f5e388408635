package collecttest

import (
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/cli"
)

func (h *harness) applyInto(stdout *os.File, more ...string) (stderr string) {
	defer stdout.Close()
	command, err := cli.StartInto(stdout, nil, h.dir, h.settings, applyArgs(more...)...)
	require.NoError(h, err)
	defer command.Kill()
	assert.Equal(h, 130, command.Wait())
	return command.Stderr.String()
}

func TestApplyShowsItsUndoCommandWhenTheDiskIsFull(t *testing.T) {
	h := newHarness(t, 2)
	h.plan()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	require.NoError(t, err)
	stderr := h.applyInto(full)
	assert.Regexp(t, `(?s)Deleted.*sexton restore.*standard output cannot be written: no space left on device`, stderr)
	assert.NotContains(t, stderr, "TMPDIR")
}

func TestApplyStopsAndShowsItsUndoCommandWhenItsPipeCloses(t *testing.T) {
	h := newHarness(t, 100)
	h.plan()
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	h.onDelete(func(http.ResponseWriter, string) bool {
		reader.Close()
		return true
	})
	assert.Regexp(t, `(?s)Deleted.*sexton restore.*standard output cannot be written: broken pipe`, h.applyInto(writer, "--delete-rate", "2"))
	assert.Less(t, len(h.gone()), len(h.orphans()))
}
