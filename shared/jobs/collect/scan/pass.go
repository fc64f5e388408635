// Package scan decides which payload blobs are orphans. It calls no SDK and
// deletes nothing. Read it in this order:
//
//	pass.go     list the container, scan every hub, and judge each blob
//	hub.go      what one hub refers to, and how far it holds the horizon back
//	windows.go  read every instance or entity without trusting paging
//	tokens.go   find blobs' names in bytes
//	confirm.go  the second pass, which must agree with the first
//	sample.go   the sign of a hub that was not declared
//
// Every doubt ends a pass with an error, and a pass that failed judges nothing.
package scan

import (
	"context"
	"iter"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
)

// Container is [payload.Store].
type Container interface {
	Now(context.Context) (time.Time, error)
	List(context.Context) iter.Seq2[[]payload.Listed, error]
	Has(ctx context.Context, token, name string) (bool, error)
}

// Spool keeps a listing outside memory while the hubs are scanned.
type Spool interface {
	Add([]payload.Listed) error
	All() iter.Seq2[payload.Listed, error]
}

// Reader is [scheduler.Reader].
type Reader interface {
	Query(context.Context, scheduler.Query) (scheduler.Page, error)
	Get(ctx context.Context, kind scheduler.Kind, id string) (row scheduler.Row, exists bool, err error)
	History(ctx context.Context, id string, see func(scheduler.Content) error) (scheduler.History, error)
	Tombstones(context.Context) []string
}

// Hub is a task hub that the operator has declared.
type Hub struct {
	hub.Ref
	// WritesHere says that its settings name the container that is collected.
	WritesHere bool
	Reader
}

// The periods that the operator gets unless they name others.
const (
	DefaultGrace = 7 * 24 * time.Hour
	DefaultWait  = 24 * time.Hour
)

// Verdict says that a blob is an orphan, or why it stays.
type Verdict string

// The verdicts, in the order in which they are tried.
const (
	NotPayload Verdict = "not_payload"
	OtherOwner Verdict = "other_owner"
	Referenced Verdict = "referenced"
	// Recent blobs are younger than the margin.
	Recent Verdict = "recent"
	// HeldBack blobs are older than the margin, but not than the horizon.
	HeldBack Verdict = "held_back"
	// Unmarked blobs would be orphans if they were proved to be the scheduler's.
	Unmarked Verdict = "unmarked"
	Orphan   Verdict = "orphan"
)

// Margin is how long a token may be in a queue, where no read shows it.
type Margin struct {
	Grace time.Duration
	// SignalDelay is the operator's word on how far ahead a signal or a start is scheduled.
	SignalDelay time.Duration
}

func (m Margin) before(t time.Time) time.Time { return t.Add(-m.Grace).Add(-m.SignalDelay) }

// Source is what a pass reads.
type Source struct {
	// Account is the endpoint of the container's account, without any secret.
	Account, ContainerName string
	Container              Container
	Hubs                   []Hub
	Spool                  Spool
	Progress               *Progress
}

// Hold is an unfinished instance or a busy entity. Messages that it has not
// taken yet may hold tokens of any blob that was written since.
type Hold struct {
	Hub    string    `json:"hub"`
	ID     string    `json:"id"`
	Entity bool      `json:"entity"`
	Since  time.Time `json:"since"`
}

// Pass is a complete listing, followed by a complete scan of every hub.
type Pass struct {
	// Started and Ended are by storage's clock.
	Started, Ended time.Time
	// Horizon is the time before which an orphan was written.
	Horizon time.Time
	// HeldBy is nil if nothing holds the horizon back.
	HeldBy *Hold
	Hubs   []HubCount

	margin Margin
	source Source
	listed *keySet
	// tombstoned and backlog are for the sample, and have no part in any verdict.
	tombstoned map[key]bool
	backlog    bool
}

// Run makes a pass. The listing comes first: a blob that is written during the
// scan is then no candidate, whether or not the scan meets its token.
func Run(ctx context.Context, source Source, margin Margin) (*Pass, error) {
	if len(source.Hubs) == 0 {
		return nil, doubt(NoReference)
	}
	started, err := source.Container.Now(ctx)
	if err != nil {
		return nil, err
	}
	p := &Pass{Started: started, margin: margin, source: source, listed: &keySet{}, tombstoned: map[key]bool{}}
	// Both before and after, since the purge and the hubs go on meanwhile.
	p.readTombstones(ctx)
	if err := p.list(ctx); err != nil {
		return nil, err
	}
	earliest, referredTo := started, false
	for _, hub := range source.Hubs {
		scanned, err := scanHub(ctx, p, hub)
		if err != nil {
			return nil, err
		}
		p.Hubs = append(p.Hubs, scanned.count)
		referredTo = referredTo || (hub.WritesHere && scanned.refersHere.Load())
		if hold := scanned.hold; hold != nil && hold.Since.Before(earliest) {
			earliest, p.HeldBy = hold.Since, hold
		}
	}
	// No reference at all is what a wrong hub, a wrong container and a hidden field look like.
	if !referredTo && !p.listed.isEmpty() {
		return nil, doubt(NoReference)
	}
	p.readTombstones(ctx)
	p.Horizon = margin.before(earliest)
	if p.Ended, err = source.Container.Now(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Pass) list(ctx context.Context) error {
	p.source.Progress.Begin(Listing, "", 0)
	for page, err := range p.source.Container.List(ctx) {
		if err != nil {
			return err
		}
		for _, blob := range page {
			if name, isPayload := keyOfName(blob.Name); isPayload {
				p.listed.add(name)
			}
		}
		if err := p.source.Spool.Add(page); err != nil {
			return err
		}
		p.source.Progress.listed(page)
	}
	p.listed.seal()
	return ctx.Err()
}

// Judged is a blob with its verdict.
type Judged struct {
	payload.Listed
	Verdict Verdict
}

// Verdicts yields every blob that was listed. It ends after an error.
func (p *Pass) Verdicts() iter.Seq2[Judged, error] {
	return func(yield func(Judged, error) bool) {
		for blob, err := range p.source.Spool.All() {
			if !yield(Judged{blob, p.judge(blob)}, err) || err != nil {
				return
			}
		}
	}
}

func (p *Pass) judge(blob payload.Listed) Verdict {
	name, isPayload := keyOfName(blob.Name)
	switch {
	case !isPayload || !blob.Plain:
		return NotPayload
	case blob.OtherOwner:
		return OtherOwner
	case !p.listed.hasUnmarked(name):
		return Referenced
	case !blob.Modified.Before(p.margin.before(p.Started)):
		return Recent
	case !blob.Modified.Before(p.Horizon):
		return HeldBack
	case !blob.Owned:
		return Unmarked
	default:
		return Orphan
	}
}

// Why a scan whose calls all succeeded is still no evidence.
const (
	UnknownStatus fault.Cause = "unknown_status"
	UnknownToken  fault.Cause = "unknown_token"
	NoReference   fault.Cause = "no_reference"
	MissingBlob   fault.Cause = "missing_blob"
	NoHistory     fault.Cause = "no_history"
	NoTime        fault.Cause = "no_time"
	Unsplittable  fault.Cause = "unsplittable"
	TooBusy       fault.Cause = "too_busy"
)

// Error says where a scan stopped. Its text leaves out the row, so that it may be logged.
type Error struct {
	Hub string
	// Row is the id of the instance or entity, if one is to blame.
	Row string
	Err error
}

func (e *Error) Error() string { return "hub " + e.Hub + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

func doubt(cause fault.Cause) error { return &fault.Error{Cause: cause} }
