package collecttest

import (
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"sexton/shared/testbed/cli"
)

func (h *fixture) applyInto(stdout *os.File, more ...string) (stderr string) {
	command := h.StartWith(cli.Options{Stdout: stdout}, applyArgs(more...)...)
	assert.Equal(h, 130, command.Wait())
	return command.Stderr.String()
}

func TestApplyShowsItsUndoCommandWhenTheDiskIsFull(t *testing.T) {
	h := newFixture(t, 2)
	h.plan()
	stderr := h.applyInto(h.FullDisk())
	assert.Regexp(t, `(?s)Deleted.*sexton restore.*standard output cannot be written: no space left on device`, stderr)
	assert.NotContains(t, stderr, "TMPDIR")
}

func TestApplyStopsAndShowsItsUndoCommandWhenItsPipeCloses(t *testing.T) {
	h := newFixture(t, 100)
	h.plan()
	reader, writer := h.Pipe()
	h.onDelete(func(http.ResponseWriter, string) bool {
		reader.Close()
		return true
	})
	assert.Regexp(t, `(?s)Deleted.*sexton restore.*standard output cannot be written: broken pipe`, h.applyInto(writer, "--delete-rate", "2"))
	assert.Less(t, len(h.gone()), len(h.orphans()))
}
