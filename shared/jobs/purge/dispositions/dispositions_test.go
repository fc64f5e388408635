package dispositions

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"sexton/shared/core/fault"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
)

func TestATombstoneGoesOnlyOnAFinalAnswer(t *testing.T) {
	for want, causes := range map[scheduler.Disposition][]payload.Cause{
		scheduler.Deleted:     {payload.Deleted, payload.Absent, payload.Unmarked, payload.OtherOwner},
		scheduler.Quarantined: {payload.LegacyToken, payload.MalformedToken, payload.OversizedToken, payload.UnsafeName, payload.RefusedName},
		scheduler.Retry:       {payload.UnmarkedKept, payload.Leased, payload.Immutable, payload.Unrecorded, payload.UnknownPrefix, payload.OutOfScope, "", "unheard_of"},
	} {
		for _, cause := range causes {
			assert.Equal(t, want, Of(cause), cause)
		}
	}
	for _, failure := range []fault.Cause{
		fault.BadReply, fault.BadRequest, fault.Canceled, fault.Changed, fault.Denied, fault.Internal,
		fault.Network, fault.NotFound, fault.Redirected, fault.ServerError, fault.Throttled, fault.Timeout,
	} {
		assert.Equal(t, scheduler.Retry, Of(payload.Cause(failure)), failure)
	}
}
