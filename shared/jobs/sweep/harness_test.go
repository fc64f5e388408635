package sweep

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/stretchr/testify/require"

	"sexton/shared/azure/archive"
	"sexton/shared/azure/state"
	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/testbed/tableserver"
)

// present is where the tests put the fake clock, which starts in 2000.
var present = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// harness is a table account and a store of checkpoints, inside a synctest bubble.
type harness struct {
	*tableserver.Server
	t      require.TestingT
	tables *table.Client
	log    *slog.Logger

	mu sync.Mutex
	// stored has the checkpoints and the retentions by name, and saved the name of each rule's latest checkpoint.
	stored map[string][]byte
	saved  map[string]string
	// public says that the archive allows anonymous reads.
	public bool
	blobs  map[string][]byte
	// onPut, if set, decides whether a write to the archive takes effect, and what it returns.
	onPut func() (stored bool, err error)
	// offline names a blob of the archive that is in the offline tier.
	offline string
	// killed simulates a dead process: every save fails.
	killed atomic.Bool
}

func newHarness(t require.TestingT, options tableserver.Options) *harness {
	time.Sleep(time.Until(present))
	h := &harness{Server: tableserver.New(options), t: t, stored: map[string][]byte{}, saved: map[string]string{}, blobs: map[string][]byte{}, log: slog.New(slog.DiscardHandler)}
	var err error
	h.tables, err = table.NewClient(h.Account(), azcore.ClientOptions{Transport: h.Server})
	require.NoError(t, err)
	return h
}

func (h *harness) revision(rule string) state.Revision {
	if h.stored[rule] == nil {
		return ""
	}
	return state.Revision(fault.Hash(string(h.stored[rule])))
}

func loadFrom[T any](h *harness, name string) (document T, revision state.Revision, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stored[name] != nil && json.Unmarshal(h.stored[name], &document) != nil {
		return document, "", &fault.Error{Cause: fault.Unreadable}
	}
	return document, h.revision(name), nil
}

func (h *harness) save(name string, document any, from state.Revision) (_ state.Revision, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.killed.Load():
		return "", &fault.Error{Cause: fault.Network}
	case from != state.AnyRevision && from != h.revision(name):
		return "", &fault.Error{Cause: fault.Changed}
	}
	h.saved[ruleOf(name)] = name
	h.stored[name], err = json.Marshal(document)
	return h.revision(name), err
}

type memoryStore struct{ h *harness }

func (memoryStore) prepare(context.Context) (string, error)       { return "", nil }
func (memoryStore) checkPrivate(context.Context) error            { return nil }
func (memoryStore) record(context.Context, Outcome) error         { return nil }
func (memoryStore) manualRuns(context.Context) ([]Outcome, error) { return nil, nil }
func (memoryStore) Close()                                        {}

func (m memoryStore) load(_ context.Context, name string) (checkpoint, state.Revision, error) {
	return loadFrom[checkpoint](m.h, name)
}

func (m memoryStore) save(_ context.Context, name string, c checkpoint, from state.Revision) (state.Revision, error) {
	return m.h.save(name, c, from)
}

func (m memoryStore) loadRetentions(_ context.Context, name string) (retentions, state.Revision, error) {
	return loadFrom[retentions](m.h, name)
}

func (m memoryStore) saveRetentions(_ context.Context, name string, r retentions, from state.Revision) (state.Revision, error) {
	return m.h.save(name, r, from)
}

func (m memoryStore) checkpointNames(context.Context) ([]string, error) {
	m.h.mu.Lock()
	defer m.h.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.h.stored)), func(name string) bool { return strings.HasPrefix(name, retentionsFolder) }), nil
}

// checkpoint returns the one that a rule of that name saved last.
func (h *harness) checkpoint(rule string) checkpoint {
	c, _, err := loadFrom[checkpoint](h, h.saved[rule])
	require.NoError(h.t, err)
	return c
}

func (h *harness) checkpointName(rule Rule) string {
	return Target{Rule: rule, hash: rule.hash(h.tables.Endpoint())}.checkpointName()
}

func (h *harness) documents(rules ...Rule) *Documents { return NewDocuments(h.clients(), rules) }

func (h *harness) status(rules ...Rule) []RuleStatus {
	clients := h.clients()
	clients.settings = config.FromMap(map[string]string{storage.HostAccountSetting: "UseDevelopmentStorage=true"})
	status, err := LoadStatus(context.Background(), clients, rules)
	require.NoError(h.t, err)
	return status.Rules
}

func (h *harness) rule(name string, fields Fields) Rule {
	r := config.Settings{}.Reader()
	rule := FromFlags(r, fields)
	require.NoError(h.t, r.Err())
	rule.Name = name
	return rule
}

func (h *harness) invoke(ctx context.Context, budget time.Duration, rules ...Rule) (Totals, error) {
	return (&Schedule{rules: rules, budget: budget, clients: h.clients()}).Run(ctx, h.log)
}

// clients has the harness as its table account, and as the account of every archive.
func (h *harness) clients() *Clients {
	clients := only(h.tables)
	clients.archives.open = func(string) (archiveAccount, error) { return memoryArchive{h}, nil }
	clients.hasHost, clients.stores.open = true, func(string) (store, error) { return memoryStore{h}, nil }
	return clients
}

type memoryArchive struct{ h *harness }

func (memoryArchive) Endpoint() string                 { return "memory" }
func (memoryArchive) Close()                           {}
func (m memoryArchive) Container(string) archive.Blobs { return m }

func (m memoryArchive) IsPublic(context.Context) (bool, error) { return m.h.public, nil }

func (m memoryArchive) Put(ctx context.Context, name string, content []byte) error {
	time.Sleep(30 * time.Millisecond)
	m.h.mu.Lock()
	defer m.h.mu.Unlock()
	stored, err := !m.h.killed.Load(), ctx.Err()
	if !stored {
		err = &fault.Error{Cause: fault.Network}
	} else if m.h.onPut != nil && err == nil {
		stored, err = m.h.onPut()
	}
	if stored {
		m.h.blobs[name] = content
	}
	return err
}

func (m memoryArchive) Get(_ context.Context, name string) ([]byte, error) {
	m.h.mu.Lock()
	defer m.h.mu.Unlock()
	if name == m.h.offline {
		return nil, &fault.Error{Cause: fault.Conflict, Status: 409, Code: "BlobArchived"}
	}
	return m.h.blobs[name], nil
}

func (m memoryArchive) Names(_ context.Context, prefix string) iter.Seq2[string, error] {
	m.h.mu.Lock()
	defer m.h.mu.Unlock()
	names := slices.Sorted(maps.Keys(m.h.blobs))
	return func(yield func(string, error) bool) {
		for _, name := range names {
			if strings.HasPrefix(name, prefix) && !yield(name, nil) {
				return
			}
		}
	}
}

// restore puts back what a rule has archived.
func (h *harness) restore(rule Rule, fields Fields) RestoreCounts {
	r := config.Settings{}.Reader()
	request := ReadRestore(r, rule, fields)
	require.NoError(h.t, r.Err())
	restore, err := PlanRestore(context.Background(), request, h.clients())
	require.NoError(h.t, err)
	require.NoError(h.t, restore.Do(context.Background()))
	return restore.Counts()
}

// fill adds rows of that age to one partition.
func (h *harness) fill(name, partition string, rows int, age time.Duration) {
	for i := range rows {
		h.Put(name, tableserver.Entity{Key: tableserver.Key{Partition: partition, Row: fmt.Sprintf("%05d", i)}, Timestamp: time.Now().Add(-age)})
	}
}
