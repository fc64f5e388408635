package purge

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryOutcomesCounterStartsAtZero(t *testing.T) {
	source, err := os.ReadFile("../../durable/payload/outcome.go")
	require.NoError(t, err)
	declared := regexp.MustCompile(`(?m)^\t\w+ +Cause = "(\w+)"`).FindAllStringSubmatch(string(source), -1)
	require.NotEmpty(t, declared)
	for _, match := range declared {
		assert.Contains(t, countedCauses, match[1])
	}
}
