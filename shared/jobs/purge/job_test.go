package purge

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"sexton/shared/core/config"
	"sexton/shared/durable/payload"
	"sexton/shared/testbed/rig"
)

func TestAClosedSessionLeavesNoGoroutine(t *testing.T) {
	r, err := rig.Start(t.Context(), rig.Options{})
	require.NoError(t, err)
	defer func() { assert.NoError(t, r.Close()) }()
	_, err = r.Seed(t.Context(), rig.Mix{rig.Owned: 30, rig.Foreign: 3})
	require.NoError(t, err)
	// The stand-ins run on, so a connection that the session left open would be seen.
	before := goleak.IgnoreCurrent()

	settings, err := Read(config.FromMap(r.Settings))
	require.NoError(t, err)
	quiet := slog.New(slog.DiscardHandler)
	session := settings.Open(quiet)
	session.Check(t.Context())
	drained, err := session.RunOnce(t.Context(), quiet)
	require.NoError(t, err)
	status, err := session.Status(t.Context())
	require.NoError(t, err)
	session.Close()

	assert.EqualValues(t, 30, drained.Causes[payload.Deleted])
	assert.Equal(t, drained.Tally, status.Totals.Tally)
	goleak.VerifyNone(t, before)
}
