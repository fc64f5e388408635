package config

import (
	"errors"
	"slices"
)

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

// Join returns one [*Error] with the problems of all of errs, or nil if there
// are none. An error of any other kind counts only if there are no problems.
func Join(errs ...error) error {
	var r Reader
	for _, err := range errs {
		if wrong, ok := errors.AsType[*Error](err); ok {
			for _, p := range wrong.Problems {
				r.Reject(p.Setting, p.Text)
			}
		}
	}
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); r.Err() == nil && i >= 0 {
		return errs[i]
	}
	return r.Err()
}
