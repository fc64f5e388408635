package purge

import (
	"hash/maphash"
	"maps"
	"math/bits"
	"slices"

	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge/dispositions"
)

// maxRemembered bounds the memory of a drain's failing tombstones.
const maxRemembered = 1 << 16

// failingTombstones counts the tombstones whose last outcome was a retry, and knows them when
// they come again. Past maxRemembered it keeps an ever thinner sample, chosen by
// hash. The counts stay exact for as long as no tombstone comes again.
type failingTombstones struct {
	seed maphash.Seed
	// One tombstone in 2^thinning is in the sample.
	thinning int
	sample   map[uint64]payload.Cause
	causes   map[payload.Cause]int64
	// estimated says that a count was corrected from the sample.
	estimated bool
}

func newFailingTombstones() *failingTombstones {
	return &failingTombstones{seed: maphash.MakeSeed(), sample: map[uint64]payload.Cause{}, causes: map[payload.Cause]int64{}}
}

// key leaves out what a retry changes: the revision, and the key that may hold it.
func (f *failingTombstones) key(tombstone scheduler.Tombstone) uint64 {
	tombstone.ID.Key, tombstone.ID.Revision = "", 0
	return maphash.Comparable(f.seed, tombstone)
}

func (f *failingTombstones) sampled(key uint64) bool { return bits.TrailingZeros64(key) >= f.thinning }

// anyFresh reports whether one of the tombstones is known not to have failed before.
func (f *failingTombstones) anyFresh(tombstones []scheduler.Tombstone) bool {
	return slices.ContainsFunc(tombstones, func(tombstone scheduler.Tombstone) bool {
		key := f.key(tombstone)
		_, failed := f.sample[key]
		return f.sampled(key) && !failed
	})
}

// note takes a tombstone's latest outcome in place of any earlier one.
func (f *failingTombstones) note(tombstone scheduler.Tombstone, outcome payload.Outcome) {
	key := f.key(tombstone)
	if earlier, failed := f.sample[key]; failed {
		f.causes[earlier] -= 1 << f.thinning
		f.estimated = f.estimated || f.thinning > 0
		delete(f.sample, key)
	}
	if dispositions.Of(outcome.Cause) != scheduler.Retry {
		return
	}
	f.causes[outcome.Cause]++
	if f.sampled(key) {
		f.sample[key] = outcome.Cause
	}
	if len(f.sample) > maxRemembered {
		f.thinning++
		maps.DeleteFunc(f.sample, func(key uint64, _ payload.Cause) bool { return !f.sampled(key) })
	}
}

// count estimates how many tombstones are failing.
func (f *failingTombstones) count() int { return len(f.sample) << f.thinning }

// addTo never lets an estimate claim that no tombstone of a cause is left.
func (f *failingTombstones) addTo(tally *dispositions.Tally) {
	for cause, tombstones := range f.causes {
		if tombstones > 0 || f.estimated {
			tally.Causes[cause] += max(tombstones, 1)
		}
	}
}
