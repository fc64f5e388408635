package erase

import (
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// IDKind is the form that a type declares all of its tenants' ids to have. The
// zero IDKind allows any id.
type IDKind string

// The kinds that a type can declare.
const (
	UUIDs    IDKind = "uuid"
	Integers IDKind = "integer"
)

// ParseIDKind reads a type's declaration.
func ParseIDKind(text string) (IDKind, error) {
	kind := IDKind(strings.ToLower(strings.TrimSpace(text)))
	if kind != UUIDs && kind != Integers {
		return "", errors.New("ids must be uuid or integer")
	}
	return kind, nil
}

// An integer has no sign and no leading zero, so that it has one spelling.
var integerPattern = regexp.MustCompile(`^(0|[1-9][0-9]{0,37})$`)

// Accept returns a [BadTenant] for an id of another form.
func (k IDKind) Accept(tenant Tenant) error {
	for _, id := range tenant.spellings {
		switch {
		case k == UUIDs && !guidPattern.MatchString(id):
			return RefuseTenant(NotUUID)
		case k == Integers && !integerPattern.MatchString(id):
			return RefuseTenant(NotInteger)
		}
	}
	return nil
}

// Sample returns a random tenant of this kind, for checks that only read.
func (k IDKind) Sample() Tenant {
	var random [16]byte
	_, _ = rand.Read(random[:]) // it never fails
	id := "sexton-doctor-" + rand.Text()
	switch k {
	case UUIDs:
		id = fmt.Sprintf("%x-%x-%x-%x-%x", random[:4], random[4:6], random[6:8], random[8:10], random[10:])
	case Integers:
		// It fits a column of 32 bits, and is far above most ids.
		id = fmt.Sprintf("2000%03d%03d", random[0], random[1])
	}
	return Tenant{spellings: []string{id}}
}
