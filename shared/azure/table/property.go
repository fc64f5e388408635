package table

import (
	"regexp"
	"slices"
	"strings"
)

// Type is the kind of a value. The service compares a property only with a value of its own kind.
type Type string

// The types. Number stands for integers and doubles alike.
const (
	Text     Type = "text"
	Number   Type = "number"
	Boolean  Type = "boolean"
	DateTime Type = "datetime"
	GUID     Type = "guid"
	Binary   Type = "binary"
)

// typeAnnotation follows a property's name, where JSON alone does not show its type.
const typeAnnotation = "@odata.type"

var annotatedTypes = map[string]Type{
	`"Edm.String"`: Text, `"Edm.Int32"`: Number, `"Edm.Int64"`: Number, `"Edm.Double"`: Number,
	`"Edm.Boolean"`: Boolean, `"Edm.DateTime"`: DateTime, `"Edm.Guid"`: GUID, `"Edm.Binary"`: Binary,
}

// typeOf returns nothing if the row lacks the property.
func (p properties) typeOf(name string) Type {
	value := p[name]
	if len(value) == 0 || string(value) == "null" {
		return ""
	}
	if annotated, found := annotatedTypes[string(p[name+typeAnnotation])]; found {
		return annotated
	}
	switch value[0] {
	case '"':
		return Text
	case 't', 'f':
		return Boolean
	default:
		return Number
	}
}

// Property is a property as a filter uses it.
type Property struct {
	Name string `json:"name"`
	// Type is that of the value that it is compared with, or empty if there is none.
	Type Type `json:"type,omitempty"`
}

var filterToken = regexp.MustCompile(`\pL*'(?:[^']|'')*'|[()]|[^\s()']+`)

// Exclusions returns the properties by which the filter spares rows: those under a not,
// beside a ne or beside null. If one is misspelt, the filter can match the rows that it should spare.
func (f Filter) Exclusions() []Property {
	var all []Property
	for _, property := range exclusionsIn(filterToken.FindAllString(f.text, -1), false) {
		everyRowHasIt := slices.Contains([]string{"PartitionKey", "RowKey", "Timestamp"}, property.Name)
		if !everyRowHasIt && !slices.Contains(all, property) {
			all = append(all, property)
		}
	}
	return all
}

// exclusionsIn takes a condition apart at each and and or outside parentheses.
func exclusionsIn(tokens []string, negated bool) (found []Property) {
	depth, start := 0, 0
	for i, token := range tokens {
		switch strings.ToLower(token) {
		case "(":
			depth++
		case ")":
			depth--
		case "and", "or":
			if depth == 0 {
				found, start = append(found, exclusionsInTerm(tokens[start:i], negated)...), i+1
			}
		}
	}
	return append(found, exclusionsInTerm(tokens[start:], negated)...)
}

func exclusionsInTerm(term []string, negated bool) (found []Property) {
	switch {
	case len(term) == 0:
		return nil
	case strings.EqualFold(term[0], "not"):
		return exclusionsInTerm(term[1:], true)
	case isGroup(term):
		return exclusionsIn(term[1:len(term)-1], negated)
	}
	// Any other form than a plain comparison may negate, as (Held eq true) eq false does.
	plain := len(term) == 3 && !slices.ContainsFunc(term, func(token string) bool {
		return strings.EqualFold(token, "ne") || strings.EqualFold(token, "null")
	})
	if plain && !negated {
		return nil
	}
	for i, token := range term {
		if !isPropertyName(token) {
			continue
		}
		property := Property{Name: token}
		if i+2 < len(term) && comparison.MatchString(term[i+1]) {
			property.Type = literalType(term[i+2])
		} else if i >= 2 && comparison.MatchString(term[i-1]) {
			property.Type = literalType(term[i-2])
		}
		found = append(found, property)
	}
	return found
}

// isGroup reports whether one pair of parentheses holds all of the tokens.
func isGroup(tokens []string) bool {
	depth := 0
	for i, token := range tokens {
		switch token {
		case "(":
			depth++
		case ")":
			depth--
		}
		if depth == 0 {
			return i > 0 && i == len(tokens)-1
		}
	}
	return false
}

var (
	identifier = regexp.MustCompile(`^[\pL_][^']*$`)
	keywords   = regexp.MustCompile(`(?i)^(and|or|not|eq|ne|gt|ge|lt|le|true|false|null)$`)
)

func isPropertyName(token string) bool {
	return identifier.MatchString(token) && !keywords.MatchString(token)
}

// literalType returns nothing for a token that is no value.
func literalType(token string) Type {
	prefix, _, quoted := strings.Cut(strings.ToLower(token), "'")
	switch {
	case quoted:
		return map[string]Type{"": Text, "datetime": DateTime, "guid": GUID, "x": Binary, "binary": Binary}[prefix]
	case prefix == "true", prefix == "false":
		return Boolean
	case strings.ContainsAny(token[:1], "0123456789+-."):
		return Number
	default:
		return ""
	}
}
