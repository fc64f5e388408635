package main

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/ledger"
	"sexton/shared/testbed/rig"
)

var denyBlobs = blobserver.Refusing(http.StatusForbidden, "AuthorizationPermissionMismatch")

func denyScheduler(string, string) error { return status.Error(codes.PermissionDenied, "") }

func startReleasedPurge(t *testing.T, name string, options rig.Options, mix rig.Mix) (*golden, *rig.Rig) {
	t.Parallel()
	r, err := rig.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.Close()) })
	_, err = r.Seed(t.Context(), mix)
	require.NoError(t, err)
	g := newGolden(t, name, r.Settings)
	g.writeConfig("")
	return g, r
}

func TestReleasedPurge(t *testing.T) {
	g, r := startReleasedPurge(t, "purge", rig.Options{}, rig.Mix{
		rig.Owned: 2, rig.Foreign: 1, rig.Leased: 1, rig.Absent: 1, rig.Legacy: 1, rig.Malformed: 1, rig.Oversized: 1, rig.OutOfScope: 1,
	})
	g.json("status before a run", "status")
	g.jsonLines("leftovers before a run", "leftovers", "--json")
	g.json("audit", "audit")
	g.json("dry run", "drain", "--dry-run")
	g.json("drain with rows left", "drain")
	require.NoError(t, r.Verify(t.Context()))
	g.json("status", "status")
	g.jsonLines("leftovers", "leftovers", "--json")
	g.json("dry run with nothing due", "drain", "--dry-run")
	g.json("drain with nothing due", "drain")
	for _, command := range []string{"status", "leftovers", "audit", "drain"} {
		g.exit(command+" as text", command)
	}
}

func TestReleasedDrainLimits(t *testing.T) {
	g, _ := startReleasedPurge(t, "purge-limits", rig.Options{}, rig.Mix{rig.Owned: 5})
	g.exit("limit of 0", "drain", "--max-deletes", "0")
	g.exit("limit on a dry run", "drain", "--max-deletes", "1", "--dry-run")
	g.interrupted("interrupted drain", "drain")
	g.interrupted("interrupted audit", "audit")
	g.interrupted("interrupted doctor", "doctor")
	g.json("limit of 2", "drain", "--max-deletes", "2")
	delete(g.settings, "AzureWebJobsStorage")
	g.json("drain without host storage", "drain", "-v")
	g.exit("leftovers without host storage", "leftovers")
	g.settings["PURGE_BATCH_SIZE"] = "many"
	g.exit("wrong setting", "drain")
}

func TestReleasedDrainOfFailingRows(t *testing.T) {
	g, _ := startReleasedPurge(t, "purge-failing-rows", rig.Options{Ledger: ledger.Options{Backoff: 1}}, rig.Mix{rig.Leased: 2})
	g.json("drain", "drain")
}

func TestReleasedPurgeWhenDenied(t *testing.T) {
	g, r := startReleasedPurge(t, "purge-denied", rig.Options{}, rig.Mix{rig.Owned: 1})
	r.Blobs.SetHook(denyBlobs)
	g.json("audit", "audit")
	g.json("dry run", "drain", "--dry-run")
	g.json("drain", "drain")
	g.json("status", "status")
	r.Ledger.SetHook(denyScheduler)
	g.json("dry run without the scheduler", "drain", "--dry-run")
	g.json("drain without the scheduler", "drain")
	g.json("enable", "enable")
	g.json("disable", "disable", "--yes")
	r.State.SetHook(denyBlobs)
	g.json("status without its storage", "status")
	g.exit("leftovers without its storage", "leftovers", "--json")
}

func TestReleasedOptIn(t *testing.T) {
	g, r := startReleasedPurge(t, "purge-opt-in", rig.Options{}, nil)
	g.json("disable", "disable", "--yes")
	assert.False(t, r.Ledger.Stats().Enabled)
	g.json("drain while off", "drain")
	g.json("status while off", "status")
	g.json("enable", "enable")
	assert.True(t, r.Ledger.Stats().Enabled)
}

func TestReleasedOptInOnTheDraftContract(t *testing.T) {
	g, _ := startReleasedPurge(t, "purge-opt-in-draft", rig.Options{Ledger: ledger.Options{Contract: ledger.Draft}}, nil)
	g.json("disable", "disable", "--yes")
	g.json("disable --draft", "disable", "--yes", "--draft")
	g.json("enable", "enable")
	g.json("enable --draft", "enable", "--draft")
}

func TestReleasedPurgeDoctor(t *testing.T) {
	g, r := startReleasedPurge(t, "purge-doctor", rig.Options{}, rig.Mix{rig.Owned: 2, rig.Legacy: 1})
	g.json("with a warning", "doctor")
	r.Ledger.SetEnabled(false)
	g.json("while off", "doctor")
}
