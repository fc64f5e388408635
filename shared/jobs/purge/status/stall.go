package status

import (
	"slices"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/purge"
)

// WindowFull is the cause of a stall in which the same tombstones fill the window.
const WindowFull fault.Cause = "window_full"

// stallGrace keeps one bad tombstone at the end of the app's good run from reading as a stall.
const stallGrace = 10 * time.Second

var (
	// aboutOneBlob lists the causes of a retry that say nothing of the settings or the account.
	aboutOneBlob = []fault.Cause{purge.Leased, purge.Immutable, fault.Changed, fault.Conflict}
	// byGravity lists the causes that only an operator can end, the gravest last.
	byGravity = []fault.Cause{purge.UnknownPrefix, purge.UnmarkedKept, purge.OutOfScope, fault.BadRequest, purge.Unrecorded, fault.NoToken, fault.Denied}
)

// Progress is when the purge last got somewhere, and what last stood in its way.
type Progress struct {
	Resolved time.Time `json:"resolved,omitzero"`
	Deleted  time.Time `json:"deleted,omitzero"`
	Obstacle Obstacle  `json:"obstacle,omitzero"`
}

// SentBack is tombstones that were retried for a fault of the settings or the account.
// The scheduler hides them during its backoff, so only this shows that they are pending.
type SentBack struct {
	At    time.Time   `json:"at"`
	Cause fault.Cause `json:"cause"`
	// Container is the host and container that a token out of scope points to.
	Container string `json:"container,omitempty"`
}

// Obstacle is a batch that sent tombstones back.
type Obstacle struct {
	SentBack
	// Outage says that every blob met it, and OnlyDeletes that reads still worked.
	Outage      bool `json:"outage,omitempty"`
	OnlyDeletes bool `json:"only_deletes,omitempty"`
	// Settings is the digest of the settings under which it was met.
	Settings string `json:"settings,omitempty"`
}

// Settings is what the status must know of a hub's settings. The zero Settings cures nothing.
type Settings struct {
	// Digest changes with every setting that could cure an obstacle.
	Digest string
	// Covers reports whether a container is in the scope.
	Covers func(container string) bool
}

func (s Settings) cure(obstacle Obstacle) bool {
	return s.Digest != "" && s.Digest != obstacle.Settings && (obstacle.Container == "" || s.Covers(obstacle.Container))
}

// progressOf dates the batch's obstacle at now, and its successes at succeeded.
func progressOf(batch purge.Batch, under Settings, succeeded, now time.Time) (progress Progress) {
	obstacle := &progress.Obstacle
	for i, outcome := range batch.Outcomes {
		cause := outcome.Reason.Cause
		switch {
		case cause == purge.BlobDeleted:
			progress.Resolved, progress.Deleted = succeeded, succeeded
		case outcome.Disposition() == purge.Deleted:
			progress.Resolved = succeeded
		case outcome.Disposition() != purge.Retry, slices.Contains(aboutOneBlob, cause):
		case obstacle.Cause == "" || slices.Index(byGravity, cause) > slices.Index(byGravity, obstacle.Cause):
			*obstacle = Obstacle{SentBack: SentBack{At: now, Cause: cause}, Outage: batch.Outage() != nil, OnlyDeletes: outcome.DeleteSent, Settings: under.Digest}
			if cause == purge.OutOfScope {
				obstacle.Container = payload.ContainerOf(batch.Tombstones[i].Token)
			}
		}
	}
	return progress
}

func (p *Progress) merge(change Progress) {
	if change.Resolved.After(p.Resolved) {
		p.Resolved = change.Resolved
	}
	if change.Deleted.After(p.Deleted) {
		p.Deleted = change.Deleted
	}
	if change.Obstacle.At.After(p.Obstacle.At) {
		p.Obstacle = change.Obstacle
	}
}

func (p *Progress) dropAfter(latest time.Time) {
	if p.Resolved.After(latest) || p.Deleted.After(latest) || p.Obstacle.At.After(latest) {
		*p = Progress{}
	}
}

// ForgetCured drops an obstacle that changed settings have cured.
func (p *Progress) ForgetCured(by Settings) {
	if by.cure(p.Obstacle) {
		p.Obstacle = Obstacle{}
	}
}

// lastPassed is when the purge last did what the obstacle prevents.
func (p Progress) lastPassed(obstacle Obstacle) time.Time {
	if obstacle.OnlyDeletes {
		return p.Deleted
	}
	return p.Resolved
}

// SentBack returns what the app or a drain has sent back, unless a later success of
// either, or those settings, show it cured. Then it is nil.
func (p Purge) SentBack(under Settings) *SentBack {
	both := p.Progress
	both.merge(p.Drains)
	var latest *SentBack
	for _, obstacle := range []Obstacle{p.Progress.Obstacle, p.Drains.Obstacle} {
		cured := obstacle.Cause == "" || both.lastPassed(obstacle).After(obstacle.At) || under.cure(obstacle)
		if !cured && (latest == nil || obstacle.At.After(latest.At)) {
			latest = &obstacle.SentBack
		}
	}
	return latest
}

// Stall returns why the purge gets nowhere, or "". Drains count only where no fetcher has run.
func (p Purge) Stall() fault.Cause {
	obstacle := p.Progress.Obstacle
	passed := p.Progress.lastPassed(obstacle)
	if !obstacle.Outage {
		passed = passed.Add(stallGrace)
	}
	switch sentBack := p.SentBack(Settings{}); {
	case obstacle.At.After(passed):
		return obstacle.Cause
	case p.LastRun.Function == Drain && sentBack != nil:
		return sentBack.Cause
	case p.LastRun.State == Stalled:
		return p.LastRun.Cause
	case p.LastRun.FullSince.After(p.Progress.Resolved):
		return WindowFull
	default:
		return ""
	}
}
