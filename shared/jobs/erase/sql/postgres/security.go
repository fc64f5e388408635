package postgres

import (
	"regexp"
	"slices"
	"strings"

	"sexton/shared/jobs/erase/sql/schema"
	"sexton/shared/jobs/erase/task"
)

type policy struct {
	// command is r for SELECT, w for UPDATE, d for DELETE, or * for all.
	command    string
	permissive bool
	using      string
}

// settingRead finds a setting of the application's own, which has a dot.
var settingRead = regexp.MustCompile(`current_setting\('([^'.]+\.[^']+)'`)

// settingsIn lists the application's settings that an expression reads.
func settingsIn(expression string) (names []string) {
	for _, match := range settingRead.FindAllStringSubmatch(expression, -1) {
		names = append(names, strings.ToLower(match[1]))
	}
	return names
}

// viewFilter is the filter of a view whose definition reads those settings.
func viewFilter(settings []string) schema.RowFilter {
	return schema.RowFilter{OpensTo: func(setting string, _ func(string) bool, _ task.Action) bool {
		return !slices.ContainsFunc(settings, func(name string) bool { return name != setting })
	}}
}

type policyList []policy

func (policies policyList) filter() schema.RowFilter {
	for _, p := range policies {
		if names := settingsIn(p.using); len(names) > 0 {
			return schema.RowFilter{OpensTo: policies.openTo, Setting: names[0]}
		}
	}
	return schema.RowFilter{OpensTo: policies.openTo}
}

var policyCommands = map[task.Action][]string{task.Delete: {"r", "d"}, task.Anonymise: {"r", "w"}, task.Keep: {"r"}}

// openTo requires a policy that compares the setting with a column that holdsID: one that
// goes by another would be given the wrong kind of id, and show nothing.
func (policies policyList) openTo(setting string, holdsID func(column string) bool, action task.Action) bool {
	named := false
	for _, command := range policyCommands[action] {
		permitted := false
		for _, p := range policies {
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

// sessionRead finds, in a view's definition, what could show Sexton other rows than the application.
var sessionRead = regexp.MustCompile(`\b(CURRENT_USER|SESSION_USER|SYSTEM_USER|CURRENT_ROLE|USER|CURRENT_SCHEMA)\b|` +
	`\b(current_user|session_user|current_schemas?|getpgusername|pg_has_role|has_\w+_privilege|pg_backend_pid|inet_client_\w+)"?\(`)

var quotedText = regexp.MustCompile(`'[^']*'`)

// readsSession also counts a setting that is PostgreSQL's own, or whose name is computed.
func readsSession(definition string) bool {
	return sessionRead.MatchString(quotedText.ReplaceAllString(definition, "''")) ||
		strings.Count(definition, "current_setting(") > len(settingsIn(definition))
}
