package purge_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"sexton/shared/core/config"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/checks"
	"sexton/shared/jobs/purge/documents"
	"sexton/shared/testbed/rig"
)

func TestAClosedJobLeavesNoGoroutine(t *testing.T) {
	r, err := rig.Start(t.Context(), rig.Options{})
	require.NoError(t, err)
	defer func() { assert.NoError(t, r.Close()) }()
	_, err = r.Seed(t.Context(), rig.Mix{rig.Owned: 30, rig.Foreign: 3})
	require.NoError(t, err)
	// The stand-ins run on, so a connection that the job left open would be seen.
	before := goleak.IgnoreCurrent()

	settings, quiet := purge.Read(config.FromMap(r.Settings), ""), slog.New(slog.DiscardHandler)
	stored := documents.Open(settings.Hubs, quiet)
	job, err := purge.Open(settings, stored)
	require.NoError(t, err)
	checks.Run(t.Context(), settings, stored)
	require.NoError(t, job.Prepare(t.Context(), func(string) {}))
	drained, err := job.NewDrain(quiet, 0, time.Minute).Run(t.Context())
	require.NoError(t, err)
	status, err := stored.Status(t.Context())
	require.NoError(t, err)
	job.Close()
	stored.Close()

	assert.EqualValues(t, 30, drained.Causes[payload.Deleted])
	assert.Equal(t, drained.Tally, status.Totals.Tally)
	goleak.VerifyNone(t, before)
}
