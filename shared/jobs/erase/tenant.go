package erase

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"sexton/shared/core/fault"
)

const maxTenantLength = 255

// The codes of a [BadTenant].
const (
	EmptyID     = "Empty"
	LongID      = "TooLong"
	UnprintedID = "NotPrintable"
	PaddedID    = "Padded"
	PathID      = "PathSyntax"
	AmbiguousID = "Ambiguous"
	NotUUID     = "NotUUID"
	NotInteger  = "NotInteger"
	UnguardedID = "Unguarded"
	SharedName  = "SharedName"
)

// RefuseTenant returns the error for an id that must not be used.
func RefuseTenant(code string) error {
	return &fault.Error{Cause: BadTenant, Code: code}
}

// ExplainRefusal says in words why an id was refused.
func ExplainRefusal(code string) string {
	return map[string]string{
		EmptyID:     "the tenant id is empty",
		LongID:      "the tenant id is longer than the limit of 255 characters",
		UnprintedID: "the tenant id holds a control character or is not UTF-8",
		PaddedID:    "the tenant id starts or ends with a space or a line break; remove it",
		PathID:      "the tenant id holds a slash or a backslash or is only dots, so it cannot be part of a blob prefix",
		AmbiguousID: "the tenant id is not in the form that its column stores; give a number in plain digits, and a GUID with its dashes",
		NotUUID:     "the tenant id is not a UUID, and its type declares ids: uuid",
		NotInteger:  "the tenant id is not a whole number in plain digits without a leading zero, and its type declares ids: integer",
		UnguardedID: "a guarded table has no guard column that can hold the tenant id, so nothing shows that the tenant is gone; give the id that the guard has, or add a guard for this kind of id",
		SharedName:  "the tenant id makes a prefix or a blob name that another entry in sexton.yaml gives to other tenants",
	}[code]
}

// Tenant is an id that is safe to look for. The zero Tenant matches nothing.
type Tenant struct {
	spellings []string
}

const dashedGUID = `[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`

var guidPattern = regexp.MustCompile(`^(?:` + dashedGUID + `|\{` + dashedGUID + `\}|[[:xdigit:]]{32})$`)

// ParseTenant checks an id. An id is matched exactly, except that a GUID also
// matches in upper and lower case and without its braces.
func ParseTenant(id string) (Tenant, error) {
	switch {
	case strings.TrimSpace(id) == "":
		return Tenant{}, RefuseTenant(EmptyID)
	case strings.TrimFunc(id, isPadding) != id:
		// Trimming could turn it into another tenant's id. Left untrimmed, it would
		// match nothing, and the task would complete with nothing erased.
		return Tenant{}, RefuseTenant(PaddedID)
	case !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl):
		return Tenant{}, RefuseTenant(UnprintedID)
	case utf8.RuneCountInString(id) > maxTenantLength:
		return Tenant{}, RefuseTenant(LongID)
	}
	spellings := []string{id}
	if guidPattern.MatchString(id) {
		for _, form := range []string{id, strings.Trim(id, "{}")} {
			spellings = append(spellings, form, strings.ToLower(form), strings.ToUpper(form))
		}
		slices.Sort(spellings)
	}
	return Tenant{spellings: slices.Compact(spellings)}, nil
}

func isPadding(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' }

// Spellings lists the texts that mean this tenant. Targets delete under these
// and no others, and guards look for all of them.
func (t Tenant) Spellings() []string {
	return slices.Clone(t.spellings)
}

// Notations lists the common ways to write a GUID, and nothing for any other id.
// Data under a notation that is not in [Tenant.Spellings] is detected but never deleted.
func (t Tenant) Notations() []string {
	if len(t.spellings) == 0 || !guidPattern.MatchString(t.spellings[0]) {
		return nil
	}
	digits := strings.ReplaceAll(strings.Trim(t.spellings[0], "{}"), "-", "")
	dashed := strings.Join([]string{digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]}, "-")
	notations := t.Spellings()
	for _, form := range []string{digits, dashed, "{" + dashed + "}"} {
		notations = append(notations, strings.ToLower(form), strings.ToUpper(form))
	}
	slices.Sort(notations)
	return slices.Compact(notations)
}

// Placeholder stands for the id in a [Template].
const Placeholder = "{tenant}"

// Template is a key or a prefix with a place for the id.
type Template struct {
	text string
}

var placeholderVariants = regexp.MustCompile(`(?i)\{\s*tenant\s*\}`)

// ParseTemplate reads a template. Its error is worded to follow the name of
// the template's key in sexton.yaml.
func ParseTemplate(text string) (Template, error) {
	text = placeholderVariants.ReplaceAllLiteralString(text, Placeholder)
	switch {
	case !strings.Contains(text, Placeholder):
		return Template{}, errors.New("has no {tenant}, so it would select the same data for every tenant")
	case strings.ContainsAny(strings.ReplaceAll(text, Placeholder, ""), "{}") || strings.Contains(text, "$"+Placeholder):
		return Template{}, errors.New("has a placeholder other than {tenant}, which is the only one")
	case strings.TrimSpace(text) != text || strings.ContainsFunc(text, unicode.IsControl):
		return Template{}, errors.New("starts or ends with a space, or holds a control character; remove it")
	case strings.HasSuffix(text, "*"):
		return Template{}, errors.New("ends in *, but there are no wildcards; remove it")
	}
	return Template{text: text}, nil
}

func (t Template) String() string { return t.text }

// Fill returns the template's text for each spelling of the tenant.
func (t Template) Fill(tenant Tenant) []string {
	filled := make([]string, len(tenant.spellings))
	for i, spelling := range tenant.spellings {
		filled[i] = strings.ReplaceAll(t.text, Placeholder, spelling)
	}
	return filled
}
