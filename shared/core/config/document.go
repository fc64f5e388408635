package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// maxMarks bounds the parser's memory, which is up to two nodes for each mark.
// 500 types of erasure with 40 entries each have about 140,000.
const maxMarks = 150_000

// document is sexton.yaml, parsed at its first use. Its nodes are shared by all
// readers, and never changed after that.
type document struct {
	once sync.Once
	top  *yaml.Node
	err  error
}

// load returns the file's top node, or nil if the file is empty.
func (d *document) load(path string) (*yaml.Node, error) {
	if d == nil {
		return readDocument(path)
	}
	d.once.Do(func() { d.top, d.err = readDocument(path) })
	return d.top, d.err
}

// A %TAG line makes the parser copy its text into every node that uses it.
var tagDirective = regexp.MustCompile(`(^|[\r\n\x{85}\x{2028}\x{2029}\x{FEFF}])%TAG[ \t]`)

func readDocument(path string) (*yaml.Node, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	if countMarks(text) > maxMarks {
		return nil, fmt.Errorf("has more than the limit of %d keys, list items and comments", maxMarks)
	}
	if bytes.Contains(text, []byte("%TAG")) && tagDirective.Match(text) {
		return nil, errors.New("has a %TAG line, which Sexton has no use for; remove it")
	}
	top, err := parseDocument(text)
	if top != nil && bytes.ContainsRune(text, '!') {
		newSource(text).markTags(top)
	}
	return top, err
}

// countMarks counts the characters that can start a node or a comment. It also
// counts those in quotes, since only the parser can tell them apart.
func countMarks(text []byte) (count int) {
	for i, char := range text {
		switch char {
		case ',', ':', '?', '[', '{':
			count++
		case '-', '#':
			// A dash within a word and a row of dashes or hashes are no more than text.
			if i == 0 || text[i-1] != char && !isLetterOrDigit(text[i-1]) {
				count++
			}
		}
	}
	return count
}

func isLetterOrDigit(char byte) bool {
	return 'a' <= char && char <= 'z' || 'A' <= char && char <= 'Z' || '0' <= char && char <= '9'
}

// parseDocument returns the text's one document that is not empty, or nil.
func parseDocument(text []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var top *yaml.Node
	for {
		var next yaml.Node
		err := decoder.Decode(&next)
		switch {
		case errors.Is(err, io.EOF):
			return top, nil
		case err != nil:
			return nil, syntaxError(err)
		case next.Content[0].Tag == nullTag:
		case top != nil:
			return nil, errors.New("holds more than one YAML document; remove the --- between them")
		default:
			top = next.Content[0]
		}
	}
}

func syntaxError(err error) error {
	text := shorten(strings.TrimPrefix(err.Error(), "yaml: "), 200)
	switch {
	case strings.Contains(text, "unknown anchor"):
		return errors.New(text + "; define it with & above its first use, or put a value that starts with * in quotes")
	case strings.Contains(text, "exceeded max depth"):
		return errors.New("is nested too deeply: " + text)
	default:
		return errors.New(text + "; that is not valid YAML, so look there for a tab, a no-break space or a missing quote")
	}
}

// source is the file's text, with lines and columns as YAML counts them.
type source struct {
	text       []rune
	lineStarts []int32
}

func newSource(text []byte) source {
	s := source{text: bytes.Runes(text), lineStarts: []int32{0}}
	for i, char := range s.text {
		if isLineBreak(char) && (char != '\r' || s.at(i+1) != '\n') {
			s.lineStarts = append(s.lineStarts, int32(i+1))
		}
	}
	return s
}

func isLineBreak(char rune) bool { return strings.ContainsRune("\r\n\u0085\u2028\u2029", char) }

// at returns a character, or 0 past the end.
func (s source) at(offset int) rune {
	if offset >= len(s.text) {
		return 0
	}
	return s.text[offset]
}

// markTags gives a tag to each value that starts with a lone "!". YAML drops
// that without a trace, which turns `! (Level eq 'Error')` into its opposite.
func (s source) markTags(node *yaml.Node) {
	for _, child := range node.Content {
		s.markTags(child)
	}
	if node.Kind != yaml.ScalarNode || node.Style&yaml.TaggedStyle != 0 || node.Line > len(s.lineStarts) {
		return
	}
	offset := int(s.lineStarts[node.Line-1]) + node.Column - 1
	if node.Anchor != "" && s.at(offset) == '&' {
		offset = s.skipBlanks(offset + 1 + len(node.Anchor))
	}
	if s.at(offset) == '!' {
		node.Style, node.Tag = node.Style|yaml.TaggedStyle, "!"
	}
}

// skipBlanks returns the first offset that is neither a space nor in a comment.
func (s source) skipBlanks(offset int) int {
	for inComment := false; offset < len(s.text); offset++ {
		char := s.text[offset]
		inComment = char == '#' || inComment && !isLineBreak(char)
		if !inComment && !unicode.IsSpace(char) {
			break
		}
	}
	return offset
}
