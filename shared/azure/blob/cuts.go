package blob

import (
	"math"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

const (
	// A name is read as a number from a few characters around the place where names differ.
	digitsBefore = 3
	digits       = 8
	// nearPages is how many pages a range keeps for itself when its end is far away.
	nearPages = 16
	// sampledNames of a page give the characters that names are made of.
	sampledNames = 64
)

// reached reports whether name is at or after bound in every order that storage
// may list in: by UTF-8 or UTF-16, and with the slash first, as a hierarchical
// namespace has it. Two ranges then agree on the blob at which they meet.
func reached(name, bound string) bool {
	for _, b := range bound {
		a, size := utf8.DecodeRuneInString(name)
		if size == 0 {
			return false
		}
		if a != b {
			return a > b && a != '/' && (a <= 0xFFFF || b < 0xE000 || b > 0xFFFF)
		}
		name = name[size:]
	}
	return true
}

// cuts returns a few ascending points between a page and its range's end.
// One is near, where names are likely to go on as in the page. Another halves
// the rest, and finds names that are unlike them. A poor cut costs one request.
func cuts(page []*container.BlobItem, to string, pageSize int32) []string {
	near, last, perBlob := measure(page, to)
	rest := near.end(to) - last
	pageWidth := perBlob * float64(pageSize)
	lastName := *page[len(page)-1].Name
	var points []string
	if perBlob > 0 && rest >= 2*pageWidth {
		points = []string{near.name(last + min(rest/2, nearPages*pageWidth))}
	}
	// A page shows few of the characters of a large script.
	if points == nil || slices.Max(near.alphabet) > unicode.MaxASCII {
		points = append(points, cutAtUnseen(*page[0].Name, lastName, to)...)
	}
	if rest > 2*nearPages*pageWidth {
		far := newScale(page, to, sharedLength(lastName, to))
		points = append(points, far.name((far.value(lastName)+far.end(to))/2))
	}
	slices.Sort(points)
	var kept []string
	previous := lastName
	for _, point := range points {
		if point != previous && point != to && reached(point, previous) && (to == "" || reached(to, point)) {
			kept, previous = append(kept, point), point
		}
	}
	return kept
}

// cutAtUnseen looks for room among the characters that the page does not use, by their code points.
func cutAtUnseen(firstName, lastName, to string) []string {
	first, last, end := []rune(firstName), []rune(lastName), []rune(to)
	at := sharedLength(firstName, lastName)
	if at >= min(len(first), len(last)) || last[at] < first[at] {
		return nil
	}
	step := last[at] - first[at]
	limit := last[at] + 2*nearPages*step
	if last[at] <= '~' {
		limit = min(limit, '~')
	}
	if sharedLength(lastName, to) >= at && at < len(end) {
		limit = min(limit, end[at])
	}
	middle := (last[at] + limit) / 2
	if limit-last[at] < 4*step || !unicode.IsPrint(middle) {
		return nil
	}
	return []string{string(append(last[:at], middle))}
}

// nextPageSize asks for a little more than the range is likely to have left.
func nextPageSize(page []*container.BlobItem, to string, largest int32) int32 {
	near, last, perBlob := measure(page, to)
	if to == "" || perBlob <= 0 {
		return largest
	}
	left := max(0, near.end(to)-last) / perBlob
	return int32(min(float64(largest), 1.1*left+firstPageSize))
}

// measure returns a scale that fits a page, where the page ends, and the room that each blob takes.
func measure(page []*container.BlobItem, to string) (near scale, last, perBlob float64) {
	firstName, lastName := *page[0].Name, *page[len(page)-1].Name
	near = newScale(page, to, max(0, sharedLength(firstName, lastName)-digitsBefore))
	last = near.value(lastName)
	return near, last, max(0, last-near.value(firstName)) / float64(len(page)-1)
}

// scale maps the names that start with a prefix to numbers from 0 to 1. Its digits
// are the characters in use, so that hex names leave no gap between 9 and a.
type scale struct {
	prefix   []rune
	alphabet []rune
}

// newScale takes the first skip characters of the page's last name as the prefix.
func newScale(page []*container.BlobItem, to string, skip int) scale {
	last := []rune(*page[len(page)-1].Name)
	varying := sharedLength(*page[0].Name, string(last))
	s := scale{prefix: last[:skip]}
	s.alphabet = slices.Concat(window(last, skip), window([]rune(to), skip))
	for i := 0; i < len(page); i += len(page)/sampledNames + 1 {
		s.alphabet = append(s.alphabet, window([]rune(*page[i].Name), varying)...)
	}
	slices.Sort(s.alphabet)
	s.alphabet = slices.Compact(s.alphabet)
	return s
}

func window(name []rune, skip int) []rune {
	return name[min(skip, len(name)):min(skip+digits, len(name))]
}

func (s scale) value(name string) float64 {
	value, weight := 0.0, 1.0
	for _, character := range window([]rune(name), len(s.prefix)) {
		digit, _ := slices.BinarySearch(s.alphabet, character)
		weight /= float64(len(s.alphabet))
		value += float64(digit) * weight
	}
	return value
}

// end is the value of a range's end, which may lie beyond the scale.
func (s scale) end(to string) float64 {
	if to == "" || sharedLength(to, string(s.prefix)) < len(s.prefix) {
		return 1
	}
	return s.value(to)
}

func (s scale) name(value float64) string {
	name := slices.Clone(s.prefix)
	for i := 0; i < digits && len(s.alphabet) > 0; i++ {
		var digit float64
		digit, value = math.Modf(value * float64(len(s.alphabet)))
		name = append(name, s.alphabet[min(max(0, int(digit)), len(s.alphabet)-1)])
	}
	return string(name)
}

// sharedLength counts the characters with which both names start.
func sharedLength(a, b string) int {
	x, y := []rune(a), []rune(b)
	n := 0
	for n < min(len(x), len(y)) && x[n] == y[n] {
		n++
	}
	return n
}
