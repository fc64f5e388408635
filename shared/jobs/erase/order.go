package erase

import (
	"cmp"
	"slices"
)

// ranked is a target that must be worked before others of its kind, as a table
// before the one that it refers to. Its rank is known once it has accepted an id.
type ranked interface {
	Target
	Rank() int
}

// inOrder returns the targets as they are listed, except that the ranked ones
// trade places so that the lowest rank comes first.
func inOrder(targets []Target) []Target {
	var places []int
	var sorted []ranked
	for i, target := range targets {
		if r, ok := target.(ranked); ok {
			places, sorted = append(places, i), append(sorted, r)
		}
	}
	slices.SortStableFunc(sorted, func(a, b ranked) int { return cmp.Compare(a.Rank(), b.Rank()) })
	ordered := slices.Clone(targets)
	for i, place := range places {
		ordered[place] = sorted[i]
	}
	return ordered
}
