package sqldb

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// rowFilter is something of PostgreSQL's that can hide rows: the policies of a table
// with row security, or the definition of a view that reads a setting.
type rowFilter struct {
	policies   []policy
	definition string
	// bySession marks a view, of any engine, whose rows may depend on who reads it. Nothing opens it.
	bySession bool
}

type policy struct {
	// command is r for SELECT, w for UPDATE, d for DELETE, or * for all.
	command    string
	permissive bool
	using      string
}

// A setting of an application's own has a dot, which none of PostgreSQL's has.
var (
	settingName = regexp.MustCompile(`^[a-z_][a-z0-9_$]*(\.[a-z_][a-z0-9_$]*)+$`)
	settingRead = regexp.MustCompile(`current_setting\('([^'.]+\.[^']+)'`)
)

// ParseSetting reads the name of the setting that row security takes a tenant's id from.
func ParseSetting(typed string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(typed))
	if len(name) > 128 || !settingName.MatchString(name) {
		return "", errors.New("row_security must be the name of a setting with a dot in it, such as app.tenant_id")
	}
	return name, nil
}

// settingsIn lists the application's settings that an expression reads.
func settingsIn(expression string) (names []string) {
	for _, match := range settingRead.FindAllStringSubmatch(expression, -1) {
		names = append(names, strings.ToLower(match[1]))
	}
	return names
}

// checkRowSecurity refuses the targets whose rows the setting may not show, as far as that depends on the other targets.
func (p *plan) checkRowSecurity(setting string) error {
	var idNames []string
	for _, n := range p.nodes {
		if !n.hasParent() && n.place.column != "" {
			idNames = append(idNames, namesForIDs(n.table, n.column)...)
		}
	}
	for _, n := range p.nodes {
		holdsID := func(name string) bool {
			refersToID := name == n.column.name && slices.ContainsFunc(n.parents, func(parent *node) bool {
				return !parent.hasParent() && parent.column.name == n.parentKey.name
			})
			return refersToID || slices.Contains(idNames, plainName(name))
		}
		// The setting holds one spelling, and a policy may compare more strictly than the column.
		lenient := n.filtered() && slices.ContainsFunc(n.roots(), func(root *node) bool { return root.byCollation })
		if lenient || n.hasParent() && !n.seesAllWith(setting, holdsID) {
			return blame(n.name, databaseFault(RowSecurity, ""))
		}
	}
	return nil
}

// opensTo reports whether the setting shows all of a tenant's rows to the commands.
// A policy must compare it with a column that holdsID: one that goes by another
// would be given the wrong kind of id, and show nothing.
func (f rowFilter) opensTo(setting string, holdsID func(column string) bool, commands ...string) bool {
	if f.bySession {
		return false
	}
	if f.definition != "" {
		return !slices.ContainsFunc(settingsIn(f.definition), func(name string) bool { return name != setting })
	}
	named := false
	for _, command := range commands {
		permitted := false
		for _, p := range f.policies {
			if p.command != command && p.command != "*" {
				continue
			}
			opens := admitsTenant(p.using, setting, holdsID)
			named = named || opens
			opens = opens || p.using == "true"
			if !opens && !p.permissive {
				return false
			}
			permitted = permitted || opens && p.permissive
		}
		if !permitted {
			return false
		}
	}
	return named
}

var (
	castOrParenthesis = regexp.MustCompile(`::[\w.]+( varying)?|[()]`)
	// These match an equality without its casts and parentheses. The setting may stand in NULLIF or a bare SELECT.
	columnFirst  = regexp.MustCompile(`^` + columnPattern + equalsPattern + settingPattern + `$`)
	settingFirst = regexp.MustCompile(`^` + settingPattern + equalsPattern + columnPattern + `$`)
)

const (
	columnPattern  = `(?P<column>[a-z_][a-z0-9_]*|"[^"]+")`
	equalsPattern  = ` (?:OPERATOR \w+\.)?= `
	settingPattern = `(?:SELECT |NULLIF )*current_setting '(?P<setting>[^']+)'(?: ?, (?:true|false|'')| AS \S+)*`
)

// admitsTenant reports whether a policy's expression is true of every row whose column equals the
// setting. Anything more, such as AND NOT archived or a lookup in another table, could hide a row.
func admitsTenant(expression, setting string, holdsID func(column string) bool) bool {
	admits := func(term string) bool { return admitsTenant(term, setting, holdsID) }
	if branches := operands(expression, " OR "); len(branches) > 1 {
		return slices.ContainsFunc(branches, admits)
	}
	if terms := operands(expression, " AND "); len(terms) > 1 {
		return !slices.ContainsFunc(terms, func(term string) bool { return !admits(term) })
	}
	bare := strings.Join(strings.Fields(castOrParenthesis.ReplaceAllString(expression, " ")), " ")
	return slices.ContainsFunc([]*regexp.Regexp{columnFirst, settingFirst}, func(equality *regexp.Regexp) bool {
		match := equality.FindStringSubmatch(bare)
		return match != nil && strings.EqualFold(match[equality.SubexpIndex("setting")], setting) &&
			holdsID(strings.Trim(match[equality.SubexpIndex("column")], `"`))
	})
}

// operands splits an expression at its outermost operator, if PostgreSQL printed it within parentheses.
func operands(expression, operator string) (terms []string) {
	depth, start, quote := 0, 1, rune(0)
	for i, r := range expression {
		switch {
		case quote != 0:
			if r == quote {
				quote = 0
			}
		case r == '(':
			depth++
		case depth == 0:
			return nil
		case r == '\'' || r == '"':
			quote = r
		case r == ')':
			depth--
		case depth == 1 && strings.HasPrefix(expression[i:], operator):
			terms, start = append(terms, expression[start:i]), i+len(operator)
		}
	}
	if len(terms) == 0 {
		return nil
	}
	return append(terms, expression[start:len(expression)-1])
}
