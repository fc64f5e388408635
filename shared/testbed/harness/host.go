package harness

import (
	"context"
	"io"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/checkout"
	"sexton/shared/testbed/host"
	"sexton/shared/testbed/process"
	"sexton/shared/testbed/rig"
)

// Instance is one process of the handler, outside any host.
type Instance struct {
	*host.Instance
	h    *Test
	logs process.Output
}

// StartInstance starts the handler as the Functions host does.
func (h *Test) StartInstance() *Instance {
	h.Helper()
	instance := &Instance{h: h}
	var err error
	instance.Instance, err = host.StartInstance(h.App, h.Settings, io.MultiWriter(&instance.logs, h.Logs))
	require.NoError(h, err)
	h.Cleanup(instance.Kill)
	return instance
}

// Tick runs a timer function once.
func (i *Instance) Tick(function string) error {
	ctx, cancel := context.WithTimeout(i.h.Context(), Patience)
	defer cancel()
	return i.InvokeTimer(ctx, function)
}

// FinalLogs kills the process, since only then is all of its output there.
func (i *Instance) FinalLogs() string {
	i.Kill()
	return i.logs.String()
}

// AtFullSpeed starts the instances without the race detector from now on. Under
// it, a handler on a busy machine cannot keep up with a clock.
func (h *Test) AtFullSpeed() {
	h.App, _ = checkout.StagedPlain() // New has built it
}

// CheckLogs fails the test if a line holds what no log may, or tells of a panic.
func (h *Test) CheckLogs(logs string) {
	h.Helper()
	assert.NoError(h, rig.CheckLogs(logs))
}

// Rigged is a test with the purge's stand-ins.
type Rigged struct {
	*Test
	standIns
	// Ctx is for calls to the rig. It ends when the patience has passed.
	Ctx context.Context //nolint:containedctx // it lasts as long as the test
}

// standIns puts the rig one level down, so that Settings and Logs mean the test's.
type standIns struct{ *rig.Rig }

// StartRig starts the purge's stand-ins, whose settings replace the test's.
func (h *Test) StartRig(options rig.Options) Rigged {
	h.Helper()
	ctx, cancel := context.WithTimeout(h.Context(), Patience)
	h.Cleanup(cancel)
	r, err := rig.Start(ctx, options)
	require.NoError(h, err)
	h.Cleanup(func() { assert.NoError(h, r.Close()) })
	h.Settings, h.Logs = r.Settings, &r.Logs
	return Rigged{h, standIns{r}, ctx}
}

// Seed adds blobs and their tombstones.
func (r Rigged) Seed(mix rig.Mix) []rig.Seeded {
	r.Helper()
	seeded, err := r.Rig.Seed(r.Ctx, mix)
	require.NoError(r, err)
	return seeded
}

// StartHost runs the app, with fixed numbers of instances for the functions that are named.
func (r Rigged) StartHost(instances map[string]int) {
	r.Helper()
	r.Rig.Settings = r.Settings
	require.NoError(r, r.StartHostIn(r.App, instances))
}
