package config

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The keys at the top of sexton.yaml. Each job reads its own, so that a
// mistake under one fails only that job.
const (
	SweepsSection   = "sweeps"
	ErasuresSection = "erasures"
)

// FileSetting names the path of sexton.yaml.
const FileSetting = "SEXTON_CONFIG"

const (
	nullTag = "!!null"
	// anchorsPrefix starts a top key that Sexton skips, as a place for anchors. It is typed "x-".
	anchorsPrefix = "x_"
)

var sections = []string{SweepsSection, ErasuresSection}

// File returns the path of sexton.yaml.
func (r *Reader) File() string {
	return r.String(FileSetting, "sexton.yaml")
}

// Section decodes one section of sexton.yaml into a T. The keys of a struct
// ignore case and take "-" for "_"; an unknown key is a problem. A section that
// is absent gives the zero T, as does a missing file that no setting names.
// An UnmarshalYAML method of T sees no alias and no merge key.
func Section[T any](r *Reader, name string) T {
	var section, none T
	node, err := r.findSection(name)
	if errors.Is(err, fs.ErrNotExist) {
		if r.Has(FileSetting) {
			r.Reject(FileSetting, "names a file that does not exist: "+MissingFile(r.File()))
		}
		return none
	}
	if err == nil && node != nil {
		var e expander
		node = e.expand(node, reflect.TypeFor[T](), name)
		err = e.err()
		if err == nil {
			err = e.explain(node.Decode(&section))
		}
	}
	if err != nil {
		r.Reject(r.File(), err.Error())
		return none
	}
	return section
}

// HasSection reports whether sexton.yaml has a section of that name that is not
// empty. It records no problem: a file that cannot be read has no sections.
func (r *Reader) HasSection(name string) bool {
	node, _ := r.settings.Reader().findSection(name)
	return node != nil && node.ShortTag() != nullTag && (len(node.Content) > 0 || node.Value != "")
}

// findSection returns the section if there is one, even beside a mistake at the top of the file.
func (r *Reader) findSection(name string) (*yaml.Node, error) {
	top, err := r.settings.document.load(r.File())
	if top == nil {
		return nil, err
	}
	if top.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("line %d: expected the key %s", top.Line, strings.Join(sections, " or "))
	}
	var e expander
	var section *yaml.Node
	for _, p := range e.pairs(top, fieldSpelling, 0) {
		key := fieldSpelling(p.key.Value)
		switch {
		case key == name && section != nil:
			e.reject(p.key, name+" is given twice; join the two")
		case key == name:
			section = resolve(p.value)
		case !slices.Contains(sections, key) && !strings.HasPrefix(key, anchorsPrefix):
			e.reject(p.key, unknownKey(p.key, sections)+", and any that starts with x-")
		}
	}
	return section, e.err()
}
