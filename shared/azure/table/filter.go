package table

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	maxFilterSize = 4096
	// The service takes 15 comparisons, and a span needs two.
	maxComparisons = 13
)

// Filter is an OData condition that cannot escape the parentheses that it is
// put in, so it can only narrow a span. The zero Filter matches every row.
type Filter struct {
	text string
}

// String returns the condition, with single spaces outside its quotes.
func (f Filter) String() string { return f.text }

// isFull reports whether the filter may leave a span no more than two comparisons.
func (f Filter) isFull() bool {
	return len(comparison.FindAllString(f.text, maxComparisons)) == maxComparisons
}

// ParseFilter checks a condition's quotes and parentheses; the service checks
// the rest. Its error continues a sentence that starts with the setting's name.
func ParseFilter(text string) (Filter, error) {
	if len(text) > maxFilterSize {
		return Filter{}, fmt.Errorf("is longer than the limit of %d bytes", maxFilterSize)
	}
	// Every second piece is quoted. A doubled quote gives an empty piece between two.
	pieces := strings.Split(strings.TrimSpace(text), "'")
	if len(pieces)%2 == 0 {
		return Filter{}, errors.New("has a quote that is not closed; write a quote inside text twice, as in 'O''Brien'")
	}
	var syntax []string
	for i := 0; i < len(pieces); i += 2 {
		pieces[i] = spaces.ReplaceAllString(pieces[i], " ")
		syntax = append(syntax, pieces[i])
	}
	if err := checkSyntax(strings.Join(syntax, " ")); err != nil {
		return Filter{}, err
	}
	return Filter{text: strings.Join(pieces, "'")}, nil
}

var (
	spaces     = regexp.MustCompile(`[\s\p{Zs}]+`)
	comparison = regexp.MustCompile(`(?i)\b(eq|ne|gt|ge|lt|le)\b`)
)

// checkSyntax checks what stands outside a condition's quotes.
func checkSyntax(syntax string) error {
	depth := 0
	for _, char := range syntax {
		switch {
		case char == '(':
			depth++
		case char == ')':
			if depth--; depth < 0 {
				return errors.New("closes a parenthesis that it did not open")
			}
		case unicode.Is(unicode.Quotation_Mark, char):
			return errors.New("must put text in plain single quotes, as in Level eq 'Debug'")
		case strings.ContainsRune("=<>!&|", char):
			return errors.New("must use OData's words: eq, ne, gt, ge, lt, le, and, or, not")
		}
	}
	if depth > 0 {
		return errors.New("has a parenthesis that is not closed")
	}
	if len(comparison.FindAllString(syntax, -1)) > maxComparisons {
		return fmt.Errorf("has more than the limit of %d comparisons", maxComparisons)
	}
	return nil
}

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
