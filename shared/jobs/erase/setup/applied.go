package setup

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"sexton/shared/core/config"
	"sexton/shared/jobs/erase"
)

// maxEntryText bounds one entry in the evidence. Aliases could make it endless.
const maxEntryText = 8 << 10

// readEntryTexts returns each type's entries as the evidence shows them: on one
// line each, without comments, and with aliases written out.
func readEntryTexts(r *config.Reader) map[string][]string {
	texts := map[string][]string{}
	for typed, entries := range config.Section[map[string][]yaml.Node](r, config.ErasuresSection) {
		name := erase.TypeName(typed)
		for _, entry := range entries {
			var text strings.Builder
			writeFlow(&text, &entry)
			texts[name] = append(texts[name], strings.TrimSuffix(strings.TrimPrefix(text.String(), "{"), "}"))
		}
	}
	return texts
}

// writeFlow writes a node in YAML's flow style.
func writeFlow(text *strings.Builder, node *yaml.Node) {
	switch node.Kind {
	case yaml.AliasNode:
		writeFlow(text, node.Alias)
	case yaml.MappingNode:
		writeItems(text, "{", node.Content, [2]string{", ", ": "}, "}")
	case yaml.SequenceNode:
		writeItems(text, "[", node.Content, [2]string{", ", ", "}, "]")
	default:
		switch {
		case node.ShortTag() == "!!null":
			text.WriteString("null")
		case node.Style != 0 || strings.ContainsAny(node.Value, "{}[],\n"):
			text.WriteString(strconv.Quote(node.Value))
		default:
			text.WriteString(node.Value)
		}
	}
}

// writeItems puts the first separator before items at even positions, and the second before the others.
func writeItems(text *strings.Builder, opening string, items []*yaml.Node, separators [2]string, closing string) {
	text.WriteString(opening)
	for i, item := range items {
		if text.Len() > maxEntryText {
			text.WriteString("…")
			break
		}
		if i > 0 {
			text.WriteString(separators[i%2])
		}
		writeFlow(text, item)
	}
	text.WriteString(closing)
}
