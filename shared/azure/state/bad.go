package state

import (
	"errors"

	"sexton/shared/core/fault"
)

// maxNamed is how many bad documents are named.
const maxNamed = 5

// BadDocument is the error of one document that is damaged, or from a later release.
type BadDocument struct {
	Name  string
	Cause fault.Cause
}

func (e *BadDocument) Error() string { return e.Unwrap().Error() }
func (e *BadDocument) Unwrap() error { return &fault.Error{Service: serviceName, Cause: e.Cause} }

// IsBad reports whether err stands for one document, after which a listing can go on.
func IsBad(err error) bool {
	_, bad := errors.AsType[*BadDocument](err)
	return bad
}

// Skipped is the bad pages that a listing passed over.
type Skipped struct {
	Pages int64 `json:"unreadable_pages"`
	// Names has the first few.
	Names []string `json:"unreadable_page_names,omitempty"`
}

// Skip counts err and reports true, if it is a [BadDocument].
func (s *Skipped) Skip(err error) bool {
	bad, isBad := errors.AsType[*BadDocument](err)
	if !isBad {
		return false
	}
	if s.Pages++; len(s.Names) < maxNamed {
		s.Names = append(s.Names, bad.Name)
	}
	return true
}
