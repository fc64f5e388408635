package purge

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
	"sexton/shared/durable/scheduler"
)

const (
	// ReportDeadline is the time for reporting one batch, retries included.
	ReportDeadline = 30 * time.Second

	// maxReportBytes keeps a call well under the scheduler's 4 MiB.
	maxReportBytes = 2 << 20

	// triesBeforeSearch is how often a whole call fails before one result is suspected.
	triesBeforeSearch = 2
	// fewResults is so few that all of them may be bad.
	fewResults = 8

	// Once a call has hung, the next ones get patienceFactor times as long as the
	// slowest that was taken, and at least leastPatience.
	patienceFactor = 3
	leastPatience  = 500 * time.Millisecond
)

// Reporter takes results that are all of one contract.
type Reporter interface {
	Report(context.Context, scheduler.Contract, []scheduler.Result) error
}

// ReportSummary counts what [Hub.Report] did.
type ReportSummary struct {
	Reported, Duplicates, Refused, Calls int
}

func (s *ReportSummary) add(other ReportSummary) {
	s.Reported, s.Refused = s.Reported+other.Reported, s.Refused+other.Refused
}

// report reports each tombstone once, in as few calls as the scheduler allows.
func report(ctx context.Context, log *slog.Logger, reporter Reporter, results []scheduler.Result) (ReportSummary, error) {
	ctx, cancel := context.WithTimeout(ctx, ReportDeadline)
	defer cancel()
	distinct := withoutDuplicates(results)
	run := reportRun{reporter: reporter, log: log, summary: ReportSummary{Duplicates: len(results) - len(distinct)}}
	var firstErr error
	for _, contract := range []scheduler.Contract{scheduler.Released, scheduler.Draft} {
		for _, call := range callsOf(contract, distinct) {
			if err := run.report(ctx, contract, call); err != nil {
				// The other contract's tombstones may still get through.
				if firstErr == nil {
					firstErr = err
				}
				break
			}
		}
	}
	return run.summary, firstErr
}

func withoutDuplicates(results []scheduler.Result) []scheduler.Result {
	distinct := make([]scheduler.Result, 0, len(results))
	position := make(map[scheduler.TombstoneID]int, len(results))
	for _, result := range results {
		i, seen := position[result.ID]
		switch {
		case !seen:
			position[result.ID] = len(distinct)
			distinct = append(distinct, result)
		case result.Disposition.Outranks(distinct[i].Disposition):
			distinct[i] = result
		}
	}
	return distinct
}

func callsOf(contract scheduler.Contract, results []scheduler.Result) [][]scheduler.Result {
	var calls [][]scheduler.Result
	size := 0
	for _, result := range results {
		if result.ID.Contract != contract {
			continue
		}
		size += len(result.ID.Key)
		if calls == nil || len(calls[len(calls)-1]) == scheduler.MaxWindow || size > maxReportBytes {
			calls, size = append(calls, nil), len(result.ID.Key)
		}
		calls[len(calls)-1] = append(calls[len(calls)-1], result)
	}
	return calls
}

type reportRun struct {
	reporter Reporter
	log      *slog.Logger
	summary  ReportSummary
}

// report retries until the deadline, because the broker would redeliver at once
// and use up a message's deliveries within a second.
func (r *reportRun) report(ctx context.Context, contract scheduler.Contract, results []scheduler.Result) error {
	search := badResultSearch{reportRun: r, contract: contract, pending: [][]scheduler.Result{results}}
	policy := retry.Policy{FirstPause: 200 * time.Millisecond, LongestPause: 4 * time.Second, Retryable: func(err error) bool { return !scheduler.Declined(err) }}
	return retry.Do(ctx, policy, func() error { return search.resume(ctx) })
}

// badResultSearch reports results, and halves a failing call to find the results
// that fail it. It halves only while the scheduler is seen to take other calls.
type badResultSearch struct {
	*reportRun
	contract scheduler.Contract
	// pending is a stack of the parts that are not reported yet.
	pending [][]scheduler.Result
	// accepted is a result that the scheduler took. To repeat it changes nothing.
	accepted []scheduler.Result
	failures int
	// hung says that a call has timed out, and answered that one was taken.
	hung, answered bool
	// slowest is the longest that a taken call lasted.
	slowest time.Duration
}

// resume goes on until all is reported or refused, or the scheduler seems to be down.
func (s *badResultSearch) resume(ctx context.Context) error {
	for answering := false; len(s.pending) > 0; {
		part := s.pending[len(s.pending)-1]
		err := s.call(ctx, part)
		if err != nil && ctx.Err() == nil && !fault.Is(err, fault.BadRequest) {
			// The scheduler can go down during the search, so a result is blamed
			// only if it fails again right after a call that was taken.
			if !answering || len(part) == 1 {
				s.failures++
				// A second call that hangs would use up the deadline.
				if early := s.failures < triesBeforeSearch && !scheduler.Declined(err) && !s.hung; early || !s.takesOtherCalls(ctx, part) {
					return err
				}
				answering = true
			}
			if len(part) == 1 {
				err = s.call(ctx, part)
			}
		}
		if err != nil && ctx.Err() != nil {
			return err
		}
		s.pending = s.pending[:len(s.pending)-1]
		switch {
		case err == nil:
			s.summary.Reported += len(part)
		case len(part) == 1:
			s.refuse(ctx, part[0].ID, err)
		default:
			s.halve(part)
		}
	}
	return nil
}

// halve puts a failed part's halves on the stack. Calls that hang may outlast the
// deadline, so then the part's sibling goes first, and each delivery halves differently.
func (s *badResultSearch) halve(part []scheduler.Result) {
	at := len(s.pending)
	if s.hung {
		rand.Shuffle(len(part), func(i, j int) { part[i], part[j] = part[j], part[i] })
		if at > 0 && max(len(s.pending[at-1])-len(part), len(part)-len(s.pending[at-1])) <= 1 {
			at--
		}
	}
	s.pending = slices.Insert(s.pending, at, part[len(part)/2:], part[:len(part)/2])
}

// takesOtherCalls makes a control call that leaves out most or all of a failing part.
func (s *badResultSearch) takesOtherCalls(ctx context.Context, failing []scheduler.Result) bool {
	switch {
	case s.accepted != nil:
		return s.call(ctx, s.accepted) == nil
	case s.hung && len(failing) <= fewResults:
		return s.call(ctx, nil) == nil
	case len(failing) > 1 && s.call(ctx, oneOf(failing)) == nil:
		return true
	case len(failing) <= fewResults:
		return s.call(ctx, nil) == nil
	default:
		// The one result may itself have been a bad one.
		return s.failures < triesBeforeSearch && !ended(ctx) && s.call(ctx, oneOf(failing)) == nil
	}
}

func oneOf(results []scheduler.Result) []scheduler.Result {
	return []scheduler.Result{results[rand.IntN(len(results))]}
}

func (s *badResultSearch) call(ctx context.Context, results []scheduler.Result) error {
	s.summary.Calls++
	if s.hung && s.answered {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, max(leastPatience, patienceFactor*s.slowest))
		defer cancel()
	}
	began := time.Now()
	if err := s.reporter.Report(ctx, s.contract, results); err != nil {
		s.hung = s.hung || fault.Is(err, fault.Timeout)
		return err
	}
	s.answered, s.slowest = true, max(s.slowest, time.Since(began))
	if len(results) > 0 {
		s.accepted = results[:1]
	}
	return nil
}

func (r *reportRun) refuse(ctx context.Context, id scheduler.TombstoneID, err error) {
	if r.summary.Refused++; r.summary.Refused > maxOutageLines {
		return
	}
	r.log.LogAttrs(ctx, slog.LevelWarn, "result refused", append(id.Attrs(), fault.Of(err).Attrs()...)...)
}
