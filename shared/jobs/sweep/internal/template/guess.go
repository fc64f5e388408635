package template

import (
	"regexp"
)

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
