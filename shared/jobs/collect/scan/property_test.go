package scan

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
)

// life drives a world through all that can hide a token from a scan.
type life struct {
	*world
	margin Margin
	ids    int
	// inFlight is tokens in messages that belong to no visible row.
	inFlight []message
	// moved is the blobs whose token has been handed on. Two passes cover one such move.
	moved map[string]bool
}

type message struct {
	ref
	due time.Time
	// arrive is nil for a message that is only read.
	arrive func()
}

func newLife(seed uint64) *life {
	l := &life{world: newWorld(seed), moved: map[string]bool{}}
	l.margin = Margin{Grace: DefaultGrace, SignalDelay: pick(l.world, 0, 3*day, 30*day)}
	for range 1 + l.dice.IntN(3) {
		hub := l.addHub()
		hub.pageCap, hub.tokens = 2+l.dice.IntN(5), pick(l.world, tokenIfMore, tokenIfMore, tokenAlways, tokenNever)
		hub.newestFirst, hub.openEdges, hub.hidesBacklogs = l.oneIn(2), l.oneIn(2), l.oneIn(3)
	}
	return l
}

func (l *life) oneIn(n int) bool { return l.dice.IntN(n) == 0 }

func (l *life) upTo(limit time.Duration) time.Duration {
	return time.Duration(l.dice.Int64N(int64(limit) + 1))
}

func (l *life) newID() string { l.ids++; return strconv.FormatInt(int64(l.ids), 36) }

// pass lets time go by, and delivers each message when it is due.
func (l *life) pass(span time.Duration) {
	end := l.now.Add(span)
	for {
		slices.SortStableFunc(l.inFlight, func(a, b message) int { return a.due.Compare(b.due) })
		if len(l.inFlight) == 0 || l.inFlight[0].due.After(end) {
			l.now = end
			return
		}
		next := l.inFlight[0]
		l.inFlight = l.inFlight[1:]
		if next.due.After(l.now) {
			l.now = next.due
		}
		if next.arrive != nil {
			next.arrive()
		}
	}
}

// create starts an instance that queries show only after a while.
func (l *life) create(hub *modelHub, status scheduler.Status, input ref) {
	instance := hub.start(l.newID(), status)
	instance.state, instance.visible = []ref{input}, l.now.Add(l.upTo(time.Minute))
}

func (l *life) signal(hub *modelHub, operation ref) {
	if len(hub.entities) == 0 || l.oneIn(3) {
		hub.entities = append(hub.entities, &modelEntity{id: "@" + l.newID(), changed: l.now})
	}
	entity := pick(l.world, hub.entities...)
	if hub.hidesBacklogs && !entity.locked {
		l.inFlight = append(l.inFlight, message{ref: operation, due: l.now.Add(l.upTo(l.margin.Grace))})
	} else {
		entity.backlog = append(entity.backlog, operation)
	}
}

func (l *life) step() {
	hub := pick(l.world, l.hubs...)
	switch l.dice.IntN(12) {
	case 0:
		l.create(hub, pick(l.world, scheduler.Running, scheduler.Pending), l.upload())
	case 1: // a fan-out, at one instant
		for range l.dice.IntN(6) {
			l.create(hub, scheduler.Completed, l.upload())
		}
	case 2:
		l.signal(hub, l.upload())
	case 3: // a signal or a start that is scheduled
		r, isStart := l.upload(), l.oneIn(2)
		l.inFlight = append(l.inFlight, message{ref: r, due: l.now.Add(l.upTo(l.margin.SignalDelay)), arrive: func() {
			if isStart {
				l.create(hub, scheduler.Running, r)
			} else {
				l.signal(hub, r)
			}
		}})
	case 4: // a blob that is not ours, or whose token was never sent
		blob := l.blobs[l.upload().name]
		blob.Owned, blob.Plain = !l.oneIn(3), !l.oneIn(5)
		l.put(blob)
		l.put(payload.Listed{Name: "report-" + blob.Name[len(blob.Name)-nameDigits:], Plain: true, Owned: true})
	case 5:
		if len(hub.entities) > 0 {
			l.runEntity(pick(l.world, hub.entities...))
		}
	default:
		if others := hub.instances[1:]; len(others) > 0 {
			l.runInstance(hub, pick(l.world, others...))
		}
	}
}

func (l *life) runEntity(entity *modelEntity) {
	// What the application saved in the state stays there.
	entity.state = slices.DeleteFunc(entity.state, func(r ref) bool { return scheduler.IsToken([]byte(r.text)) })
	entity.state = append(entity.state, pick(l.world, inJSON, func(r ref) ref { return r })(l.upload()))
	entity.changed, entity.backlog, entity.locked = l.now, nil, l.oneIn(8)
}

func (l *life) runInstance(hub *modelHub, i *modelInstance) {
	if i.status.Finished() {
		l.afterTheEnd(hub, i)
		return
	}
	switch l.dice.IntN(8) {
	case 0, 1: // an event, a result, or a Functions app's activity input
		i.queued = append(i.queued, l.upload())
	case 2: // a turn
		i.history = append(append(i.history, i.queued...), l.upload(), inJSON(l.upload()))
		i.status, i.noHistory, i.queued = pick(l.world, scheduler.Running, scheduler.Suspended), false, nil
	case 3: // ContinueAsNew carries events over, and drops the rest
		dropped := slices.Concat(i.state, i.history)
		i.state, i.history, i.queued = []ref{l.upload()}, i.queued, nil
		i.status, i.noHistory, i.started = pick(l.world, scheduler.Running, scheduler.ContinuedAsNew), false, l.now
		l.tombstone(dropped)
	default: // activities may outlive their orchestration
		for _, r := range i.queued {
			l.inFlight = append(l.inFlight, message{ref: r, due: l.blobs[r.name].Modified.Add(l.upTo(l.margin.Grace))})
		}
		i.state = append(i.state, l.upload())
		i.status, i.noHistory, i.queued = pick(l.world, scheduler.Completed, scheduler.Failed, scheduler.Canceled, scheduler.Terminated), false, nil
	}
}

func (l *life) afterTheEnd(hub *modelHub, i *modelInstance) {
	input := i.state[0]
	switch fate := l.dice.IntN(6); {
	case fate == 0 && i.status == scheduler.Failed: // a rewind
		i.status = scheduler.Running
		return
	case fate == 1 && !l.moved[input.name]: // a restart copies the input's token
		l.moved[input.name] = true
		l.create(hub, scheduler.Running, input)
	case fate == 2 && !l.moved[input.name]: // the token goes, through a queue, to any hub's entity
		l.moved[input.name] = true
		to := pick(l.world, l.hubs...)
		l.inFlight = append(l.inFlight, message{ref: input, due: l.now.Add(l.upTo(time.Minute)), arrive: func() {
			to.entities = append(to.entities, &modelEntity{id: "@" + l.newID(), changed: l.now, state: []ref{inJSON(input)}})
		}})
	}
	hub.instances = slices.DeleteFunc(hub.instances, func(other *modelInstance) bool { return other == i })
	l.tombstone(append(i.state, i.history...))
}

// tombstone lets the purge delete some of the blobs that were let go of.
func (l *life) tombstone(refs []ref) {
	for _, r := range refs {
		if !l.moved[r.name] && l.oneIn(4) {
			delete(l.blobs, r.name)
		}
	}
}

// readable is the blobs that anything could still read.
func (l *life) readable() map[string]bool {
	var refs []ref
	for _, m := range l.inFlight {
		refs = append(refs, m.ref)
	}
	for _, hub := range l.hubs {
		for _, i := range hub.instances {
			refs = append(refs, slices.Concat(i.state, i.history, i.queued)...)
		}
		for _, e := range hub.entities {
			refs = append(refs, slices.Concat(e.state, e.backlog)...)
		}
	}
	names := map[string]bool{}
	for _, r := range refs {
		names[r.name] = true
	}
	return names
}

func (l *life) horizon() time.Time {
	times := []time.Time{l.now}
	for _, hub := range l.hubs {
		for _, i := range hub.instances {
			if !slices.Contains([]scheduler.Status{scheduler.Completed, scheduler.Failed, scheduler.Canceled, scheduler.Terminated}, i.status) {
				times = append(times, i.started)
			}
		}
		for _, e := range hub.entities {
			if e.locked || len(e.backlog) > 0 {
				times = append(times, e.changed)
			}
		}
	}
	return slices.MinFunc(times, time.Time.Compare).Add(-l.margin.Grace - l.margin.SignalDelay)
}

func (l *life) live(steps int, span time.Duration) {
	for range steps {
		l.step()
		l.pass(span / time.Duration(steps))
	}
}

// catchUp is workers that finish most of what is open, so that the horizon moves.
func (l *life) catchUp() {
	for _, hub := range l.hubs {
		for _, i := range slices.Clone(hub.instances) {
			for !i.status.Finished() {
				l.runInstance(hub, i)
			}
		}
		for _, e := range hub.entities {
			for e.locked || len(e.backlog) > 0 {
				l.runEntity(e)
			}
		}
	}
}

func TestNoReadableBlobGoesAndEveryOrphanBehindTheHorizonDoes(t *testing.T) {
	deleted, savedBySecondPass := 0, 0
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			l := newLife(seed)
			l.live(80, 60*day)
			l.catchUp()
			l.live(l.dice.IntN(40), l.upTo(60*day))
			l.pass(l.upTo(20 * day))

			atFirst, readableAtFirst, horizon := maps.Clone(l.blobs), l.readable(), l.horizon()
			var steps int
			l.onCall = func(string) error {
				if steps > 0 && l.oneIn(3) {
					steps--
					l.live(1, time.Second)
					horizon = slices.MinFunc([]time.Time{horizon, l.horizon()}, time.Time.Compare)
				}
				return nil
			}
			steps = 60
			first, err := Run(t.Context(), l.source(), l.margin)
			require.NoError(t, err)
			planned, readable := orphansOf(t, first.Verdicts()), l.readable()
			for _, blob := range planned {
				require.False(t, readable[blob.Name] && !l.moved[blob.Name], "one pass missed a token that did not move")
			}

			l.live(20, DefaultWait+time.Second)
			steps = 60
			second, err := Confirm(t.Context(), l.source(), first.Plan(), each(planned), DefaultWait)
			require.NoError(t, err)
			readable = l.readable()
			for blob, err := range second.Orphans() {
				require.NoError(t, err)
				require.False(t, readable[blob.Name], "a blob that could still be read was deleted")
				require.True(t, blob.Owned && blob.Plain && blob.Name[0] != 'r', "a foreign blob was deleted")
				delete(l.blobs, blob.Name)
				deleted++
			}
			for _, blob := range planned {
				if readable[blob.Name] {
					savedBySecondPass++
				}
			}
			if second.HeldBy != nil {
				horizon = slices.MinFunc([]time.Time{horizon, l.horizon()}, time.Time.Compare)
			}
			for name, blob := range atFirst {
				if !readableAtFirst[name] && blob.Owned && blob.Plain && name[0] != 'r' && blob.Modified.Before(horizon) {
					require.NotContains(t, l.blobs, name, "an orphan behind the horizon was left")
				}
			}
		})
	}
	// The model must reach what it is meant to test.
	require.Greater(t, deleted, 1000)
	require.Greater(t, savedBySecondPass, 5)
}
