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
	"sexton/shared/testbed/rig"
)

type leftover struct {
	Token, Cause string
	Hub          struct{ Name string }
}

func (b harness) leftovers(args ...string) []leftover {
	b.t.Helper()
	listed := b.sexton(append([]string{"leftovers", "--json"}, args...)...)
	require.Zero(b.t, listed.code, listed.stderr)
	return slices.Collect(cli.Lines[leftover](listed.stdout))
}

// putReleasedLeftovers stores a page as the first release wrote it. A token that ends in ? was shortened.
func (b harness) putReleasedLeftovers(recorded time.Time, tokens ...string) {
	var entries []string
	for i, token := range tokens {
		token, shortened := strings.CutSuffix(token, "?")
		entries = append(entries, fmt.Sprintf(`{"token":%q,"shortened":%t,"cause":"unmarked","hash":"%d","recorded":%q}`, token, shortened, i, recorded.Format(time.RFC3339)))
	}
	b.State.Put("sexton", "leftovers/2026-01-01/000000-A.json", blobserver.Blob{Content: []byte(`{"version":1,"entries":[` + strings.Join(entries, ",") + `]}`)})
}

func TestAWrongSettingIsPutRightAfterwards(t *testing.T) {
	b := start(t, rig.Options{})
	b.seed(rig.Mix{rig.Unmarked: 600, rig.OtherOwner: 3, rig.Legacy: 2})
	b.drain(0)
	assert.Equal(t, 3, b.sexton("leftovers", "purge", "--yes").code)

	b.Settings["PAYLOAD_UNMARKED"] = "delete"
	assert.Equal(t, 2, b.sexton("leftovers", "purge").code, "there is no terminal to ask")
	preview := b.sexton("leftovers", "purge", "--dry-run", "--json")
	assert.Zero(t, preview.code)
	require.NoError(t, b.Verify(b.ctx))
	assert.Len(t, b.leftovers(), 605)

	purged := b.sexton("leftovers", "purge", "--yes", "--json")
	assert.Equal(t, 3, purged.code)
	assert.Equal(t, map[string]int{"deleted": 600, "other_owner": 3, "legacy_token": 2}, decode[tally](t, purged.stdout).Causes)
	assert.Equal(t, decode[tally](t, preview.stdout), decode[tally](t, purged.stdout))
	b.UnmarkedDeleted = true
	require.NoError(t, b.Verify(b.ctx))
	assert.Len(t, b.leftovers(), 5)
	assert.Len(t, b.leftovers("--cause", " Legacy_Token"), 2)
	assert.Empty(t, b.leftovers("--name", "task"), "the container is no part of a name")
	assert.Regexp(t, "(?s)6mo.*5 leftovers", b.sexton("leftovers", "--since", "6m").stderr)
	ambiguous := b.sexton("leftovers", "dismiss", "--until", "6m", "--yes")
	assert.Equal(t, 2, ambiguous.code)
	assert.Contains(t, ambiguous.stderr, "6mo")
	assert.Empty(t, b.leftovers("--until", "1h"))
	assert.Regexp(t, `orders +other_owner +3 `, b.sexton("leftovers", "--summary").stdout)
	assert.Equal(t, 600, strings.Count(b.sexton("deleted", "--json").stdout, "\n"))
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

	purged := b.sexton("leftovers", "purge", "--yes", "--json")
	assert.Equal(t, 3, purged.code)
	assert.Equal(t, map[string]int{"deleted": 1, "written_later": 1, "shortened": 1, "absent": 1}, decode[tally](t, purged.stdout).Causes)
	left, err := b.Listing(b.ctx)
	require.NoError(t, err)
	assert.Len(t, left, 2)
	assert.Equal(t, []leftover{{Token: rewritten, Cause: "unmarked"}, {Token: shortened, Cause: "unmarked"}}, b.leftovers())

	b.Blobs.SetHook(denyAll)
	assert.Equal(t, 1, b.sexton("leftovers", "purge", "--yes").code)
	assert.Len(t, b.leftovers(), 2)
}

func TestLeftoversThatTheSettingsLeaveOutAreSaid(t *testing.T) {
	b := start(t, rig.Options{})
	b.seed(rig.Mix{rig.Unmarked: 4})
	b.drain(0)
	b.Settings["TASKHUB_NAME"], b.Settings["HUBS__new__TASKHUB_NAME"], b.Settings["PAYLOAD_UNMARKED"] = "", "new", "delete"
	assert.Contains(t, b.sexton("leftovers").stderr, "left out 4 entries")
	purged := b.sexton("leftovers", "purge", "--yes")
	assert.Equal(t, 3, purged.code)
	assert.Contains(t, purged.stdout, "4 entries stay")
	assert.Contains(t, purged.stderr, "left out 4 entries")
	assert.Contains(t, purged.stderr, "PAYLOAD_UNMARKED=delete has no effect")
}

func TestABadPageOfLeftoversIsNamed(t *testing.T) {
	b := start(t, rig.Options{})
	const page = "leftovers/2021-01-01/000000-BAD.json"
	b.State.Put("sexton", page, blobserver.Blob{Content: []byte("{")})
	for _, args := range [][]string{{"leftovers"}, {"leftovers", "purge", "--yes"}, {"leftovers", "dismiss", "--until", "1h", "--yes"}} {
		out := b.sexton(args...)
		assert.Equal(t, 3, out.code, args)
		assert.Contains(t, out.stderr, page, args)
	}
}

func TestLeftoversThatMustStayCanBeDismissed(t *testing.T) {
	b := start(t, rig.Options{})
	b.seed(rig.Mix{rig.Unmarked: 4, rig.OtherOwner: 3})
	assert.Equal(t, map[string]int{"unmarked": 4, "other_owner": 3}, b.drain(0).Causes)
	assert.Len(t, b.leftovers("--cause", "unmarked"), 4)

	assert.Equal(t, 2, b.sexton("leftovers", "dismiss", "--yes").code, "nothing says which")
	assert.Equal(t, 2, b.sexton("leftovers", "dismiss", "--cause", "other_owner").code, "nobody was asked")
	assert.Contains(t, b.sexton("leftovers", "dismiss", "--cause", "other_owner", "--dry-run").stdout, "3 entries")
	assert.Len(t, b.leftovers(), 7)
	assert.Zero(t, b.sexton("leftovers", "dismiss", "--cause", "other_owner", "--yes").code)
	assert.Len(t, b.leftovers(), 4)
	require.NoError(t, b.Verify(b.ctx))

	b.Settings["PAYLOAD_UNMARKED"] = "delete"
	assert.Zero(t, b.sexton("leftovers", "purge", "--yes").code)
}

func TestTwoPurgesOfTheLeftoversRunBesideOneAnother(t *testing.T) {
	b := start(t, rig.Options{Latency: 5 * time.Millisecond})
	b.seed(rig.Mix{rig.Unmarked: 600})
	b.drain(0)
	b.Settings["PAYLOAD_UNMARKED"] = "delete"
	first, err := cli.Start(t.TempDir(), b.Settings, "leftovers", "purge", "--yes")
	require.NoError(t, err)
	defer first.Kill()
	second := b.sexton("leftovers", "purge", "--yes")
	assert.Zero(t, second.code, second.stdout+second.stderr)
	assert.Zero(t, first.Wait(), first.Stdout.String()+first.Stderr.String())
	assert.Empty(t, b.leftovers())
}
