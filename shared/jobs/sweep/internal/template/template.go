// Package template reads a time out of a key or a table's name, by a template
// such as "*_{time:yyyy-MM}", and says which keys can hold an old one.
package template

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"sexton/shared/azure/table"
	"sexton/shared/core/retention"
)

const (
	maxLength = 256
	// lastDoubtYear keeps most digits of a long id from passing for a second time.
	lastDoubtYear = 2099
)

// Template is literal text, * for any text, and at most one placeholder for a
// time. The zero Template matches only the empty text.
type Template struct {
	// before and after stand around the placeholder. Without one, before is all.
	before, after string
	kind          kind
	// format is the letters of {time:…}.
	format string
}

type kind int

const (
	noTime kind = iota
	ascendingTicks
	descendingTicks
	formattedTime
)

// Parse reads a template. Its error continues a sentence that starts with the setting's name.
func Parse(text string) (Template, error) {
	if len(text) > maxLength {
		return Template{}, fmt.Errorf("is longer than the limit of %d bytes", maxLength)
	}
	before, rest, opened := strings.Cut(text, "{")
	placeholder, after, closed := strings.Cut(rest, "}")
	switch {
	case opened && !closed, strings.Contains(before, "}"), strings.Contains(placeholder, "{"):
		return Template{}, errors.New("has a brace without its partner; write * for a brace in a key")
	case strings.ContainsAny(after, "{}"):
		return Template{}, errors.New("may hold only one time; write * for any other part that varies")
	case !opened:
		return Template{before: text}, nil
	}
	t := Template{before: before, after: after}
	name, format, hasFormat := strings.Cut(placeholder, ":")
	name = strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(name)))
	switch {
	case !hasFormat && (name == "ticks" || name == "ascending_ticks"):
		t.kind = ascendingTicks
	case !hasFormat && name == "descending_ticks":
		t.kind = descendingTicks
	case hasFormat && name == "time":
		// .NET quotes literal letters, as in yyyy-MM-dd'T'HH.
		t.kind, t.format = formattedTime, strings.ReplaceAll(strings.TrimSpace(format), "'", "")
		return t, checkFormat(t.format)
	default:
		return Template{}, errors.New("has an unknown placeholder; use {ticks}, {descending_ticks} or {time:FORMAT}, as in {time:yyyy-MM-dd}")
	}
	return t, nil
}

// Must is [Parse] for a constant.
func Must(text string) Template {
	t, err := Parse(text)
	if err != nil {
		panic(err)
	}
	return t
}

func (t Template) String() string {
	placeholder := [...]string{"", "{ticks}", "{descending_ticks}", "{time:" + t.format + "}"}[t.kind]
	return t.before + placeholder + t.after
}

// HasTime reports whether the template has a placeholder.
func (t Template) HasTime() bool { return t.kind != noTime }

// HasDate reports whether its placeholder is {time:…}.
func (t Template) HasDate() bool { return t.kind == formattedTime }

// Literals returns all of the text that stands for itself.
func (t Template) Literals() string {
	return strings.ReplaceAll(t.before+t.after, "*", "") + fieldLetters.Replace(t.format)
}

// Head returns the text that every match starts with.
func (t Template) Head() string {
	head, _, _ := strings.Cut(t.before, "*")
	return head
}

// Upper returns the template for text in upper case.
func (t Template) Upper() Template {
	t.before, t.after = strings.ToUpper(t.before), strings.ToUpper(t.after)
	return t
}

// Match reports whether text fits, and returns the last instant of the period that it names.
// If it fits in several ways, the latest time counts, so that doubt keeps a row.
// A time that is only a part of a number is no fit, but it counts as such a doubt.
func (t Template) Match(text string) (latest time.Time, ok bool) {
	if t.kind == noTime {
		return time.Time{}, matchGlob(t.before, text)
	}
	shortest, longest := t.widths()
	first, last := len(t.Head()), len(text)-shortest
	if !strings.Contains(t.before, "*") {
		last = min(last, first)
	}
	var doubt time.Time
	for start := first; start <= last; start++ {
		for end := start + shortest; end <= min(start+longest, len(text)); end++ {
			moment, valid := t.timeOf(text[start:end])
			if !valid || !matchGlob(t.after, text[end:]) || !matchGlob(t.before, text[:start]) {
				continue
			}
			if t.cutsNumber(text, start, end) {
				if moment.After(doubt) && moment.Year() <= lastDoubtYear {
					doubt = moment
				}
			} else if !ok || moment.After(latest) {
				latest, ok = moment, true
			}
		}
	}
	if ok && doubt.After(latest) {
		return doubt, true
	}
	return latest, ok
}

// cutsNumber reports whether a * takes digits of the number that holds the time text[start:end].
// Neither the end of 20200105 nor the start of 2001059917 is May 2001.
func (t Template) cutsNumber(text string, start, end int) bool {
	const anyDigit = "0123456789"
	within := func(i int) bool { return i > 0 && i < len(text) && isDigit(text[i-1]) && isDigit(text[i]) }
	before, after := strings.TrimRight(t.before, anyDigit), strings.TrimLeft(t.after, anyDigit)
	start, end = start-(len(t.before)-len(before)), end+(len(t.after)-len(after))
	// In V2*{time:yyyy}, the digit before the time can be the template's own.
	return strings.HasSuffix(before, "*") && within(start) && !matchGlob(strings.TrimRight(before, "*"), text[:start]) ||
		strings.HasPrefix(after, "*") && within(end)
}

func (t Template) widths() (shortest, longest int) {
	switch t.kind {
	case ascendingTicks:
		// Ticks.ToString() gives 18 digits; Azure Diagnostics puts a zero in front.
		return 18, 19
	case descendingTicks:
		return 19, 19
	default:
		return len(t.format), len(t.format)
	}
}

func (t Template) timeOf(text string) (time.Time, bool) {
	if t.kind == formattedTime {
		return endOfPeriod(t.format, text)
	}
	ticks, ok := digits(text)
	if !ok || ticks > maxTicks {
		return time.Time{}, false
	}
	if t.kind == descendingTicks {
		ticks = maxTicks - ticks
	}
	return FromTicks(int64(ticks)), true
}

// matchGlob reports whether text is glob with any text in place of each *.
func matchGlob(glob, text string) bool {
	literal, glob, wild := strings.Cut(glob, "*")
	text, found := strings.CutPrefix(text, literal)
	if !wild || !found {
		return found && text == ""
	}
	for {
		if literal, glob, wild = strings.Cut(glob, "*"); !wild {
			return strings.HasSuffix(text, literal)
		}
		if _, text, found = strings.Cut(text, literal); !found {
			return false
		}
	}
}

// RangesBefore returns ranges, in key order, that hold every match with a time
// from [retention.Earliest] up to the cutoff. They are narrow if the time follows literal text and sorts by age.
func (t Template) RangesBefore(cutoff time.Time) []table.Range {
	head := t.Head()
	all := table.Range{From: head, Below: table.Prefix(head).Below}
	ticks := ticksOf(cutoff.Add(99)) // a part of a tick counts as a whole one
	switch {
	case head != t.before:
		return []table.Range{all}
	case t.kind == ascendingTicks:
		return []table.Range{
			{From: head, Below: fmt.Sprintf("%s%019d", head, ticks)},
			{From: fmt.Sprint(head, ticksOf(retention.Earliest)), Below: fmt.Sprint(head, ticks)},
		}
	case t.kind == descendingTicks:
		return []table.Range{{From: fmt.Sprint(head, maxTicks-ticks+1), Below: all.Below}}
	case t.kind == formattedTime && sortsByAge(t.format):
		return []table.Range{{From: head, Below: head + formatTime(t.format, cutoff)}}
	default:
		return []table.Range{all}
	}
}

// candidates are the placeholders that [Guess] tries, the more exact ones first.
var candidates = []string{
	"{ticks}", "{descending_ticks}",
	"{time:yyyy-MM-ddTHH:mm:ss}", "{time:yyyy-MM-dd HH:mm:ss}", "{time:yyyy-MM-ddTHH:mm}", "{time:yyyy-MM-ddTHH}", "{time:yyyy-MM-dd-HH}",
	"{time:yyyyMMddTHHmmss}", "{time:yyyyMMddHHmmss}", "{time:yyyyMMddHHmm}", "{time:yyyyMMddHH}",
	"{time:yyyy-MM-dd}", "{time:yyyy_MM_dd}", "{time:yyyy.MM.dd}", "{time:yyyyMMdd}", "{time:yyyy-MM}", "{time:yyyy_MM}", "{time:yyyyMM}",
}

var (
	number          = regexp.MustCompile(`\d+`)
	separatorBefore = regexp.MustCompile(`[-_:|.+~ ]{0,3}$`)
	separatorAfter  = regexp.MustCompile(`^[-_:|.+~ ]{0,3}`)
)

// Guess returns templates that fit a key, the likeliest first. They hold no
// more of the key than the punctuation beside its time, so they may be logged.
func Guess(key string) []Template {
	const maxNumbers = 20
	var guesses []Template
	for _, placeholder := range candidates {
		bare := Must(placeholder)
		shortest, longest := bare.widths()
		for _, place := range number.FindAllStringIndex(key, maxNumbers) {
			start := place[0]
			for end := start + shortest; end <= min(start+longest, len(key)); end++ {
				if _, valid := bare.timeOf(key[start:end]); !valid || end < len(key) && isDigit(key[end]) {
					continue
				}
				guess := bare
				if start > 0 {
					guess.before = "*" + separatorBefore.FindString(key[:start])
				}
				if end < len(key) {
					guess.after = separatorAfter.FindString(key[end:]) + "*"
				}
				guesses = append(guesses, guess)
			}
		}
	}
	return guesses
}
