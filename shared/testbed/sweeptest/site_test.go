package sweeptest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sexton/shared/azure/storage"
	"sexton/shared/testbed/azurite"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/tableserver"
)

const (
	old   = 100 * 24 * time.Hour
	young = 80 * 24 * time.Hour
)

// site is a table account, and the folder and settings that sexton runs with.
type site struct {
	*tableserver.Server
	t        *testing.T
	dir      string
	settings map[string]string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	server := tableserver.Start(tableserver.Options{PageSize: 50, EmptyPageEvery: 7})
	t.Cleanup(server.Close)
	return &site{Server: server, t: t, dir: t.TempDir(), settings: map[string]string{"TABLE_STORAGE_CONNECTION_STRING": server.ConnectionString()}}
}

// withState gives the site an AzureWebJobsStorage on Azurite.
func (s *site) withState() *site {
	emulator, err := azurite.Start(storage.Blob)
	require.NoError(s.t, err)
	s.t.Cleanup(emulator.Close)
	s.settings["AzureWebJobsStorage"] = emulator.ConnectionString()
	return s
}

func (s *site) writeRules(text string) {
	s.settings["SEXTON_CONFIG"] = filepath.Join(s.dir, "sexton.yaml")
	require.NoError(s.t, os.WriteFile(s.settings["SEXTON_CONFIG"], []byte(text), 0o600))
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
	waiting, released := make(chan struct{}), make(chan struct{})
	signal, release := sync.OnceFunc(func() { close(waiting) }), sync.OnceFunc(func() { close(released) })
	s.t.Cleanup(release)
	s.Intercept(func(r tableserver.Request) tableserver.Fault {
		if len(r.Deletes) > 0 && r.Deletes[0].Partition == partition {
			signal()
			<-released
			return tableserver.Fault{Status: 503, Code: "ServerBusy"}
		}
		return tableserver.Fault{}
	})
	return waiting, release
}

func (s *site) start(args ...string) *cli.Command {
	command, err := cli.Start(s.dir, s.settings, args...)
	require.NoError(s.t, err)
	s.t.Cleanup(command.Kill)
	return command
}

// run requires an exit code, and returns what the command printed.
func (s *site) run(code int, args ...string) (stdout, stderr string) {
	s.t.Helper()
	command := s.start(args...)
	require.Equal(s.t, code, command.Wait(), "%v\n%s%s", args, command.Stdout.String(), command.Stderr.String())
	return command.Stdout.String(), command.Stderr.String()
}

func sweepLogs(more ...string) []string {
	return append([]string{"sweep", "--table", "Logs", "--older-than", "90d"}, more...)
}

// outcome spells the JSON names apart from the product, since they are a promise.
type outcome struct {
	Table, Ending                            string
	Scanned, Kept, Selected, Deleted, Failed int
}

func decode[T any](t *testing.T, text string) (decoded T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &decoded), text)
	return decoded
}
