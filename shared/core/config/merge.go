package config

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// nameSpelling folds a name that the user chose, such as a rule's.
func nameSpelling(typed string) string { return strings.ToLower(strings.TrimSpace(typed)) }

// fieldSpelling folds a key that Sexton defines.
func fieldSpelling(typed string) string { return strings.ReplaceAll(nameSpelling(typed), "-", "_") }

// pairs returns a mapping's keys and values, with those that "<<" merges in. Of
// two keys that fold to the same spelling, the mapping's own overrides a merged
// one, and an earlier merge a later one. Keys that one mapping repeats all stay.
func (e *expander) pairs(node *yaml.Node, fold func(string) string, depth int) []pair {
	var pairs []pair
	var merged *yaml.Node
	for both := range slices.Chunk(node.Content, 2) {
		key := resolve(both[0])
		switch {
		case !e.count(key):
			return nil
		case key.Kind != yaml.ScalarNode || len(key.Value) > maxKeyLength:
			e.reject(key, fmt.Sprintf("a key must be plain text of up to %d characters; put a value that starts with { in quotes", maxKeyLength))
		case key.Value != "<<" || key.Tag == "!!str":
			pairs = append(pairs, pair{key, both[1]})
		case merged != nil:
			e.reject(key, "<< is given twice; merge several anchors as in <<: [*first, *second]")
		default:
			merged = resolve(both[1])
		}
	}
	if merged != nil {
		pairs = e.merge(pairs, merged, fold, depth)
	}
	if len(pairs) > maxKeys {
		e.stop(node, fmt.Sprintf("more than the limit of %d keys stand side by side", maxKeys))
	}
	if e.stopped {
		return nil
	}
	return pairs
}

// merge adds the pairs that the value of a "<<" gives, and that pairs lacks.
func (e *expander) merge(pairs []pair, merged *yaml.Node, fold func(string) string, depth int) []pair {
	if depth == maxMergeDepth {
		e.stop(merged, fmt.Sprintf("<< merges an anchor into itself, or passes the limit of %d merges within each other", maxMergeDepth))
	}
	mappings := []*yaml.Node{merged}
	if merged.Kind == yaml.SequenceNode {
		mappings = merged.Content
	}
	taken := map[string]bool{}
	newest := pairs
	for _, mapping := range mappings {
		mapping = resolve(mapping)
		if !e.count(mapping) {
			return nil
		}
		if mapping.Kind != yaml.MappingNode {
			e.reject(mapping, "<< takes an anchor that holds keys, as in <<: *defaults, or a list of such")
			continue
		}
		for _, p := range newest {
			taken[fold(p.key.Value)] = true
		}
		newest = slices.DeleteFunc(e.pairs(mapping, fold, depth+1), func(p pair) bool { return taken[fold(p.key.Value)] })
		pairs = append(pairs, newest...)
	}
	return pairs
}
