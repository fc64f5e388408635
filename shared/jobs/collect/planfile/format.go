// Package planfile owns the file that carries a plan from one pass to the next.
// It is JSON Lines: a header, a line for each orphan, and a line with their number
// and a checksum, which shows a file that was cut short or edited.
package planfile

import (
	"time"

	"sexton/shared/jobs/collect"
)

const (
	formatName = "sexton-collect-plan"
	version    = 1
)

// Header is what a plan says before its blobs.
type Header struct {
	collect.Plan
	// Hub is the id of the hub whose settings gave the container.
	Hub string
	// Recent goes with the plan, so that a sign of another hub stops whoever applies it.
	Recent collect.Sample
	Stated collect.Statement
}

type headerLine struct {
	Format      string            `json:"format"`
	Version     int               `json:"version"`
	Account     string            `json:"account"`
	Container   string            `json:"container"`
	Hub         string            `json:"hub"`
	Hubs        []collect.HubName `json:"hubs"`
	Grace       float64           `json:"grace_seconds"`
	SignalDelay float64           `json:"signal_delay_seconds"`
	Made        time.Time         `json:"made_at"`
	Horizon     time.Time         `json:"horizon"`
	Recent      collect.Sample    `json:"recent"`
	// Retention is left out if it is the default.
	Retention   *float64 `json:"retention_seconds,omitempty"`
	RetiredHubs []string `json:"retired_hubs,omitempty"`
}

// Entry is one orphan.
type Entry struct {
	Name     string    `json:"name"`
	ETag     string    `json:"etag"`
	Bytes    int64     `json:"bytes"`
	Modified time.Time `json:"modified"`
}

type endLine struct {
	Blobs int64 `json:"total_blobs"`
	// SHA256 is of all earlier lines, without their line ends.
	SHA256 string `json:"sha256"`
}

// Error says why a file cannot be used. Its text continues a sentence that starts with the file's name.
type Error struct{ Text string }

func (e *Error) Error() string { return e.Text }
