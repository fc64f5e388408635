package purge

import "sexton/shared/core/fault"

// Why a scheduler takes no part in the purge. None of them ends by waiting.
const (
	PurgeOff        fault.Cause = "purge_off"
	Unsupported     fault.Cause = "unsupported"
	InterimContract fault.Cause = "interim_contract"
)

// Declined reports whether err has one of those causes.
func Declined(err error) bool {
	return fault.Is(err, PurgeOff) || fault.Is(err, Unsupported) || fault.Is(err, InterimContract)
}

// TombstoneTooLargeCode is the code of a fetch that fails as too large with a single tombstone.
const TombstoneTooLargeCode = "TombstoneOver4MiB"

// Advice explains to an operator an error that only the scheduler's side can
// end. It is "" for any other, and for nil.
func Advice(err error) string {
	if fault.Of(err).Code == TombstoneTooLargeCode {
		return "the first due tombstone is too large for the scheduler to send, and hides all behind it; ask Azure support to remove it"
	}
	switch fault.Of(err).Cause {
	case PurgeOff:
		return "purge is off for this task hub, or the hub is being deleted; `sexton enable` turns it on"
	case Unsupported:
		return "this scheduler has neither purge contract; check the endpoint, or wait until the feature reaches it"
	case InterimContract:
		return "this scheduler serves an interim form of the purge contract whose rows cannot be reported; wait for its update"
	default:
		return ""
	}
}

// Hub says whose record a stored document is.
type Hub struct {
	// ID stands for the scheduler and task hub, as in messages.
	ID string `json:"id"`
	// Name is the hub's name in the settings, or else that of its task hub.
	Name string `json:"name"`
}

// HubFilter reports whether a hub's records are wanted. The zero Hub stands for
// the records of a release that did not tell hubs apart.
type HubFilter func(Hub) bool
