package bus

import (
	"log/slog"
)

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
