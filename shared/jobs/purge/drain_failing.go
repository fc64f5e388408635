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

// maxRemembered bounds the memory of a drain's failing rows.
const maxRemembered = 1 << 16

// failingRows counts the rows whose last outcome was a retry, and knows them when
// they come again. Past maxRemembered it keeps an ever thinner sample, chosen by
// hash. The counts stay exact for as long as no row comes again.
type failingRows struct {
	seed maphash.Seed
	// One row in 2^thinning is in the sample.
	thinning int
	sample   map[uint64]payload.Cause
	causes   map[payload.Cause]int64
	// estimated says that a count was corrected from the sample.
	estimated bool
}

func newFailingRows() *failingRows {
	return &failingRows{seed: maphash.MakeSeed(), sample: map[uint64]payload.Cause{}, causes: map[payload.Cause]int64{}}
}

// key leaves out what a retry changes: the revision, and the key that may hold it.
func (f *failingRows) key(tombstone scheduler.Tombstone) uint64 {
	tombstone.ID.Key, tombstone.ID.Revision = "", 0
	return maphash.Comparable(f.seed, tombstone)
}

func (f *failingRows) sampled(key uint64) bool { return bits.TrailingZeros64(key) >= f.thinning }

// anyFresh reports whether one of the rows is known not to have failed before.
func (f *failingRows) anyFresh(tombstones []scheduler.Tombstone) bool {
	return slices.ContainsFunc(tombstones, func(tombstone scheduler.Tombstone) bool {
		key := f.key(tombstone)
		_, failed := f.sample[key]
		return f.sampled(key) && !failed
	})
}

// note takes a row's latest outcome in place of any earlier one.
func (f *failingRows) note(tombstone scheduler.Tombstone, outcome payload.Outcome) {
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

// count estimates how many rows are failing.
func (f *failingRows) count() int { return len(f.sample) << f.thinning }

// addTo never lets an estimate claim that no row of a cause is left.
func (f *failingRows) addTo(tally *dispositions.Tally) {
	for cause, rows := range f.causes {
		if rows > 0 || f.estimated {
			tally.Causes[cause] += max(rows, 1)
		}
	}
}
