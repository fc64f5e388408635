package scan

import (
	"cmp"
	"slices"
	"sync"
)

// key is 128 bits: the 32 hex digits that end a payload's name, or a digest.
type key struct{ high, low uint64 }

func (k key) compare(other key) int {
	if k.high != other.high {
		return cmp.Compare(k.high, other.high)
	}
	return cmp.Compare(k.low, other.low)
}

// keySet holds millions of keys, each with a mark, in about 20 bytes a key. A
// map would take twice that. Keys are added, the set is sealed, and from then
// on it is safe for concurrent use.
type keySet struct {
	// Shards keep the copy small when a slice grows.
	shards [256]shard
}

type shard struct {
	keys []key

	mu     sync.Mutex
	marked []bool
}

func (s *keySet) shardOf(k key) *shard { return &s.shards[byte(k.high^k.low)] }

func (s *keySet) add(k key) {
	shard := s.shardOf(k)
	shard.keys = append(shard.keys, k)
}

func (s *keySet) seal() {
	for i := range s.shards {
		shard := &s.shards[i]
		slices.SortFunc(shard.keys, key.compare)
		shard.keys = slices.Compact(shard.keys)
		shard.marked = make([]bool, len(shard.keys))
	}
}

func (s *keySet) isEmpty() bool {
	for i := range s.shards {
		if len(s.shards[i].keys) > 0 {
			return false
		}
	}
	return true
}

func (s *keySet) find(k key) (in *shard, index int, found bool) {
	in = s.shardOf(k)
	index, found = slices.BinarySearchFunc(in.keys, k, key.compare)
	return in, index, found
}

func (s *keySet) has(k key) bool {
	_, _, found := s.find(k)
	return found
}

// mark reports whether the key is in the set.
func (s *keySet) mark(k key) bool {
	shard, index, found := s.find(k)
	if found {
		shard.mu.Lock()
		defer shard.mu.Unlock()
		shard.marked[index] = true
	}
	return found
}

func (s *keySet) hasUnmarked(k key) bool {
	shard, index, found := s.find(k)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	return found && !shard.marked[index]
}
