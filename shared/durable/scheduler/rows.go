package scheduler

import (
	"bytes"
	"encoding/json"
	"regexp"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"sexton/shared/core/fault"
	"sexton/shared/durable/scheduler/readspb"
)

// Kind is what a query lists.
type Kind int

// The kinds of row.
const (
	Instances Kind = iota
	Entities
)

// Status is an instance's status, numbered as by the scheduler.
type Status int32

// The statuses that are known.
const (
	Running Status = iota
	Completed
	ContinuedAsNew
	Failed
	Canceled
	Terminated
	Pending
	Suspended
)

// Known reports whether this release knows what the status means.
func (s Status) Known() bool { return s >= Running && s <= Suspended }

// Finished reports whether the instance has ended.
func (s Status) Finished() bool {
	return s == Completed || s == Failed || s == Canceled || s == Terminated
}

// Content is a message of the scheduler as it was sent, unknown fields included.
type Content struct {
	Bytes []byte
	// Tokens is its fields, at any depth, of which [IsToken] holds.
	Tokens []string
}

// Row is an instance or an entity.
type Row struct {
	ID string
	// Time is an instance's creation, or an entity's last change.
	Time time.Time
	// Status is an instance's.
	Status Status
	// Busy says that an entity is locked or has a backlog.
	Busy bool
	Content
}

// Query asks for one page. A zero time leaves that end open.
type Query struct {
	Kind         Kind
	From, To     time.Time
	Prefix       string
	Size         int
	Continuation string
}

// Page is the answer to a Query.
type Page struct {
	Rows []Row
	// Continuation is empty if the scheduler does not say that more may follow.
	Continuation string
	// Rest is what the answer held beside its rows.
	Rest Content
}

// History describes a history that was read to its end.
type History struct {
	// Events is zero if the scheduler has no history of the instance.
	Events int
	// Started is the time of its first executionStarted event, if it has one.
	Started time.Time
}

// maxNesting is the depth to which whole fields are looked for. Names are found at any depth.
const maxNesting = 100

var knownFields = proto.UnmarshalOptions{DiscardUnknown: true}

func badReply(code string) error {
	return &fault.Error{Service: serviceName, Cause: fault.BadReply, Code: code}
}

func decodeRow(kind Kind, encoded []byte) (Row, error) {
	row := Row{Content: contentOf(encoded)}
	var err error
	if kind == Entities {
		var entity readspb.Entity
		err = knownFields.Unmarshal(encoded, &entity)
		row.ID, row.Time = string(entity.GetInstanceId()), timeOf(entity.GetLastModified())
		row.Busy = entity.GetBacklogQueueSize() != 0 || len(entity.GetLockedBy().GetValue()) > 0
	} else {
		var instance readspb.Instance
		err = knownFields.Unmarshal(encoded, &instance)
		row.ID, row.Time, row.Status = string(instance.GetInstanceId()), timeOf(instance.GetCreated()), Status(instance.GetStatus())
	}
	if err != nil || row.ID == "" {
		return Row{}, badReply("UnreadableRow")
	}
	return row, nil
}

func addChunk(history *History, chunk *readspb.HistoryChunk, see func(Content) error) error {
	for _, encoded := range chunk.GetEvents() {
		var event readspb.Event
		if knownFields.Unmarshal(encoded, &event) != nil {
			return badReply("UnreadableEvent")
		}
		if history.Events++; history.Events > maxHistoryEvents {
			return badReply("EndlessHistory")
		}
		at := timeOf(event.GetTimestamp())
		if event.GetExecutionStarted() != nil && !at.IsZero() && (history.Started.IsZero() || at.Before(history.Started)) {
			history.Started = at
		}
		if err := see(contentOf(encoded)); err != nil {
			return err
		}
	}
	return see(contentOf(chunk.ProtoReflect().GetUnknown()))
}

// timeOf is zero for a time that is absent or out of range.
func timeOf(stamp *timestamppb.Timestamp) time.Time {
	if !stamp.IsValid() || stamp.GetSeconds() < 0 {
		return time.Time{}
	}
	return stamp.AsTime()
}

// asField wraps fields in one whose number no message uses.
func asField(fields []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, protowire.MaxValidNumber, protowire.BytesType), fields)
}

func contentOf(message []byte) Content {
	return Content{Bytes: message, Tokens: appendTokens(nil, message, maxNesting)}
}

// appendTokens finds the fields that are tokens. It has no schema, so that new
// fields count too: whatever parses as a message is taken for one.
func appendTokens(tokens []string, message []byte, depth int) []string {
	before := len(tokens)
	for len(message) > 0 && depth > 0 {
		_, wireType, length := protowire.ConsumeField(message)
		if length < 0 {
			return tokens[:before]
		}
		if wireType == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(message)
			field, _ := protowire.ConsumeBytes(message[tagLength:])
			if IsToken(field) {
				tokens = append(tokens, string(field))
			} else {
				tokens = appendTokens(tokens, field, depth-1)
			}
		}
		message = message[length:]
	}
	return tokens
}

// tokenStart matches the start of a token of any version.
var tokenStart = regexp.MustCompile(`^(blob|durabletask-payload):v[0-9][0-9A-Za-z.]{0,15}:`)

// IsToken reports whether a field is a token of any version, bare or in the JSON
// in which Durable Functions for Python or Go puts one.
func IsToken(field []byte) bool { return StartsAsToken(WithoutEnvelope(field)) }

// StartsAsToken reports whether text begins as a token of any version does.
func StartsAsToken(text []byte) bool {
	return len(text) > 0 && (text[0] == 'b' || text[0] == 'd') && tokenStart.Match(text)
}

// WithoutEnvelope takes a token out of Python's JSON string, and out of Go's
// {"$durabletaskPayload":{"version":1,"reference":"…"}}. It returns any other field as it is.
func WithoutEnvelope(field []byte) []byte {
	const goKey = `"$durabletaskPayload"`
	switch {
	case bytes.HasPrefix(field, []byte(`"`)) && StartsAsToken(field[1:]):
		var token string
		if json.Unmarshal(field, &token) == nil {
			return []byte(token)
		}
	case bytes.HasPrefix(field, []byte("{")) && bytes.HasPrefix(bytes.TrimSpace(field[1:]), []byte(goKey)):
		for decoder := json.NewDecoder(bytes.NewReader(field)); ; {
			part, err := decoder.Token()
			if err != nil {
				break
			}
			if text, isText := part.(string); isText && StartsAsToken([]byte(text)) {
				return []byte(text)
			}
		}
	}
	return field
}
