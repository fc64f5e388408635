// Package bus owns Service Bus: the formats of Sexton's two kinds of message,
// and their sending. The Functions host does the receiving.
package bus

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/purge"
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
	Contract    purge.Contract `json:"contract"`
	Key         string         `json:"key,omitempty"`
	PartitionID int32          `json:"partition_id,omitempty"`
	InstanceKey int64          `json:"instance_key,omitempty"`
	PayloadID   int64          `json:"payload_id,omitempty"`
	Revision    int64          `json:"revision,omitempty"`
}

func (r wireRow) valid() bool {
	return (r.Contract == purge.Released && r.Key != "") || (r.Contract == purge.Draft && r.Key == "")
}

type deleteMessage struct {
	header
	Row   wireRow `json:"row"`
	Token string  `json:"token"`
}

type wireResult struct {
	Row         wireRow           `json:"row"`
	Disposition purge.Disposition `json:"disposition"`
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
func Partition(tombstones []purge.Tombstone) (fitting, unfit []purge.Tombstone) {
	fitting = make([]purge.Tombstone, 0, len(tombstones))
	for _, t := range tombstones {
		if len(t.Token)+len(t.Row.Key) <= maxTombstoneSize && utf8.ValidString(t.Token) && utf8.ValidString(t.Row.Key) {
			fitting = append(fitting, t)
		} else {
			unfit = append(unfit, t)
		}
	}
	return fitting, unfit
}

func (h Hub) encodeDelete(tombstone purge.Tombstone) ([]byte, error) {
	return json.Marshal(deleteMessage{header: header{formatVersion, h}, Row: wireRow(tombstone.Row), Token: tombstone.Token})
}

// encodeResults returns as few bodies as will hold the results.
func (h Hub) encodeResults(results []purge.Result) ([][]byte, error) {
	message := resultsMessage{header: header{formatVersion, h}, Results: make([]wireResult, len(results))}
	for i, result := range results {
		message.Results[i] = wireResult{Row: wireRow(result.Row), Disposition: result.Disposition}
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
func (h Hub) messageID(row purge.Row, now time.Time, period time.Duration) string {
	identity := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%d/%d/%d/%d/%s",
		h, row.Contract, row.PartitionID, row.InstanceKey, row.PayloadID, row.Revision, row.Key))
	return hex.EncodeToString(identity[:16]) + "-" + strconv.FormatInt(now.UnixNano()/int64(period), 10)
}

// Dropped is a message that was not used. Its row stays pending and is served again.
type Dropped struct {
	Cause fault.Cause
	Hash  string
}

// Tombstones reads the hub's messages of the deletes queue.
func (h Hub) Tombstones(bodies [][]byte) ([]purge.Tombstone, []Dropped) {
	byHub, dropped := TombstonesByHub(bodies, h.is)
	return byHub[h], dropped
}

// Results reads the hub's messages of the results queue.
func (h Hub) Results(bodies [][]byte) ([]purge.Result, []Dropped) {
	byHub, dropped := ResultsByHub(bodies, h.is)
	return byHub[h], dropped
}

func (h Hub) is(other Hub) bool { return h == other }

// TombstonesByHub reads messages of the deletes queue, and drops those of a hub that is not served.
func TombstonesByHub(bodies [][]byte, served func(Hub) bool) (map[Hub][]purge.Tombstone, []Dropped) {
	byHub := map[Hub][]purge.Tombstone{}
	var dropped []Dropped
	for _, body := range bodies {
		var message deleteMessage
		readable := decode(body, &message) && message.Row.valid()
		if cause := refusal(message.header, readable, served); cause != "" {
			dropped = append(dropped, Dropped{Cause: cause, Hash: fault.Hash(string(body))})
			continue
		}
		byHub[message.Hub] = append(byHub[message.Hub], purge.Tombstone{Row: purge.Row(message.Row), Token: message.Token})
	}
	return byHub, dropped
}

// ResultsByHub reads messages of the results queue, and drops those of a hub that is not served.
func ResultsByHub(bodies [][]byte, served func(Hub) bool) (map[Hub][]purge.Result, []Dropped) {
	byHub := map[Hub][]purge.Result{}
	var dropped []Dropped
	for _, body := range bodies {
		var message resultsMessage
		readable := decode(body, &message) && len(message.Results) > 0
		if cause := refusal(message.header, readable, served); cause != "" {
			dropped = append(dropped, Dropped{Cause: cause, Hash: fault.Hash(string(body))})
			continue
		}
		for _, result := range message.Results {
			byHub[message.Hub] = append(byHub[message.Hub], purge.Result{Row: purge.Row(result.Row), Disposition: result.Disposition})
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
