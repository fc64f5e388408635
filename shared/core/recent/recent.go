// Package recent is a map of bounded size, for noticing repeats in a record of any length.
package recent

// size is how many keys are sure to be remembered. A repeat follows within a few windows.
const size = 100_000

// Map holds the latest keys that were set. Its zero value is empty.
type Map[K comparable, V any] struct{ now, before map[K]V }

// Get returns the key's value, unless it was never set or is forgotten.
func (m *Map[K, V]) Get(key K) (value V, known bool) {
	if value, known = m.now[key]; !known {
		value, known = m.before[key]
	}
	return value, known
}

// Set may forget the oldest keys.
func (m *Map[K, V]) Set(key K, value V) {
	if m.now == nil || len(m.now) == size {
		m.now, m.before = map[K]V{}, m.now
	}
	m.now[key] = value
}
