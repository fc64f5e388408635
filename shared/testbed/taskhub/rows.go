package taskhub

import "time"

// Instance is an orchestration's state and its current execution's history.
type Instance struct {
	ID      string
	Status  int32
	Created time.Time
	// These are sent only if the request asks for payloads.
	Input, Output, CustomStatus, StackTrace string
	// Future goes into a field that no SDK knows.
	Future  string
	History []Event
	// Expired instances are purged during a scan, one before each query.
	Expired bool
}

func (i *Instance) encode(withPayloads bool) message {
	m := message{}.text(1, i.ID).text(2, "Orchestration").number(4, int64(i.Status)).time(6, i.Created).time(7, i.Created)
	if withPayloads {
		m = m.optional(8, i.Input).optional(9, i.Output).optional(10, i.CustomStatus)
		if i.StackTrace != "" {
			inner := message{}.text(1, "Inner").text(2, "failed").optional(3, i.StackTrace)
			m = m.nested(11, message{}.text(1, "Outer").text(2, "failed").nested(4, inner))
		}
	}
	// This field's tag is the hex digit b, right after a payload.
	m = m.optional(12, "execution")
	if withPayloads {
		m = m.optional(99, i.Future)
	}
	return m
}

// Entity is an entity. Without State it is transient, and listed only on request.
type Entity struct {
	// ID has the form @name@key.
	ID       string
	Modified time.Time
	State    string
	Backlog  int
	LockedBy string
}

func (e *Entity) encode(withState bool) message {
	m := message{}.text(1, e.ID).time(2, e.Modified).number(3, int64(e.Backlog)).optional(4, e.LockedBy)
	if withState {
		m = m.optional(5, e.State)
	}
	return m
}

// Event is an encoded HistoryEvent.
type Event []byte

func event(at time.Time, kind field, details message) Event {
	return Event(message{}.number(1, -1).time(2, at).nested(kind, details))
}

// ExecutionStarted begins a history.
func ExecutionStarted(at time.Time, input string) Event {
	return event(at, 3, message{}.text(1, "Orchestration").optional(3, input))
}

// TaskScheduled calls an activity.
func TaskScheduled(at time.Time, input string) Event {
	return event(at, 6, message{}.text(1, "Activity").optional(3, input))
}

// TaskCompleted is an activity's result.
func TaskCompleted(at time.Time, result string) Event {
	return event(at, 7, message{}.optional(2, result))
}

// EventRaised is an external event.
func EventRaised(at time.Time, data string) Event {
	return event(at, 17, message{}.text(1, "Event").optional(2, data))
}

// FutureEvent is of a kind that no SDK knows.
func FutureEvent(at time.Time, data string) Event {
	return event(at, 77, message{}.nested(5, message{}.optional(9, data)))
}

// The scheduler's numbers for the statuses that the testbed uses.
const (
	Running   = 0
	Completed = 1
	Failed    = 3
	Pending   = 6
)
