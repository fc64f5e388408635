package sweeptest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAYesOnTheTerminalDeletes(t *testing.T) {
	s := newSite(t)
	s.fill("p", 3, old)
	const endOfInput = "\x04"
	for _, c := range []struct {
		answer     string
		code, left int
	}{{"\n", 2, 3}, {"no\n", 2, 3}, {"yes but\n", 2, 3}, {endOfInput, 2, 3}, {" Yes\n", 0, 0}} {
		result := s.Answering(c.answer, sweepLogs()...)
		assert.Equal(t, c.code, result.Code, "%q", c.answer)
		assert.Regexp(t, `rows of Logs whose Timestamp is before \S+ \(90 days ago\)\nDelete them\?`, result.Stderr)
		assert.Len(t, s.Keys("Logs"), c.left, "%q", c.answer)
	}
}
