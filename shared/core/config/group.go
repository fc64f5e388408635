package config

import (
	"maps"
	"slices"
	"strings"
)

// Groups returns, in lower case and in order, the NAME of each setting
// family__NAME__SETTING. A misspelt setting counts too, so that no group goes unseen.
func (s Settings) Groups(family string) []string {
	found := map[string]bool{}
	for name := range s.WithPrefix(family + "__") {
		group, _, _ := strings.Cut(name[len(family+"__"):], "__")
		group, _, _ = strings.Cut(group, "=") // a value that was pasted into the name
		found[strings.ToLower(group)] = true
	}
	return slices.Sorted(maps.Keys(found))
}

// Group returns those of the known settings that are set under prefix, by their
// plain names. No other program has settings there, so any other name is a
// problem for whoever reads the group.
func (s Settings) Group(prefix string, known []string) Settings {
	group := newSettings()
	for _, setting := range known {
		if values := s.values[canonical(prefix+setting)]; values != nil {
			group.values[canonical(setting)], group.typed[canonical(setting)] = values, setting
		}
	}
	if prefix == "" {
		return group
	}
	r := group.Reader()
	for _, name := range slices.Sorted(maps.Keys(s.WithPrefix(prefix))) {
		if plain := shorten(strings.TrimPrefix(name, canonical(prefix)), maxNameLength); group.values[plain] == nil {
			r.Reject(printableName(plain), notKnown+"the nearest real name is "+prefix+nearest(plain, known))
		}
	}
	group.problems = r.problems
	return group
}

// With returns s with one setting replaced. An empty value removes it.
func (s Settings) With(name, value string) Settings {
	changed := s.Over(Settings{})
	delete(changed.values, canonical(name))
	changed.add(name, value)
	return changed
}
