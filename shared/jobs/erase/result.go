package erase

import (
	"sync"
	"time"

	"sexton/shared/core/fault"
)

// maxNotes bounds the tasks that a Result names.
const maxNotes = 100

// Outcome is how an attempt at a task ended.
type Outcome string

// The outcomes.
const (
	OutcomeCompleted Outcome = "completed"
	OutcomeRetained  Outcome = "retained"
	OutcomeHeld      Outcome = "held"
	OutcomePaused    Outcome = "paused"
	OutcomeFailed    Outcome = "failed"
	OutcomeAbandoned Outcome = "abandoned"
	OutcomeLost      Outcome = "lost"   // the result could not be stored, usually because the lease had ended
	OutcomeLocked    Outcome = "locked" // the task could not be claimed
)

// Note is how one attempt ended. It names no tenant.
type Note struct {
	Task    int64        `json:"task"`
	Outcome Outcome      `json:"outcome"`
	Kept    int64        `json:"kept"`
	Error   *fault.Error `json:"error,omitempty"`
	// NotBefore is set if the task is held for a newer task's grace period, and not by a guard.
	NotBefore time.Time `json:"not_before,omitzero"`
}

// Result counts a run's attempts by their outcome, and its confirmed deletes.
type Result struct {
	Completed  int   `json:"completed"`
	Retained   int   `json:"retained"`
	Held       int   `json:"held"`
	Paused     int   `json:"paused"`
	Failed     int   `json:"failed"`
	Abandoned  int   `json:"abandoned"`
	Lost       int   `json:"lost"`
	Locked     int   `json:"locked"`
	Deleted    int64 `json:"deleted"`
	Anonymised int64 `json:"anonymised"`
	// OutOfTime is set when the run ended with work left that was due.
	OutOfTime bool `json:"out_of_time"`
	// Incomplete holds the first attempts that did not complete their task.
	Incomplete []Note `json:"incomplete"`
}

// Meter holds the result of a run so far. It is safe for concurrent use.
type Meter struct {
	mu     sync.Mutex
	result Result
}

// Read returns the result so far.
func (m *Meter) Read() Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	result := m.result
	result.Incomplete = append([]Note{}, result.Incomplete...)
	return result
}

func (m *Meter) addBatch(batch Tally) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.result.Deleted += batch.Deleted
	m.result.Anonymised += batch.Anonymised
}

func (m *Meter) setOutOfTime() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.result.OutOfTime = true
}

func (m *Meter) addAttempt(note Note) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := &m.result
	switch note.Outcome {
	case OutcomeCompleted:
		r.Completed++
		return
	case OutcomeRetained:
		r.Retained++
	case OutcomeHeld:
		r.Held++
	case OutcomePaused:
		r.Paused++
		r.OutOfTime = true
	case OutcomeFailed:
		r.Failed++
	case OutcomeAbandoned:
		r.Abandoned++
	case OutcomeLost:
		r.Lost++
	case OutcomeLocked:
		r.Locked++
	}
	if len(r.Incomplete) < maxNotes {
		r.Incomplete = append(r.Incomplete, note)
	}
}
