package sweep

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// SavedRun is a run by hand that shares its rule's checkpoint with the schedule.
type SavedRun struct {
	saved *ruleRun
	// confirmed has the cutoff that the user saw. A resumed pass has an earlier one.
	confirmed Target
	resumed   bool

	mu sync.Mutex
	// earlier is the run that has finished a resumed pass, once current is the new pass.
	earlier, current *Run
}

// Resume prepares a run that finishes the rule's unfinished pass, and then does a new one whether it is due or not.
func (t Target) Resume(ctx context.Context, from *Documents, log *slog.Logger) (*SavedRun, error) {
	r := loadRun(ctx, from, t, log)
	if r.loadErr != nil {
		return nil, r.loadErr
	}
	r.stored.Search = t.search
	resumed := len(r.stored.Remaining) > 0 && r.keepsPass(time.Now(), t.Cutoff)
	if !resumed {
		r.startPass(time.Now(), t.Cutoff)
	}
	return &SavedRun{saved: r, confirmed: t, resumed: resumed, current: r.resume(t)}, nil
}

// Do is [Run.Do] with checkpoints. A checkpoint that cannot be saved fails the outcome.
// It is complete only after a whole pass under the target's cutoff.
func (s *SavedRun) Do(ctx context.Context) Outcome {
	outcome := s.do(ctx)
	if !s.resumed || outcome.Ending != Complete {
		return outcome
	}
	target := s.confirmed
	if target.Rule.maxDeletes > 0 {
		if target.Rule.maxDeletes -= outcome.Selected; target.Rule.maxDeletes <= 0 {
			outcome.Ending = MaxDeletes
			return outcome
		}
	}
	dropped := map[string]bool{}
	for _, done := range s.current.Tables() {
		dropped[done.Table] = done.Dropped > 0
	}
	target.Tables = slices.DeleteFunc(slices.Clone(target.Tables), func(name string) bool { return dropped[name] })
	s.saved.startPass(time.Now(), target.Cutoff)
	next := s.saved.resume(target)
	s.mu.Lock()
	s.earlier, s.current = s.current, next
	s.mu.Unlock()
	last := s.do(ctx)
	if len(target.Tables)+len(target.leftOut) == 0 {
		last.Warning = "" // the pattern did match, if this run has dropped all of its tables
	}
	return last.after(outcome)
}

func (s *SavedRun) do(ctx context.Context) Outcome {
	outcome, err := s.saved.do(ctx, s.current)
	if err != nil {
		return outcome.failedWith(err)
	}
	return outcome
}

// Progress is [Run.Progress] over both passes.
func (s *SavedRun) Progress() Outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.earlier == nil {
		return s.current.Progress()
	}
	return s.current.Progress().after(s.earlier.Progress())
}

// Tables is [Run.Tables] over both passes.
func (s *SavedRun) Tables() []Outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.earlier == nil {
		return s.current.Tables()
	}
	tables, places := s.earlier.Tables(), map[string]int{}
	for i, outcome := range tables {
		places[outcome.Table] = i
	}
	for _, outcome := range s.current.Tables() {
		if i, found := places[outcome.Table]; found {
			tables[i] = outcome.after(tables[i])
		} else {
			tables = append(tables, outcome)
		}
	}
	return tables
}

// Sample is empty, since a dry run has no checkpoints.
func (*SavedRun) Sample() []Selected { return nil }

// after adds the outcome of the pass before. If this pass is complete, it has met the
// rows that the other left, and they count only here.
func (o Outcome) after(earlier Outcome) Outcome {
	if o.Ending == Complete {
		earlier.Selected -= earlier.Failed + earlier.Changed
		earlier.Scanned = earlier.Selected
		earlier.Kept, earlier.Undated, earlier.Changed, earlier.Failed, earlier.RowError = 0, 0, 0, 0, nil
		earlier.Problem, earlier.Warning = nil, ""
	}
	o.add(earlier)
	o.StartedAt, o.DurationMS = earlier.StartedAt, o.DurationMS+o.StartedAt.Sub(earlier.StartedAt).Milliseconds()
	return o
}
