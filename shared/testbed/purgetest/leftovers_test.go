package purgetest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/harness"
	"sexton/shared/testbed/rig"
)

type leftover struct {
	Token, Cause string
	Hub          struct{ Name string }
}

func (b fixture) leftovers(args ...string) []leftover {
	b.Helper()
	listed := b.Sexton(append([]string{"leftovers", "--json"}, args...)...)
	require.Zero(b, listed.Code, listed.Stderr)
	return slices.Collect(cli.Lines[leftover](listed.Stdout))
}

// putReleasedLeftovers stores a page as the first release wrote it. A token that ends in ? was shortened.
func (b fixture) putReleasedLeftovers(recorded time.Time, tokens ...string) {
	var entries []string
	for i, token := range tokens {
		token, shortened := strings.CutSuffix(token, "?")
		entries = append(entries, fmt.Sprintf(`{"token":%q,"shortened":%t,"cause":"unmarked","hash":"%d","recorded":%q}`, token, shortened, i, recorded.Format(time.RFC3339)))
	}
	b.State.Put("sexton", "leftovers/2026-01-01/000000-A.json", blobserver.Blob{Content: []byte(`{"version":1,"entries":[` + strings.Join(entries, ",") + `]}`)})
}

func TestAWrongSettingIsPutRightAfterwards(t *testing.T) {
	b := start(t, rig.Options{})
	b.Seed(rig.Mix{rig.Unmarked: 600, rig.OtherOwner: 3, rig.Legacy: 2})
	b.drain(0)
	assert.Equal(t, 3, b.Sexton("leftovers", "purge", "--yes").Code)

	b.Settings["PAYLOAD_UNMARKED"] = "delete"
	assert.Equal(t, 2, b.Sexton("leftovers", "purge").Code, "there is no terminal to ask")
	preview := b.Sexton("leftovers", "purge", "--dry-run", "--json")
	assert.Zero(t, preview.Code)
	require.NoError(t, b.Verify(b.Ctx))
	assert.Len(t, b.leftovers(), 605)

	purged := b.Sexton("leftovers", "purge", "--yes", "--json")
	assert.Equal(t, 3, purged.Code)
	assert.Equal(t, map[string]int{"deleted": 600, "other_owner": 3, "legacy_token": 2}, harness.Decode[tally](t, purged.Stdout).Causes)
	assert.Equal(t, harness.Decode[tally](t, preview.Stdout), harness.Decode[tally](t, purged.Stdout))
	b.UnmarkedDeleted = true
	require.NoError(t, b.Verify(b.Ctx))
	assert.Len(t, b.leftovers(), 5)
	assert.Len(t, b.leftovers("--cause", " Legacy_Token"), 2)
	assert.Empty(t, b.leftovers("--name", "task"), "the container is no part of a name")
	assert.Regexp(t, "(?s)6mo.*5 leftovers", b.Sexton("leftovers", "--since", "6m").Stderr)
	ambiguous := b.Sexton("leftovers", "dismiss", "--until", "6m", "--yes")
	assert.Equal(t, 2, ambiguous.Code)
	assert.Contains(t, ambiguous.Stderr, "6mo")
	assert.Empty(t, b.leftovers("--until", "1h"))
	assert.Regexp(t, `orders +other_owner +3 `, b.Sexton("leftovers", "--summary").Stdout)
	assert.Equal(t, 600, strings.Count(b.Sexton("deleted", "--json").Stdout, "\n"))
}

func TestReleasedLeftoversArePurgedOnlyIfTheyAreStillThatBlob(t *testing.T) {
	b := start(t, rig.Options{Settings: map[string]string{"PAYLOAD_UNMARKED": "delete"}})
	recorded := time.Now().UTC().Add(-time.Hour)
	put := func(digit string, modified time.Time) string {
		b.Blobs.Put(rig.Container, strings.Repeat(digit, 32), blobserver.Blob{Modified: modified})
		return "blob:v2:" + b.Endpoint + "/" + rig.Container + "/" + strings.Repeat(digit, 32)
	}
	old, rewritten, shortened := put("a", recorded.Add(-time.Hour)), put("b", recorded.Add(time.Minute)), put("c", recorded.Add(-time.Hour))
	b.putReleasedLeftovers(recorded, old, rewritten, shortened+"?", old+"0")

	purged := b.Sexton("leftovers", "purge", "--yes", "--json")
	assert.Equal(t, 3, purged.Code)
	assert.Equal(t, map[string]int{"deleted": 1, "written_later": 1, "shortened": 1, "absent": 1}, harness.Decode[tally](t, purged.Stdout).Causes)
	left, err := b.Listing(b.Ctx)
	require.NoError(t, err)
	assert.Len(t, left, 2)
	assert.Equal(t, []leftover{{Token: rewritten, Cause: "unmarked"}, {Token: shortened, Cause: "unmarked"}}, b.leftovers())

	b.Blobs.SetHook(denyAll)
	assert.Equal(t, 1, b.Sexton("leftovers", "purge", "--yes").Code)
	assert.Len(t, b.leftovers(), 2)
}

func TestLeftoversThatTheSettingsLeaveOutAreSaid(t *testing.T) {
	b := start(t, rig.Options{})
	b.Seed(rig.Mix{rig.Unmarked: 4})
	b.drain(0)
	b.Settings["TASKHUB_NAME"], b.Settings["HUBS__new__TASKHUB_NAME"], b.Settings["PAYLOAD_UNMARKED"] = "", "new", "delete"
	assert.Contains(t, b.Sexton("leftovers").Stderr, "left out 4 entries")
	purged := b.Sexton("leftovers", "purge", "--yes")
	assert.Equal(t, 3, purged.Code)
	assert.Contains(t, purged.Stdout, "4 entries stay")
	assert.Contains(t, purged.Stderr, "left out 4 entries")
	assert.Contains(t, purged.Stderr, "PAYLOAD_UNMARKED=delete has no effect")
}

func TestABadPageOfLeftoversIsNamed(t *testing.T) {
	b := start(t, rig.Options{})
	const page = "leftovers/2021-01-01/000000-BAD.json"
	b.State.Put("sexton", page, blobserver.Blob{Content: []byte("{")})
	for _, args := range [][]string{{"leftovers"}, {"leftovers", "purge", "--yes"}, {"leftovers", "dismiss", "--until", "1h", "--yes"}} {
		out := b.Sexton(args...)
		assert.Equal(t, 3, out.Code, args)
		assert.Contains(t, out.Stderr, page, args)
	}
}

func TestLeftoversThatMustStayCanBeDismissed(t *testing.T) {
	b := start(t, rig.Options{})
	b.Seed(rig.Mix{rig.Unmarked: 4, rig.OtherOwner: 3})
	assert.Equal(t, map[string]int{"unmarked": 4, "other_owner": 3}, b.drain(0).Causes)
	assert.Len(t, b.leftovers("--cause", "unmarked"), 4)

	assert.Equal(t, 2, b.Sexton("leftovers", "dismiss", "--yes").Code, "nothing says which")
	assert.Equal(t, 2, b.Sexton("leftovers", "dismiss", "--cause", "other_owner").Code, "nobody was asked")
	assert.Contains(t, b.Sexton("leftovers", "dismiss", "--cause", "other_owner", "--dry-run").Stdout, "3 entries")
	assert.Len(t, b.leftovers(), 7)
	assert.Zero(t, b.Sexton("leftovers", "dismiss", "--cause", "other_owner", "--yes").Code)
	assert.Len(t, b.leftovers(), 4)
	require.NoError(t, b.Verify(b.Ctx))

	b.Settings["PAYLOAD_UNMARKED"] = "delete"
	assert.Zero(t, b.Sexton("leftovers", "purge", "--yes").Code)
}

func TestTwoPurgesOfTheLeftoversRunBesideOneAnother(t *testing.T) {
	b := start(t, rig.Options{Latency: 5 * time.Millisecond})
	b.Seed(rig.Mix{rig.Unmarked: 600})
	b.drain(0)
	b.Settings["PAYLOAD_UNMARKED"] = "delete"
	first := b.Start("leftovers", "purge", "--yes")
	second := b.Sexton("leftovers", "purge", "--yes")
	assert.Zero(t, second.Code, second.Stdout+second.Stderr)
	assert.Zero(t, first.Wait(), first.Output())
	assert.Empty(t, b.leftovers())
}
