package config

// Part is a group of settings that can be used alone. A command fails only
// with the problems of the parts that it needs.
type Part[T any] struct {
	Value T
	// Err is an [*Error], or nil.
	Err error
}

// ReadPart reads one part with a reader of its own.
func ReadPart[T any](settings Settings, read func(*Reader) T) Part[T] {
	r := settings.Reader()
	value := read(r)
	return Part[T]{Value: value, Err: r.Err()}
}
