package collecttest

import "time"

// These types spell the JSON names apart from the product, since the names are a promise.
type (
	sum struct{ Blobs, Bytes int64 }

	runResult struct {
		Job, Target, Ending string
		StartedAt           time.Time `json:"started_at"`
		EndedAt             time.Time `json:"ended_at"`
		Error               *struct{ Cause string }
	}

	sample struct {
		Blobs, Referenced, Tombstoned int
		Backlog                       bool `json:"tombstone_backlog"`
		Few                           bool `json:"few_referenced"`
	}

	planResult struct {
		Hubs    []struct{ Entities int }
		Horizon time.Time
		HeldBy  *struct {
			ID    string
			Since time.Time
		} `json:"held_by"`
		Kept    map[string]sum
		Recent  sample
		Orphans sum
		ByAge   []sum `json:"by_age"`
		Run     runResult
	}

	undoRange struct {
		Since time.Time `json:"restore_since"`
		Until time.Time `json:"restore_until"`
		Hub   string    `json:"restore_hub"`
	}

	applyResult struct {
		Planned, Deleted sum
		Kept             map[string]sum
		MaybeDeleted     int64 `json:"maybe_deleted"`
		NotTried         int64 `json:"not_tried"`
		Gone             int64
		Failed           map[string]int64
		undoRange
		Run runResult
	}

	// collection is a container's entry in `sexton status`.
	collection struct {
		Planned, Deleted sum
		MaybeDeleted     int64 `json:"maybe_deleted"`
		Left             int64
		undoRange
		Run runResult
	}

	// recordEntry is a line of `sexton deleted`.
	recordEntry struct {
		Name, By string
		Hub      struct{ ID, Name string }
	}
)
