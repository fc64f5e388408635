package erase

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// Start returns the text before the template's first {tenant}.
func (t Template) Start() string {
	start, _, _ := strings.Cut(t.text, Placeholder)
	return start
}

// Match returns the id with which the template gives text.
func (t Template) Match(text string) (id string, ok bool) {
	places := strings.Count(t.text, Placeholder)
	filled := len(text) - len(t.text) + places*len(Placeholder)
	if places == 0 || filled < places {
		return "", false
	}
	id = text[len(t.Start()):][:filled/places]
	return id, strings.ReplaceAll(t.text, Placeholder, id) == text
}

// HasPlaceholder reports whether text holds {tenant}, however it is typed.
func HasPlaceholder(text string) bool { return placeholderVariants.MatchString(text) }

var errNoIDs = errors.New(`needs the type to declare its ids, so that no id reaches shared data or another tenant's; add the entry "- ids: uuid" or "- ids: integer"`)

var endOrDigitAfterID = regexp.MustCompile(`\{tenant\}([0-9{]|$)`)

// ParseKeyPrefix reads the template of a prefix that no other id's key starts
// with. Its error is worded as that of [ParseTemplate].
func ParseKeyPrefix(text string, ids IDKind) (Template, error) {
	template, err := ParseTemplate(text)
	switch {
	case err != nil:
		return Template{}, err
	case ids == "":
		return Template{}, errNoIDs
	case endOrDigitAfterID.MatchString(template.text):
		return Template{}, errors.New("must have a character other than a digit right after {tenant}, as in {tenant}_, or erasing 1 would reach 10")
	}
	return template, nil
}

// OwnName is the template for the name of a container or a table that belongs
// to one tenant. Such names ignore case.
type OwnName struct {
	template Template
	ids      IDKind
}

// ParseOwnName reads a name's template. Its error is worded as that of [ParseTemplate].
func ParseOwnName(text string, ids IDKind) (OwnName, error) {
	template, err := ParseTemplate(strings.TrimSpace(text))
	switch {
	case err != nil:
		return OwnName{}, err
	case ids == "":
		return OwnName{}, errNoIDs
	case strings.ReplaceAll(template.text, Placeholder, "") == "":
		return OwnName{}, errors.New("needs text beside {tenant}, as in files{tenant}, or an id could name anything in the account")
	}
	return OwnName{template: template, ids: ids}, nil
}

func (n OwnName) String() string { return n.template.String() }

// Start returns the text before the id.
func (n OwnName) Start() string { return n.template.Start() }

// Accept returns a [BadTenant] for an id that is not of the declared kind.
func (n OwnName) Accept(tenant Tenant) error { return n.ids.Accept(tenant) }

// Fill returns the tenant's names, and none for an id that [OwnName.Accept]
// refuses. A UUID gives one with its dashes and one without: a name that is
// absent counts as erased, so a task in the other notation must not miss it.
func (n OwnName) Fill(tenant Tenant) []string {
	if n.Accept(tenant) != nil {
		return nil
	}
	if n.ids == UUIDs {
		tenant.spellings = slices.DeleteFunc(tenant.Notations(), func(id string) bool {
			return id != strings.ToLower(id) || strings.HasPrefix(id, "{")
		})
	}
	return n.template.Fill(tenant)
}

// Example returns an id of the declared kind, and its name. The id starts with
// a digit and has no dashes, so the name is valid only if most tenants' names are.
func (n OwnName) Example() (id, name string) {
	id = "123"
	if n.ids == UUIDs {
		id = "0123456789abcdef0123456789abcdef"
	}
	return id, strings.ReplaceAll(n.template.text, Placeholder, id)
}

// Owner returns the id of the tenant whose name that is.
func (n OwnName) Owner(name string) (id string, ok bool) {
	id, ok = Template{text: strings.ToLower(n.template.text)}.Match(strings.ToLower(name))
	return id, ok && n.Accept(Tenant{spellings: []string{id}}) == nil
}
