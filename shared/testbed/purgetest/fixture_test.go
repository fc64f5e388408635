package purgetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/harness"
	"sexton/shared/testbed/ledger"
	"sexton/shared/testbed/rig"
)

type fixture struct{ harness.Rigged }

func start(t *testing.T, options rig.Options) fixture {
	t.Helper()
	t.Parallel()
	return fixture{harness.New(t).StartRig(options)}
}

func (b fixture) await(condition func(ledger.Stats) bool) {
	b.Helper()
	require.NoError(b, b.Ledger.Await(b.Ctx, condition))
}

// purge runs the app until every row is reported, and checks what it left.
func (b fixture) purge() {
	b.Helper()
	b.StartHost(nil)
	require.NoError(b, b.AwaitReported(b.Ctx))
	require.NoError(b, b.Verify(b.Ctx))
}

type summary struct {
	Msg, Function, Hub, State, Advice, Error   string
	Published, Overflowed, Deleted, Unreadable int
	OtherHub                                   int `json:"other_hub"`
	HeldBack                                   int `json:"held_back"`
}

func (b fixture) summaries(function string) (all []summary) {
	for line := range cli.Lines[summary](b.Logs.String()) {
		if line.Msg == "summary" && line.Function == function {
			all = append(all, line)
		}
	}
	return all
}

var everyKind = rig.Mix{
	rig.Owned: 120, rig.Foreign: 10, rig.Leased: 5, rig.Absent: 10, rig.Legacy: 3, rig.Malformed: 3, rig.Oversized: 1, rig.OutOfScope: 3,
}
