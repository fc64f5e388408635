package template

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

// .NET counts ticks of 100 ns from the year 1.
const (
	ticksPerSecond = 10_000_000
	unixEpochTicks = 621_355_968_000_000_000
	maxTicks       = 3_155_378_975_999_999_999
)

func ticksOf(moment time.Time) int64 {
	return unixEpochTicks + moment.Unix()*ticksPerSecond + int64(moment.Nanosecond()/100)
}

// FromTicks returns the time of .NET's ticks, which must not be negative.
func FromTicks(ticks int64) time.Time {
	ticks -= unixEpochTicks
	return time.Unix(ticks/ticksPerSecond, ticks%ticksPerSecond*100).UTC()
}

// fields are .NET's letters, from the longest period to the shortest.
var (
	fields       = [...]string{"yyyy", "MM", "dd", "HH", "mm", "ss"}
	fieldLetters = strings.NewReplacer("yyyy", "", "MM", "", "dd", "", "HH", "", "mm", "", "ss", "")
)

func checkFormat(format string) error {
	isMistake := func(char rune) bool {
		return char == '*' || char < unicode.MaxASCII && unicode.IsLetter(char) && char != 'T' && char != 'Z'
	}
	if strings.ContainsFunc(fieldLetters.Replace(format), isMistake) {
		return errors.New("has a time format with other letters than yyyy, MM, dd, HH, mm and ss, whose case counts; put any other text outside the braces")
	}
	for i, field := range fields {
		if strings.Count(format, field) > 1 {
			return fmt.Errorf("has %s twice in its time format; MM is the month and mm the minute", field)
		}
		if i > 0 && strings.Contains(format, field) && !strings.Contains(format, fields[i-1]) {
			return fmt.Errorf("has %s without %s in its time format, so it names no period; MM is the month and mm the minute", field, fields[i-1])
		}
	}
	if !strings.Contains(format, fields[0]) {
		return errors.New("needs yyyy in its time format, as in {time:yyyy-MM-dd}")
	}
	return nil
}

// sortsByAge reports whether the format's fields stand in the order of their periods.
func sortsByAge(format string) bool {
	var places []int
	for _, field := range fields {
		if place := strings.Index(format, field); place >= 0 {
			places = append(places, place)
		}
	}
	return slices.IsSorted(places)
}

func partsOf(moment time.Time) [len(fields)]int {
	year, month, day := moment.Date()
	hour, minute, second := moment.Clock()
	return [...]int{year, int(month), day, hour, minute, second}
}

func dateOf(parts [len(fields)]int) time.Time {
	return time.Date(parts[0], time.Month(parts[1]), parts[2], parts[3], parts[4], parts[5], 0, time.UTC)
}

func formatTime(format string, moment time.Time) string {
	for i, part := range partsOf(moment.UTC()) {
		format = strings.Replace(format, fields[i], fmt.Sprintf("%0*d", len(fields[i]), part), 1)
	}
	return format
}

// endOfPeriod reads a text as long as its format. It returns the period's last
// instant in UTC, since a row may have been written that late.
func endOfPeriod(format, text string) (time.Time, bool) {
	parts, finest := [...]int{0, 1, 1, 0, 0, 0}, 0
	for format != "" {
		i := slices.IndexFunc(fields[:], func(field string) bool { return strings.HasPrefix(format, field) })
		width, fits := 1, format[0] == text[0]
		if i >= 0 {
			width = len(fields[i])
			var number uint64
			number, fits = digits(text[:width])
			parts[i], finest = int(number), max(finest, i)
		}
		if !fits {
			return time.Time{}, false
		}
		format, text = format[width:], text[width:]
	}
	// time.Date would take 30 February for a day in March.
	if partsOf(dateOf(parts)) != parts {
		return time.Time{}, false
	}
	parts[finest]++
	return dateOf(parts).Add(-time.Nanosecond), true
}

// digits reads up to 19 digits, and nothing else.
func digits(text string) (number uint64, ok bool) {
	for i := range len(text) {
		if !isDigit(text[i]) {
			return 0, false
		}
		number = 10*number + uint64(text[i]-'0')
	}
	return number, true
}

func isDigit(char byte) bool { return '0' <= char && char <= '9' }
