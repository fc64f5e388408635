package sweeptest

import (
	"fmt"
	"testing"
	"time"

	"sexton/shared/azure/storage"
	"sexton/shared/testbed/azurite"
	"sexton/shared/testbed/harness"
	"sexton/shared/testbed/tableserver"
)

const (
	old   = 100 * 24 * time.Hour
	young = 80 * 24 * time.Hour
)

// site is a test with a table account.
type site struct {
	*harness.Test
	*tableserver.Server
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{harness.New(t), tableserver.Start(tableserver.Options{PageSize: 50, EmptyPageEvery: 7})}
	t.Cleanup(s.Close)
	s.Settings["TABLE_STORAGE_CONNECTION_STRING"] = s.ConnectionString()
	return s
}

// withState gives the site an AzureWebJobsStorage on Azurite.
func (s *site) withState() *site {
	emulator := azurite.For(s, storage.Blob)
	s.Settings["AzureWebJobsStorage"] = emulator.ConnectionString()
	return s
}

// fill adds rows of that age to a partition of Logs, and returns their keys.
func (s *site) fill(partition string, rows int, age time.Duration) (keys []tableserver.Key) {
	for i := range rows {
		keys = append(keys, tableserver.Key{Partition: partition, Row: fmt.Sprintf("row-%04d", i)})
		s.Put("Logs", tableserver.Entity{
			Key: keys[i], Timestamp: time.Now().Add(-age),
			Properties: map[string]tableserver.Value{"Even": tableserver.Bool(i%2 == 0)},
		})
	}
	return keys
}

// hold blocks every delete in a partition until release is called; reached says that one waits.
func (s *site) hold(partition string) (reached <-chan struct{}, release func()) {
	reached, reach := s.Gate()
	released, release := s.Gate()
	s.Intercept(func(r tableserver.Request) tableserver.Fault {
		if len(r.Deletes) > 0 && r.Deletes[0].Partition == partition {
			reach()
			<-released
			return tableserver.Fault{Status: 503, Code: "ServerBusy"}
		}
		return tableserver.Fault{}
	})
	return reached, release
}

func sweepLogs(more ...string) []string {
	return append([]string{"sweep", "--table", "Logs", "--older-than", "90d"}, more...)
}

// outcome spells the JSON names apart from the product, since they are a promise.
type outcome struct {
	Table, Ending                            string
	Scanned, Kept, Selected, Deleted, Failed int
}
