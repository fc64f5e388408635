package scheduler

import (
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"sexton/shared/core/fault"
	"sexton/shared/durable/scheduler/readspb"
	"sexton/shared/jobs/collect"
)

// maxNesting is the depth to which whole fields are looked for. Names are found at any depth.
const maxNesting = 100

var knownFields = proto.UnmarshalOptions{DiscardUnknown: true}

func badReply(code string) error {
	return &fault.Error{Service: serviceName, Cause: fault.BadReply, Code: code}
}

func decodeRow(kind collect.Kind, encoded []byte) (collect.Row, error) {
	row := collect.Row{Content: contentOf(encoded)}
	var err error
	if kind == collect.Entities {
		var entity readspb.Entity
		err = knownFields.Unmarshal(encoded, &entity)
		row.ID, row.Time = string(entity.GetInstanceId()), timeOf(entity.GetLastModified())
		row.Busy = entity.GetBacklogQueueSize() != 0 || len(entity.GetLockedBy().GetValue()) > 0
	} else {
		var instance readspb.Instance
		err = knownFields.Unmarshal(encoded, &instance)
		row.ID, row.Time, row.Status = string(instance.GetInstanceId()), timeOf(instance.GetCreated()), collect.Status(instance.GetStatus())
	}
	if err != nil || row.ID == "" {
		return collect.Row{}, badReply("UnreadableRow")
	}
	return row, nil
}

func addChunk(history *collect.History, chunk *readspb.HistoryChunk, see func(collect.Content) error) error {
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

func contentOf(message []byte) collect.Content {
	return collect.Content{Bytes: message, Tokens: appendTokens(nil, message, maxNesting)}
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
			if collect.IsToken(field) {
				tokens = append(tokens, string(field))
			} else {
				tokens = appendTokens(tokens, field, depth-1)
			}
		}
		message = message[length:]
	}
	return tokens
}
