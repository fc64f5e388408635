// Package queue owns the purge's two queues: the formats of their messages, and their sending.
package queue

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"
	"unicode/utf8"

	"sexton/shared/core/fault"
	"sexton/shared/durable/scheduler"
)

const (
	formatVersion = 1

	// maxTombstoneSize is far above any token of an SDK, and keeps a full batch
	// within a request even if JSON escapes every byte.
	maxTombstoneSize = 8 << 10
	// maxResultsSize keeps a full batch of results messages within a request.
	maxResultsSize = 90 << 10
	// maxReadSize is the largest message of Service Bus's Standard tier, and far
	// above any that Sexton sends. A larger one is dropped without being decoded.
	maxReadSize = 256 << 10
)

// OtherHub is the cause of a message that another task hub's app sent.
const OtherHub fault.Cause = "other_hub"

// Hub stands for a scheduler and task hub. It writes and reads that hub's messages.
type Hub string

type header struct {
	Version int `json:"version"`
	Hub     Hub `json:"hub"`
}

type wireRow struct {
	Contract    scheduler.Contract `json:"contract"`
	Key         string             `json:"key,omitempty"`
	PartitionID int32              `json:"partition_id,omitempty"`
	InstanceKey int64              `json:"instance_key,omitempty"`
	PayloadID   int64              `json:"payload_id,omitempty"`
	Revision    int64              `json:"revision,omitempty"`
}

func (r wireRow) valid() bool {
	return (r.Contract == scheduler.Released && r.Key != "") || (r.Contract == scheduler.Draft && r.Key == "")
}

type deleteMessage struct {
	header
	Row   wireRow `json:"row"`
	Token string  `json:"token"`
}

type wireResult struct {
	Row         wireRow               `json:"row"`
	Disposition scheduler.Disposition `json:"disposition"`
}

// UnmarshalJSON ends the decoding at the first bad result, so that a message
// of countless empty ones costs neither time nor memory.
func (r *wireResult) UnmarshalJSON(text []byte) error {
	type plain wireResult
	if json.Unmarshal(text, (*plain)(r)) != nil || !r.Row.valid() || !r.Disposition.Valid() {
		return errors.New("not a result")
	}
	return nil
}

type resultsMessage struct {
	header
	Results []wireResult `json:"results"`
}

// Partition separates the tombstones that a message can carry unchanged from the rest.
func Partition(tombstones []scheduler.Tombstone) (fitting, unfit []scheduler.Tombstone) {
	fitting = make([]scheduler.Tombstone, 0, len(tombstones))
	for _, t := range tombstones {
		if len(t.Token)+len(t.ID.Key) <= maxTombstoneSize && utf8.ValidString(t.Token) && utf8.ValidString(t.ID.Key) {
			fitting = append(fitting, t)
		} else {
			unfit = append(unfit, t)
		}
	}
	return fitting, unfit
}

func (h Hub) encodeDelete(tombstone scheduler.Tombstone) ([]byte, error) {
	return json.Marshal(deleteMessage{header: header{formatVersion, h}, Row: wireRow(tombstone.ID), Token: tombstone.Token})
}

// encodeResults returns as few bodies as will hold the results.
func (h Hub) encodeResults(results []scheduler.Result) ([][]byte, error) {
	if len(results) == 0 {
		return nil, nil
	}
	message := resultsMessage{header: header{formatVersion, h}, Results: make([]wireResult, len(results))}
	for i, result := range results {
		message.Results[i] = wireResult{Row: wireRow(result.ID), Disposition: result.Disposition}
	}
	body, err := json.Marshal(message)
	if err != nil || len(body) <= maxResultsSize || len(results) == 1 {
		return [][]byte{body}, err
	}
	first, err := h.encodeResults(results[:len(results)/2])
	if err != nil {
		return nil, err
	}
	second, err := h.encodeResults(results[len(results)/2:])
	return append(first, second...), err
}

// messageID is the same for a row throughout one redelivery period, so that
// duplicate detection drops repeats but can never hold a row back for good.
func (h Hub) messageID(row scheduler.TombstoneID, now time.Time, period time.Duration) string {
	identity := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%d/%d/%d/%d/%s",
		h, row.Contract, row.PartitionID, row.InstanceKey, row.PayloadID, row.Revision, row.Key))
	return hex.EncodeToString(identity[:16]) + "-" + strconv.FormatInt(now.UnixNano()/int64(period), 10)
}

// Dropped is a message that was not used. Its tombstone stays pending and is served again.
type Dropped struct {
	Cause fault.Cause
	Hash  string
}

// maxDroppedLines bounds the lines of a batch, since a queue that two hubs
// share by mistake is full of such messages.
const maxDroppedLines = 10

// LogDropped logs dropped messages, and returns their counts for the summary line.
func LogDropped(log *slog.Logger, dropped []Dropped) []slog.Attr {
	otherHub := 0
	for i, message := range dropped {
		if message.Cause == OtherHub {
			otherHub++
		}
		if i < maxDroppedLines {
			log.Warn("message dropped", slog.String("cause", string(message.Cause)), slog.String("item", message.Hash))
		}
	}
	return []slog.Attr{slog.Int("unreadable", len(dropped)-otherHub), slog.Int("other_hub", otherHub)}
}

// TombstonesByHub reads messages of the deletes queue, and drops those of a hub that is not served.
func TombstonesByHub(bodies [][]byte, served func(Hub) bool) (map[Hub][]scheduler.Tombstone, []Dropped) {
	byHub := map[Hub][]scheduler.Tombstone{}
	var dropped []Dropped
	for _, body := range bodies {
		var message deleteMessage
		readable := decode(body, &message) && message.Row.valid()
		if cause := refusal(message.header, readable, served); cause != "" {
			dropped = append(dropped, Dropped{Cause: cause, Hash: fault.Hash(string(body))})
			continue
		}
		byHub[message.Hub] = append(byHub[message.Hub], scheduler.Tombstone{ID: scheduler.TombstoneID(message.Row), Token: message.Token})
	}
	return byHub, dropped
}

// ResultsByHub reads messages of the results queue, and drops those of a hub that is not served.
func ResultsByHub(bodies [][]byte, served func(Hub) bool) (map[Hub][]scheduler.Result, []Dropped) {
	byHub := map[Hub][]scheduler.Result{}
	var dropped []Dropped
	for _, body := range bodies {
		var message resultsMessage
		readable := decode(body, &message) && len(message.Results) > 0
		if cause := refusal(message.header, readable, served); cause != "" {
			dropped = append(dropped, Dropped{Cause: cause, Hash: fault.Hash(string(body))})
			continue
		}
		for _, result := range message.Results {
			byHub[message.Hub] = append(byHub[message.Hub], scheduler.Result{ID: scheduler.TombstoneID(result.Row), Disposition: result.Disposition})
		}
	}
	return byHub, dropped
}

// decode refuses bytes that are not UTF-8: JSON would replace them, and the
// token would name another blob.
func decode[Message deleteMessage | resultsMessage](body []byte, message *Message) bool {
	return len(body) <= maxReadSize && utf8.Valid(body) && json.Unmarshal(body, message) == nil
}

func refusal(message header, readable bool, served func(Hub) bool) fault.Cause {
	switch {
	case !readable || message.Version != formatVersion:
		return fault.Unreadable
	case !served(message.Hub):
		return OtherHub
	default:
		return ""
	}
}
