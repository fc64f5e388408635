package checks

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/bus"
	"sexton/shared/durable/hub"
)

// The stand-in broker has none of these properties; the rest are tested on the built binary.
func TestQueuePropertiesNameTheirMend(t *testing.T) {
	check := queueCheck{check: resultsQueueCheck, tuning: hub.Tuning{RedeliverAfter: 5 * time.Minute}}
	for mend, queue := range map[string]bus.Properties{
		"Active":                {Lock: time.Minute},
		"without sessions":      {Lock: time.Minute, Active: true, RequiresSession: true},
		"PURGE_REDELIVER_AFTER": {Lock: time.Minute, Active: true, TimeToLive: time.Minute},
	} {
		problems := check.judge(resultsQueueCheck, queue)
		require.Len(t, problems, 1, mend)
		assert.Contains(t, problems[0].Mend, mend)
	}
}
