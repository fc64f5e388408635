package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"sexton/shared/core/fault"
)

// These keep a report short enough to read, and to fit in a log line.
const (
	maxProblems      = 50
	maxProblemLength = 1500
)

// Problem is one wrong setting. Its text names the fix and holds no secret.
type Problem struct {
	Setting string `json:"setting"`
	Text    string `json:"text"`
}

// Error names every wrong setting at once.
type Error struct {
	Problems []Problem
	// Err is a refused call that showed them, if there was one. Only --debug shows it.
	Err error
}

func (e *Error) Error() string {
	lines := make([]string, len(e.Problems))
	for i, p := range e.Problems {
		lines[i] = p.Setting + " " + p.Text
	}
	return "wrong settings: " + strings.Join(lines, ". ")
}

// Unwrap gives the error its cause for a log line.
func (e *Error) Unwrap() error { return fault.Wrap(e.Err, &fault.Error{Cause: fault.Settings}) }

// Refuse returns an error with one problem. The text continues a sentence that starts with the setting's name.
func Refuse(setting, text string) *Error {
	return &Error{Problems: []Problem{{Setting: setting, Text: text}}}
}

// Join returns one [*Error] with the problems of all of errs, or nil if there
// are none. An error of any other kind counts only if there are no problems.
func Join(errs ...error) error {
	var r Reader
	var refusedCall error
	for _, err := range errs {
		if wrong, ok := errors.AsType[*Error](err); ok {
			refusedCall = cmp.Or(refusedCall, wrong.Err)
			for _, p := range wrong.Problems {
				r.Reject(p.Setting, p.Text)
			}
		}
	}
	joined, hasProblems := errors.AsType[*Error](r.Err())
	if !hasProblems {
		return cmp.Or(errs...)
	}
	joined.Err = refusedCall
	return joined
}

// Reader reads typed values and collects what is wrong with them. Its messages
// never repeat a value, since a secret can be pasted into any setting.
type Reader struct {
	settings Settings
	problems []Problem
}

// Reader starts the reading of one job's settings.
func (s Settings) Reader() *Reader {
	return &Reader{settings: s, problems: slices.Clone(s.problems)}
}

// Reject records a problem. The text continues a sentence that starts with the
// setting's name.
func (r *Reader) Reject(setting, text string) {
	p := Problem{Setting: shorten(setting, maxProblemLength), Text: shorten(text, maxProblemLength)}
	if len(r.problems) > maxProblems || slices.Contains(r.problems, p) {
		return
	}
	if len(r.problems) == maxProblems {
		p.Text = fmt.Sprintf("is wrong too, and maybe more; only the first %d problems are shown", maxProblems)
	}
	r.problems = append(r.problems, p)
}

// shorten cuts a text that has more than most bytes.
func shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

// Err returns the problems so far as an [*Error], or nil.
func (r *Reader) Err() error {
	if len(r.problems) == 0 {
		return nil
	}
	return &Error{Problems: slices.Clone(r.problems)}
}

// Has reports whether any of the settings is set.
func (r *Reader) Has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return r.settings.values[canonical(name)] != nil })
}

// String returns a setting, or fallback when it is not set.
func (r *Reader) String(name, fallback string) string {
	values := r.settings.values[canonical(name)]
	if values == nil {
		return fallback
	}
	if len(values) > 1 {
		r.Reject(name, "is set twice, in different spellings and with different values; remove one")
	}
	return values[0]
}

// List returns the items of a setting, which commas, semicolons or spaces separate.
func (r *Reader) List(name string) []string {
	return strings.Fields(strings.NewReplacer(",", " ", ";", " ").Replace(r.String(name, "")))
}

// Bool returns a switch that is off unless set.
func (r *Reader) Bool(name string) bool {
	switch strings.ToLower(r.String(name, "false")) {
	case "true", "1", "yes", "on":
		return true
	case "false", "0", "no", "off":
	default:
		r.Reject(name, "must be true or false")
	}
	return false
}

// Int returns a whole number from least to most.
func (r *Reader) Int(name string, fallback, least, most int) int {
	value, err := strconv.Atoi(r.String(name, strconv.Itoa(fallback)))
	if err != nil || value < least || value > most {
		r.Reject(name, fmt.Sprintf("must be a whole number from %d to %d, in digits only", least, most))
		return fallback
	}
	return value
}

// Duration returns a duration from one second to most.
func (r *Reader) Duration(name string, fallback, most time.Duration) time.Duration {
	value, err := ParseDuration(r.String(name, fallback.String()))
	switch {
	case err != nil:
		r.Reject(name, err.Error())
	case value > most:
		r.Reject(name, "must be at most "+str2duration.String(most))
	default:
		return value
	}
	return fallback
}
