package scan

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
)

var week = Margin{Grace: DefaultGrace}

func (w *world) verdicts(t *testing.T, margin Margin) (*Pass, map[string]Verdict) {
	t.Helper()
	pass, err := Run(t.Context(), w.source(), margin)
	require.NoError(t, err)
	verdicts := map[string]Verdict{}
	for blob, err := range pass.Verdicts() {
		require.NoError(t, err)
		verdicts[blob.Name] = blob.Verdict
	}
	return pass, verdicts
}

func (w *world) wait(span time.Duration) { w.now = w.now.Add(span) }

// startAtOnce adds finished instances of one instant.
func (h *modelHub) startAtOnce(ids ...string) (refs []ref) {
	for _, id := range ids {
		refs = append(refs, h.upload())
		h.start(id, scheduler.Completed).history = refs[len(refs)-1:]
	}
	return refs
}

func TestVerdictsAndHorizon(t *testing.T) {
	w := newWorld(1)
	hub := w.addHub()
	want := map[string]Verdict{hub.instances[0].state[0].name: Referenced, w.upload().name: Orphan}
	for name, verdict := range map[string]Verdict{
		"notes.txt": NotPayload, strings.Repeat("A", 32): NotPayload, strings.Repeat("a", 33): NotPayload, strings.Repeat("g", 32): NotPayload,
		strings.Repeat("1", 32): NotPayload, strings.Repeat("2", 32): Unmarked, strings.Repeat("3", 32): OtherOwner,
	} {
		w.put(payload.Listed{Name: name, Plain: name[0] != '1', Owned: name[0] != '2', OtherOwner: name[0] == '3'})
		want[name] = verdict
	}
	eternal := hub.start("eternal", scheduler.Running)
	w.wait(day)
	horizon := w.now
	want[w.upload().name] = HeldBack
	w.wait(9 * day)
	eternal.started = w.now
	w.wait(30 * day)
	want[w.upload().name] = Recent
	w.wait(9 * day)

	pass, got := w.verdicts(t, Margin{Grace: 7 * day, SignalDelay: 2 * day})
	assert.Equal(t, want, got)
	assert.Equal(t, horizon, pass.Horizon)
	assert.Equal(t, &Hold{Hub: "hub0", ID: "eternal", Since: eternal.started}, pass.HeldBy)
	assert.Equal(t, []HubCount{{Name: "hub0", Instances: 2}}, pass.Hubs)
}

func TestDoubtEndsThePass(t *testing.T) {
	text := func(text string) []ref { return []ref{{text: text}} }
	lose := func(h *modelHub) []ref {
		r := h.upload()
		delete(h.blobs, r.name)
		return []ref{r}
	}
	for name, test := range map[string]struct {
		arrange func(*modelHub)
		want    fault.Cause
	}{
		"an unknown status":        {func(h *modelHub) { h.start("x", 8) }, UnknownStatus},
		"a negative status":        {func(h *modelHub) { h.start("x", -1) }, UnknownStatus},
		"a v3 token":               {func(h *modelHub) { h.start("x", scheduler.Completed).history = text("blob:v3:x") }, UnknownToken},
		"a v3 token in JSON":       {func(h *modelHub) { h.start("x", scheduler.Completed).state = text(`["blob:v3:x"]`) }, UnknownToken},
		"a v3 token in an entity":  {func(h *modelHub) { h.entities = []*modelEntity{{id: "@e", changed: h.now, state: text("blob:v3:x")}} }, UnknownToken},
		"a wrapped v2 token":       {func(h *modelHub) { h.start("x", scheduler.Completed).state = text("durabletask-payload:v2:e30") }, UnknownToken},
		"a wrapper of nothing":     {func(h *modelHub) { h.start("x", scheduler.Completed).state = text(wrappedPrefix + "e30") }, UnknownToken},
		"text that is no token":    {func(h *modelHub) { h.start("x", scheduler.Running).state = text(`"myblob:v3:x, blob:very"`) }, ""},
		"no reference":             {func(h *modelHub) { h.instances[0].state = nil }, ""},
		"no instance":              {func(h *modelHub) { h.instances = nil }, ""},
		"only another container":   {func(h *modelHub) { h.instances[0].state = text("blob:v1:other:1") }, NoReference},
		"elsewhere, with no token": {func(h *modelHub) { h.elsewhere, h.instances[0].state = true, nil }, ""},
		"elsewhere, with its token": {func(h *modelHub) {
			h.elsewhere, h.instances[0].state, h.instances[0].status = true, lose(h), scheduler.Running
		}, ""},
		"a lost input":             {func(h *modelHub) { h.start("x", scheduler.Pending).state = lose(h) }, MissingBlob},
		"a lost blob of a history": {func(h *modelHub) { h.start("x", scheduler.Suspended).history = lose(h) }, MissingBlob},
		"a lost custom status":     {func(h *modelHub) { h.start("x", scheduler.Running).state = lose(h) }, MissingBlob},
		"a lost blob, Python's way": {func(h *modelHub) {
			h.start("x", scheduler.Running).history = text(strconv.QuoteToASCII(lose(h)[0].text))
		}, MissingBlob},
		"a lost blob, Go's way":     {func(h *modelHub) { h.start("x", scheduler.Running).state = text(inGoEnvelope(lose(h)[0])) }, MissingBlob},
		"a live blob, Go's way":     {func(h *modelHub) { h.start("x", scheduler.Running).state = text(inGoEnvelope(h.upload())) }, ""},
		"a lost blob, finished":     {func(h *modelHub) { h.start("x", scheduler.Failed).history = lose(h) }, ""},
		"a lost blob in JSON":       {func(h *modelHub) { h.start("x", scheduler.Running).history = []ref{inJSON(lose(h)[0])} }, ""},
		"running with no history":   {func(h *modelHub) { h.start("x", scheduler.Running).noHistory = true }, NoHistory},
		"finished with no history":  {func(h *modelHub) { h.start("x", scheduler.Failed).noHistory = true }, NoHistory},
		"an instance with no time":  {func(h *modelHub) { h.start("x", scheduler.Completed).created = time.Time{} }, NoTime},
		"a lock with no time":       {func(h *modelHub) { h.entities = []*modelEntity{{id: "@e", locked: true}} }, NoTime},
		"an ignored time filter":    {func(h *modelHub) { h.ignoresTime = true; h.wait(day); h.startAtOnce("a", "b") }, Unsplittable},
		"an ignored prefix":         {func(h *modelHub) { h.ignoresPrefix, h.tokens = true, tokenNever; h.startAtOnce("b", "c") }, Unsplittable},
		"a dense window, not ASCII": {func(h *modelHub) { h.pageCap = 2; h.startAtOnce("b", "c", "é") }, ""},
		"the same, with no tokens":  {func(h *modelHub) { h.pageCap, h.tokens = 2, tokenNever; h.startAtOnce("é", "ö", "ü") }, Unsplittable},
		"rows too large for a page": {func(h *modelHub) { h.tooLargeAbove = 1 }, fault.TooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(1)
			w.addHub()
			test.arrange(w.addHub())
			pass, err := Run(t.Context(), w.source(), week)
			if test.want == "" {
				require.NoError(t, err)
				return
			}
			assert.Nil(t, pass)
			assert.Equal(t, test.want, fault.Of(err).Cause)
			assert.ErrorContains(t, err, "hub1")
		})
	}
}

func TestPayloadsThatNoHubOfTheContainerRefersToAreNotAllOrphans(t *testing.T) {
	w := newWorld(1)
	wrong, other := w.addHub(), w.addHub()
	wrong.instances, other.elsewhere = nil, true
	_, err := Run(t.Context(), w.source(), week)
	assert.True(t, fault.Is(err, NoReference), err)

	clear(w.blobs)
	_, err = Run(t.Context(), w.source(), week)
	assert.NoError(t, err, "a container without payloads has nothing to lose")
}

func TestTheSampleLeavesOutWhatItsHubsHaveLetGoOf(t *testing.T) {
	w := newWorld(1)
	hub := w.addHub()
	var purged []ref
	for range 30 {
		purged = append(purged, w.upload())
	}
	w.wait(2 * day)
	sample := func(retention time.Duration) Sample {
		pass, _ := w.verdicts(t, week)
		sample, err := pass.Sample(retention)
		require.NoError(t, err)
		return sample
	}
	assert.Equal(t, Sample{Blobs: 31, Referenced: 1, Few: true}, sample(DefaultRetention))
	assert.Zero(t, sample(day))

	hub.tombstones = purged
	assert.Equal(t, Sample{Blobs: 1, Referenced: 1, Tombstoned: 30}, sample(DefaultRetention))
	for range 20 {
		w.upload()
	}
	assert.True(t, sample(DefaultRetention).Few, "tombstones hide no other hub")
	assert.True(t, sample(day).Few, "and neither does a short retention")
}

func TestWhatHoldsTheHorizon(t *testing.T) {
	for name, arrange := range map[string]func(*modelHub){
		"a pending instance":        func(h *modelHub) { h.start("holder", scheduler.Pending) },
		"a suspended instance":      func(h *modelHub) { h.start("holder", scheduler.Suspended) },
		"one that continued as new": func(h *modelHub) { h.start("holder", scheduler.ContinuedAsNew) },
		"a history with no start":   func(h *modelHub) { h.start("holder", scheduler.Running).started = time.Time{} },
		"a locked entity":           func(h *modelHub) { h.entities = []*modelEntity{{id: "holder", changed: h.now, locked: true}} },
		"an entity with a backlog":  func(h *modelHub) { h.entities = []*modelEntity{{id: "holder", changed: h.now, backlog: []ref{{}}}} },
	} {
		w := newWorld(1)
		first, second := w.addHub(), w.addHub()
		w.wait(day)
		since := w.now
		arrange(second)
		w.wait(day)
		first.start("later", scheduler.Running)
		second.start("later", scheduler.Running)
		w.wait(day)
		pass, _ := w.verdicts(t, week)
		assert.Equal(t, since.Add(-DefaultGrace), pass.Horizon, name)
	}
}

func TestAnyFailedCallEndsThePass(t *testing.T) {
	failure := errors.New("down")
	for _, kind := range []string{"Now", "List", "Has", "QueryInstances", "QueryEntities", "Get", "History"} {
		for failing := 1; ; failing++ {
			w := newWorld(1)
			hub := w.addHub()
			hub.pageCap, hub.tokens = 2, tokenAlways
			hub.startAtOnce("a", "ab")
			w.wait(day)
			hub.start("pending", scheduler.Pending)
			w.wait(day)
			running := hub.start("running", scheduler.Running)
			calls := 0
			w.onCall = func(call string) error {
				if call == "QueryInstances" && running.history == nil {
					running.history = []ref{w.upload()}
				}
				if call == kind {
					if calls++; calls == failing {
						return failure
					}
				}
				return nil
			}
			_, err := Run(t.Context(), w.source(), week)
			if calls < failing {
				require.NoError(t, err)
				require.Positive(t, calls, kind)
				break
			}
			require.ErrorIs(t, err, failure, kind)
		}
	}
}

func TestAPassNeedsAHubAndEndsWhenCanceled(t *testing.T) {
	w := newWorld(1)
	_, err := Run(t.Context(), w.source(), week)
	require.True(t, fault.Is(err, NoReference))

	w.addHub()
	ctx, cancel := context.WithCancel(t.Context())
	w.onCall = func(call string) error {
		if call == "QueryInstances" {
			cancel()
		}
		return nil
	}
	_, err = Run(ctx, w.source(), week)
	require.ErrorIs(t, err, context.Canceled)
}

func TestTheSecondPass(t *testing.T) {
	w := newWorld(1)
	hub := w.addHub()
	orphan, rewritten, restarted, disowned := w.upload(), w.upload(), w.upload(), w.upload()
	purged := hub.startAtOnce("purged")[0]
	w.wait(20 * day)
	late := w.upload()
	failed := hub.start("failed", scheduler.Failed)
	w.wait(20 * day)
	first, _ := w.verdicts(t, week)
	plan, planned := first.Plan(), orphansOf(t, first.Verdicts())
	require.Len(t, planned, 5)
	confirm := func(source Source) (map[string]Verdict, error) {
		second, err := Confirm(t.Context(), source, plan, each(planned), DefaultWait)
		if err != nil {
			return nil, err
		}
		verdicts := map[string]Verdict{}
		for blob, err := range second.Verdicts() {
			require.NoError(t, err)
			verdicts[blob.Name] = blob.Verdict
		}
		return verdicts, nil
	}

	w.wait(DefaultWait - time.Second)
	_, err := confirm(w.source())
	require.Equal(t, &TooEarlyError{Now: w.now, Until: w.now.Add(time.Second)}, err)
	w.wait(time.Second)
	for want, changes := range map[error][]func(*Source){
		ErrOtherContainer: {func(s *Source) { s.Account = "https://b" }, func(s *Source) { s.ContainerName = "other" }},
		ErrOtherHubs:      {func(s *Source) { s.Hubs[0].ID = "other" }, func(s *Source) { s.Hubs = append(s.Hubs, Hub{Ref: refOf("more")}) }},
	} {
		for _, change := range changes {
			source := w.source()
			change(&source)
			_, err = confirm(source)
			require.Equal(t, want, err)
		}
	}

	change := func(r ref, edit func(*payload.Listed)) {
		blob := w.blobs[r.name]
		edit(&blob)
		w.blobs[r.name] = blob
	}
	change(rewritten, func(b *payload.Listed) { b.ETag = "new" })
	change(disowned, func(b *payload.Listed) { b.Owned = false })
	hub.instances = slices.Delete(hub.instances, 1, 2)
	hub.start("again", scheduler.Completed).state = []ref{restarted}
	failed.status = scheduler.Running
	got, err := confirm(w.source())
	require.NoError(t, err)
	assert.Equal(t, map[string]Verdict{orphan.name: Orphan, restarted.name: Referenced, disowned.name: Unmarked, late.name: HeldBack}, got)
	assert.NotContains(t, got, purged.name, "only the second pass found it orphaned")

	plan.Horizon = w.blobs[orphan.name].Modified
	got, err = confirm(w.source())
	require.NoError(t, err)
	assert.Equal(t, HeldBack, got[orphan.name], "the plan's horizon holds too")
}
