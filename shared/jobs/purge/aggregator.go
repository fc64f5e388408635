package purge

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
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
	Report(context.Context, Contract, []Result) error
}

// ReportSummary counts what [Aggregate] did.
type ReportSummary struct {
	Reported, Duplicates, Refused, Calls int
}

// Aggregate is the third stage. It reports each row once, in as few calls as
// the scheduler allows. A row that is not reported stays pending and is served again.
func Aggregate(ctx context.Context, log *slog.Logger, reporter Reporter, results []Result) (ReportSummary, error) {
	ctx, cancel := context.WithTimeout(ctx, ReportDeadline)
	defer cancel()
	distinct := withoutDuplicates(results)
	run := reportRun{reporter: reporter, log: log, summary: ReportSummary{Duplicates: len(results) - len(distinct)}}
	var firstErr error
	for _, contract := range []Contract{Released, Draft} {
		for _, call := range callsOf(contract, distinct) {
			if err := run.report(ctx, contract, call); err != nil {
				// The other contract's rows may still get through.
				if firstErr == nil {
					firstErr = err
				}
				break
			}
		}
	}
	return run.summary, firstErr
}

func withoutDuplicates(results []Result) []Result {
	distinct := make([]Result, 0, len(results))
	position := make(map[Row]int, len(results))
	for _, result := range results {
		i, seen := position[result.Row]
		switch {
		case !seen:
			position[result.Row] = len(distinct)
			distinct = append(distinct, result)
		case result.Disposition.precedence() > distinct[i].Disposition.precedence():
			distinct[i] = result
		}
	}
	return distinct
}

func callsOf(contract Contract, results []Result) [][]Result {
	var calls [][]Result
	size := 0
	for _, result := range results {
		if result.Row.Contract != contract {
			continue
		}
		size += len(result.Row.Key)
		if calls == nil || len(calls[len(calls)-1]) == MaxWindow || size > maxReportBytes {
			calls, size = append(calls, nil), len(result.Row.Key)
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
func (r *reportRun) report(ctx context.Context, contract Contract, results []Result) error {
	search := badResultSearch{reportRun: r, contract: contract, pending: [][]Result{results}}
	policy := retry.Policy{FirstPause: 200 * time.Millisecond, LongestPause: 4 * time.Second, Retryable: func(err error) bool { return !Declined(err) }}
	return retry.Do(ctx, policy, func() error { return search.resume(ctx) })
}

// badResultSearch reports results, and halves a failing call to find the results
// that fail it. It halves only while the scheduler is seen to take other calls.
type badResultSearch struct {
	*reportRun
	contract Contract
	// pending is a stack of the parts that are not reported yet.
	pending [][]Result
	// accepted is a result that the scheduler took. To repeat it changes nothing.
	accepted []Result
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
				if early := s.failures < triesBeforeSearch && !Declined(err) && !s.hung; early || !s.takesOtherCalls(ctx, part) {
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
			s.refuse(ctx, part[0].Row, err)
		default:
			s.halve(part)
		}
	}
	return nil
}

// halve puts a failed part's halves on the stack. Calls that hang may outlast the
// deadline, so then the part's sibling goes first, and each delivery halves differently.
func (s *badResultSearch) halve(part []Result) {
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
func (s *badResultSearch) takesOtherCalls(ctx context.Context, failing []Result) bool {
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

func oneOf(results []Result) []Result {
	return []Result{results[rand.IntN(len(results))]}
}

func (s *badResultSearch) call(ctx context.Context, results []Result) error {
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

func (r *reportRun) refuse(ctx context.Context, row Row, err error) {
	if r.summary.Refused++; r.summary.Refused > maxOutageLines {
		return
	}
	attrs := row.draftKeys()
	if row.Contract == Released {
		attrs = append(attrs, slog.String("row", fault.Hash(row.Key)))
	}
	r.log.LogAttrs(ctx, slog.LevelWarn, "result refused", append(attrs, fault.Of(err).Attrs()...)...)
}
