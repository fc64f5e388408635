package sqldb

import (
	"context"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"sexton/shared/jobs/erase"
)

type column struct {
	name, quoted string
	// typeName has no length. declared is the whole type, where the engine needs it for a cast.
	typeName, declared string
	kind               kind
	// size is the most characters of a text or digits of a decimal, or 0 for no limit.
	size int
	// bits is the width of a binary integer, or 0.
	bits     uint
	unsigned bool
	// charset is empty if the column can hold any character.
	charset, collation  string
	nullable, generated bool
	// indexed is set if the column is the first of an index. Only PostgreSQL's catalog is asked.
	indexed bool
	// operator is PostgreSQL's equality for a type that an extension adds. The search path need not have it.
	operator string
}

// of returns the column of the row with that alias.
func (c column) of(row string) string { return row + "." + c.quoted }

// kind is how a column's values compare with an id.
type kind int

const (
	unsupportedKind kind = iota
	textKind
	integerKind
	// looseIntegerKind is SQLite's number column, which can also hold any text.
	looseIntegerKind
	guidKind
)

func (c column) holdsText() bool { return c.kind == textKind || c.kind == looseIntegerKind }

// kindOf looks a type up in three lists of names.
func kindOf(typeName, texts, integers, guids string) kind {
	for kind, names := range map[kind]string{textKind: texts, integerKind: integers, guidKind: guids} {
		if slices.Contains(strings.Fields(names), typeName) {
			return kind
		}
	}
	return unsupportedKind
}

// baseType drops the length from a type such as "VARCHAR(36)" or "int(10) unsigned".
func baseType(declared string) string {
	name, _, _ := strings.Cut(strings.ToLower(declared), "(")
	return strings.TrimSuffix(strings.TrimSuffix(strings.TrimSpace(name), " zerofill"), " unsigned")
}

var sizePattern = regexp.MustCompile(`\((\d+)(?:,(-?\d+))?\)`)

// sizeOf returns 36 for "varchar(36)", 18 for "decimal(20,2)", and 0 for a type without a size.
func sizeOf(declared string) int {
	match := sizePattern.FindStringSubmatch(declared)
	if match == nil {
		return 0
	}
	return int(wholeNumber(match[1]) - wholeNumber(match[2]))
}

var (
	numberLike = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)
	// plainInteger is an integer of any size in canonical form, such as 7 but not 007.
	plainInteger = regexp.MustCompile(`^(0|-?[1-9]\d*)$`)
)

// values returns the spellings that the column's type can be compared with. The
// database is never left to convert an id: MySQL reads "abc" as 0, and SQL Server
// ignores what follows a GUID. An id such as "007" may or may not mean the value 7,
// so it is refused: neither deleting that tenant nor completing without it is safe.
func (c column) values(spellings []string) ([]string, error) {
	var values []string
	ambiguous := false
	for _, spelling := range spellings {
		switch c.kind {
		case integerKind:
			if !plainInteger.MatchString(spelling) {
				ambiguous = ambiguous || numberLike.MatchString(spelling)
			} else if c.inRange(spelling) {
				values = append(values, spelling)
			}
		case looseIntegerKind:
			ambiguous = ambiguous || numberLike.MatchString(spelling)
			if isWholeNumber(spelling) || !ambiguous {
				values = append(values, spelling)
			}
		case guidKind:
			parsed, err := uuid.Parse(spelling)
			ambiguous = ambiguous || err == nil
			if err == nil && parsed.String() == spelling {
				values = append(values, spelling)
			}
		default:
			values = append(values, spelling)
		}
	}
	if ambiguous && len(values) == 0 {
		return nil, erase.RefuseTenant(erase.AmbiguousID)
	}
	return values, nil
}

// inRange reports whether a number column can hold a [plainInteger].
func (c column) inRange(text string) bool {
	value, _ := new(big.Int).SetString(text, 10)
	switch {
	case c.unsigned && value.Sign() < 0:
		return false
	case c.bits == 0:
		return c.size == 0 || len(strings.TrimPrefix(text, "-")) <= c.size
	case c.unsigned:
		return uint(value.BitLen()) <= c.bits
	case value.Sign() < 0:
		value.Not(value) // -128 needs as many bits as 127
	}
	return uint(value.BitLen()) < c.bits
}

func (c column) wideEnough(text string) bool {
	return c.kind != textKind || c.size == 0 || utf8.RuneCountInString(text) <= c.size
}

// isWholeNumber reports whether text is a [plainInteger] that fits 64 bits.
func isWholeNumber(text string) bool {
	return strconv.FormatInt(wholeNumber(text), 10) == text
}

func wholeNumber(text string) int64 {
	value, _ := strconv.ParseInt(text, 10, 64) // callers check the text with isWholeNumber
	return value
}

// lookup is what to look for in a column to find one tenant.
type lookup struct {
	// exact are the spellings to delete. loose adds a GUID's other notations.
	exact, loose []string
	// fits is false if no row can hold the id in any notation.
	fits bool
}

// lookUp remembers in encodable which character sets can hold the id.
func (db *DB) lookUp(ctx context.Context, c column, tenant erase.Tenant, encodable map[string]bool) (lookup, error) {
	exact, err := c.values(tenant.Spellings())
	if err != nil || len(exact) == 0 {
		return lookup{}, err
	}
	// Only an id that is no GUID has other characters than ASCII, and it has one spelling.
	if id := exact[0]; c.charset != "" && utf8.RuneCountInString(id) != len(id) {
		if _, known := encodable[c.charset]; !known {
			encodable[c.charset], err = db.dialect.canEncode(ctx, db, c, id)
		}
		if !encodable[c.charset] {
			return lookup{}, err
		}
	}
	found := lookup{exact: exact, loose: exact}
	if notations := tenant.Notations(); c.holdsText() && len(notations) > 0 {
		found.loose = notations
	}
	found.fits = slices.ContainsFunc(found.loose, c.wideEnough)
	return found, nil
}

// sample returns an id that the column can hold, for checks that only read.
func (c column) sample(ids erase.IDKind) lookup {
	id := uuid.Nil.String()
	if c.kind == integerKind || c.kind != guidKind && ids == erase.Integers {
		id = "0"
	}
	return lookup{exact: []string{id}, loose: []string{id}, fits: true}
}

// constant is a [Value] that suits its column.
type constant struct {
	Value
	column column
}

// constants finds the columns of values. It refuses a value that an engine would
// convert silently, as MySQL turns "abc" into 0.
func (t *table) constants(d dialect, values []Value) ([]constant, error) {
	constants := make([]constant, len(values))
	for i, v := range values {
		c, err := t.column(v.Column)
		if err != nil {
			return nil, namedFault(BadValue, NoColumn, v.Column)
		}
		numeric := c.kind == integerKind || c.declaredAs("float", "double", "real", "bit") || c.kind == looseIntegerKind && c.declaredAs(sqliteNumbers...)
		suits := c.wideEnough(v.Text)
		switch {
		case v.Null:
		case v.Bool && numeric:
			v.Text = map[string]string{"false": "0", "true": "1"}[v.Text]
		case numeric:
			suits = numberLike.MatchString(v.Text)
		case temporalType.MatchString(c.typeName):
			suits = isFixedTime(d, c, v.Text)
		case c.kind == guidKind:
			parsed, err := uuid.Parse(v.Text)
			v.Text, suits = parsed.String(), err == nil
		}
		if !suits {
			return nil, namedFault(BadValue, "WrongType", v.Column)
		}
		constants[i] = constant{Value: v, column: c}
	}
	return constants, nil
}

func (c column) declaredAs(typeNames ...string) bool { return slices.Contains(typeNames, c.typeName) }

var (
	temporalType = regexp.MustCompile(`^_?((small)?date(time(2|offset)?)?|time(stamp)?(tz)?( with.*)?|(date|ts|tstz)(multi)?range)$`)
	isoDate      = regexp.MustCompile(`^\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[-+]\d\d(:?\d\d)?)?)?$`)
	timeOfDay    = regexp.MustCompile(`^\d+:\d\d`)
	movingTime   = regexp.MustCompile(`(?i)now|today|tomorrow|yesterday`)
)

// isFixedTime reports whether text means one and the same time whenever the column reads it.
func isFixedTime(d dialect, c column, text string) bool {
	if _, checksItself := d.(postgres); checksItself {
		return !movingTime.MatchString(text)
	}
	if _, holdsNumbers := d.(sqLite); holdsNumbers && numberLike.MatchString(text) {
		return true
	}
	return isoDate.MatchString(text) || c.typeName == "time" && timeOfDay.MatchString(text)
}
