package config

import (
	"path/filepath"
	"slices"
	"strings"
)

// Misnamed reports whether a file is missing while one of nearly its name stands
// in its place. An example file does not count.
func Misnamed(path string) bool {
	return MissingFile(path) != "" && slices.ContainsFunc(nearMisses(filepath.Dir(path), filepath.Base(path)), func(name string) bool {
		return !strings.Contains(name, ".example")
	})
}
