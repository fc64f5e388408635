package sweep

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"sexton/shared/azure/archive"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
)

// The flags that only a restore has.
const (
	FieldSince Field = "since"
	FieldUntil Field = "until"
	FieldInto  Field = "into"
	FieldFrom  Field = "from"
)

// RestoreRequest says which archived rows go where.
type RestoreRequest struct {
	// Rule gives the tables, the accounts, the archive and the rate. Its selection of rows plays no part.
	Rule Rule
	// Rules is all rules of sexton.yaml, which may have written to the same archive.
	Rules  []Rule
	DryRun bool

	// hasRate says that Rule's rate is no mere default.
	hasRate            bool
	window             archive.Window
	prefix, into, from string
}

var folderName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,254}$`)

// ReadRestore returns the request of a command line, and tells r what is wrong
// with it. The rule is that of --rule, or the zero Rule.
func ReadRestore(r *config.Reader, rule Rule, fields Fields) RestoreRequest {
	from, fields := flags(r), maps.Clone(fields)
	var request RestoreRequest
	for _, field := range []Field{FieldFrom, FieldInto, FieldPrefix, FieldSince, FieldUntil} {
		if typed, given := fields[field]; given {
			if err := request.set(field, typed); err != nil {
				from.reject(field, err.Error())
			}
			delete(fields, field)
		}
	}
	_, limited := fields[FieldMaxRate]
	request.hasRate = limited || rule.Name != ""
	if rule.Name == "" {
		rule.maxRate = DefaultMaxRate
	}
	rule.setAll(fields, from)
	switch {
	case r.Err() != nil:
	case rule.archive == "" && rule.Name != "":
		r.Reject("--rule", "names a rule without an archive")
	case rule.archive == "":
		from.reject(FieldArchive, "is missing; name the container that the sweep wrote to")
	case !request.window.Until.IsZero() && request.window.Until.Before(request.window.Since):
		from.reject(FieldUntil, "is before --since")
	case rule.HasPattern() && request.into != "":
		from.reject(FieldInto, "takes the rows of one table, not of a pattern; name it with --table")
	}
	request.Rule = rule
	return request
}

func (r *RestoreRequest) set(field Field, typed string) (err error) {
	text := strings.TrimSpace(typed)
	if text == "" {
		return errEmpty
	}
	switch field {
	case FieldFrom:
		if r.from = strings.ToLower(text); !folderName.MatchString(r.from) {
			err = errors.New("must be a folder at the top of the archive, such as contoso.table.core.windows.net")
		}
	case FieldInto:
		if r.into = text; !table.ValidName(text) {
			err = errors.New(table.NameRule)
		}
	case FieldPrefix:
		if r.prefix = typed; !table.ValidKey(typed) {
			err = errImpossibleKey
		}
	case FieldSince:
		// These are storage's times, which can lie in this machine's future.
		r.window.Since, err = parseMoment(text)
	case FieldUntil:
		if r.window.Until, err = parseMoment(text); err == nil && r.window.Until.Before(earliest) {
			err = errors.New("lies before any archive was written")
		}
	}
	return err
}

// Describe says in words which rows go where.
func (r RestoreRequest) Describe() string {
	text := "every archived row"
	if when := r.describeWindow(); when != "" {
		text = "the rows archived" + when
	}
	if r.prefix != "" {
		text += fmt.Sprintf(", in partitions that start with %q", r.prefix)
	}
	if r.into != "" {
		text += ", into the table " + r.into
	}
	return text
}

func (r RestoreRequest) describeWindow() (text string) {
	if since := r.window.Since; !since.IsZero() {
		text = " since " + since.Format(time.RFC3339)
	}
	if until := r.window.Until; !until.IsZero() {
		text += " until " + until.Format(time.RFC3339)
	}
	return text
}

// Undo returns the flags of the restore that puts back what a run has archived, or nil if it has archived
// nothing. They name the tables and not the rule, which may be corrected first.
func (rule Rule) Undo(outcome Outcome) Fields {
	if outcome.Archived == 0 {
		return nil
	}
	fields := rule.archiveFlags()
	fields[FieldSince], fields[FieldUntil] = outcome.copies.Since.UTC().Format(time.RFC3339), outcome.copies.Until.UTC().Format(time.RFC3339)
	if rule.HasPattern() {
		fields[FieldTables] = rule.Table
	} else {
		fields[FieldTable] = rule.Table
	}
	return fields
}

// archiveFlags returns the flags that give a restore the rule's accounts, archive and rate.
func (rule Rule) archiveFlags() Fields {
	fields := Fields{FieldAccount: rule.account, FieldArchive: rule.archive, FieldArchiveAccount: rule.archiveAccount}
	if rule.maxRate != DefaultMaxRate {
		fields[FieldMaxRate] = strconv.Itoa(rule.maxRate)
	}
	maps.DeleteFunc(fields, func(_ Field, value string) bool { return value == "" })
	return fields
}

// RestoreCommand spells the flags of [Rule.Undo] for a shell. Without any it returns nothing.
func RestoreCommand(fields Fields) string {
	if fields == nil {
		return ""
	}
	words := []string{"sexton sweep restore"}
	for _, field := range []Field{FieldTable, FieldTables, FieldAccount, FieldArchive, FieldArchiveAccount, FieldSince, FieldUntil, FieldMaxRate} {
		if value, given := fields[field]; given {
			words = append(words, "--"+field.Flag(), shellescape.Quote(value))
		}
	}
	return strings.Join(words, " ")
}

// sweeperOf returns a rule of the file that sweeps a table into the request's archive.
func (r RestoreRequest) sweeperOf(name string) (rule Rule, found bool) {
	for _, rule := range r.Rules {
		if rule.account == r.Rule.account && rule.archive == r.Rule.archive && rule.archiveAccount == r.Rule.archiveAccount && rule.takes(name) {
			return rule, true
		}
	}
	return Rule{}, false
}

// mayMean reports whether the rule has archived a table, or no other rule accounts for its being there.
func (r RestoreRequest) mayMean(c archive.Contents) bool {
	_, accountedFor := r.sweeperOf(c.Table)
	return r.Rule.Name != "" && (c.ByRule || !accountedFor)
}

// rateOf returns the rate that was asked for, or else that of the rule which sweeps the table.
func (r RestoreRequest) rateOf(name string) int {
	if rule, found := r.sweeperOf(name); found && !r.hasRate {
		return rule.maxRate
	}
	return r.Rule.maxRate
}
