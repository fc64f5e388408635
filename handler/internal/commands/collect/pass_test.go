package collectcmd

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"sexton/shared/jobs/collect/scan"
)

func TestProgressHasAnEstimateWhereATotalIsKnown(t *testing.T) {
	var since time.Time
	for want, at := range map[string]scan.Position{
		"0 blobs listed": {},
		"1,000 blobs listed of about 4,000, about 30s left":    {Done: 1000, Total: 4000},
		"hub a: 7 instances found":                             {Stage: scan.FindingInstances, Hub: "a", Done: 7},
		"hub a: 100 of 1,000 histories read, about 1m30s left": {Stage: scan.ReadingHistories, Hub: "a", Done: 100, Total: 1000},
		"deleting: 5 of 10 blobs done, about 10s left":         {Stage: scan.Deleting, Done: 5, Total: 10},
	} {
		assert.Equal(t, want, describeProgress(at, since.Add(10*time.Second)))
	}
}
