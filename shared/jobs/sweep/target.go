package sweep

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"sexton/shared/azure/archive"
	"sexton/shared/azure/table"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/sweep/internal/template"
)

// The causes of a rule that cannot start.
const (
	// BadFilter says that the service refuses a rule's filter.
	BadFilter fault.Cause = "bad_filter"
	// FutureCutoff says that a rule's date has not come yet by storage's clock.
	FutureCutoff fault.Cause = "future_cutoff"
	// TooManyTables says that a pattern matches more tables than a checkpoint holds.
	TooManyTables fault.Cause = "too_many_tables"
)

const (
	maxTables = 10_000
	// clockTolerance is the difference between the clocks that is not worth a word.
	clockTolerance = time.Minute
)

var lettersAndDigits = regexp.MustCompile(`^[A-Za-z0-9]*$`)

// parsePattern returns the template for table names in upper case.
func parsePattern(text string) (template.Template, error) {
	pattern, err := template.Parse(text)
	switch {
	case err != nil:
		return pattern, err
	case strings.Trim(text, "*") == "":
		return pattern, errors.New(`would take every table of the account; name a part of them, as in "WADMetrics*"`)
	case pattern.HasTime() && !pattern.HasDate():
		return pattern, errors.New("can hold a table's date only as {time:FORMAT}, as in Logs{time:yyyyMM}")
	case !lettersAndDigits.MatchString(pattern.Literals()):
		return pattern, errors.New("can match no table: a name has only letters and digits, and a pattern also * and {time:FORMAT}")
	}
	return pattern.Upper(), nil
}

// Target is a rule with what it works on at one moment: its tables and its cutoff.
type Target struct {
	// Rule may be replaced by the same rule with other limits.
	Rule Rule
	// Endpoint names the table account, and Archive the archive's container if there is one.
	Endpoint, Archive string
	Tables            []string
	// Cutoff goes by the earlier of this machine's clock and storage's.
	Cutoff time.Time

	client *table.Client
	copies archive.Archive
	// hash is that of the rule as it was resolved.
	hash string
	// clockBehind is how far storage's clock is behind this machine's.
	clockBehind time.Duration
	// leftOut is the tables of a task hub that the pattern matches.
	leftOut []string
	search  search
}

// open returns the rule's target with its clients, but without tables or cutoff. It sends no request.
func (rule Rule) open(clients *Clients) (Target, error) {
	if err := clients.CheckSettings(rule); err != nil {
		return Target{}, err
	}
	// Both are open now.
	t, _ := rule.openTables(clients)
	if rule.archive != "" {
		account, _ := clients.archives.get(rule.archiveAccount)
		t.Archive = account.Endpoint() + "/" + rule.archive
		t.copies = archive.Archive{Blobs: account.Container(rule.archive), Account: archive.FolderOf(t.Endpoint), Rule: rule.Name}
	}
	return t, nil
}

// openTables is [Rule.open] without the archive.
func (rule Rule) openTables(clients *Clients) (Target, error) {
	client, err := clients.Tables(rule.account)
	if err != nil {
		return Target{}, err
	}
	return Target{Rule: rule, Endpoint: client.Endpoint(), client: client, hash: rule.hash(client.Endpoint())}, nil
}

// Resolve finds the rule's tables and reads storage's clock. It returns a [Problem]
// if the rule has no table that may be swept, or its archive is not known to be private.
func (rule Rule) Resolve(ctx context.Context, clients *Clients) (Target, error) {
	t, err := rule.open(clients)
	if err != nil {
		return t, err
	}
	now := time.Now()
	var clock time.Time
	if rule.HasPattern() {
		if t.Tables, err = rule.matches(ctx, t.client); err == nil {
			clock, err = t.client.Clock(ctx)
		}
	} else {
		t.Tables = []string{rule.Table}
		clock, err = t.client.Table(rule.Table).Clock(ctx)
	}
	if err != nil {
		return t, err
	}
	// Storage's clock is cut to the second.
	if rule.before.After(clock.Add(time.Second)) {
		return t, &fault.Error{Cause: FutureCutoff}
	}
	if t.clockBehind = now.Sub(clock); t.clockBehind > 0 {
		now = clock
	}
	t.Cutoff = rule.Cutoff(now)
	if rule.HasPattern() {
		err = t.checkPattern(ctx)
	} else {
		err = t.checkNamedTable(ctx)
	}
	if err != nil || rule.archive == "" {
		return t, err
	}
	return t, t.checkArchiveIsPrivate(ctx)
}

func (t Target) checkNamedTable(ctx context.Context) error {
	switch isHub, err := t.isHubTable(ctx, t.Rule.Table); {
	case err != nil:
		return err
	case isHub:
		return hubProblem(t.Rule.Table)
	case t.Rule.filter == table.Filter{}:
		return nil
	default:
		return t.Rule.Check(ctx, t.client)
	}
}

func (t *Target) checkPattern(ctx context.Context) error {
	t.leaveOutHubTables(ctx)
	switch {
	case len(t.Tables) == 0 && len(t.leftOut) > 0:
		return hubProblem(t.leftOut...)
	case len(t.Tables) == 0 && !t.Rule.drop: // a rule that drops can have taken them all
		return t.noMatch()
	case len(t.Tables) == 0, t.Rule.filter == table.Filter{}:
		return nil
	}
	// One table that fails for a reason of its own must not stop a pattern's others.
	ctx, cancel := withCheckTime(ctx)
	defer cancel()
	if err := t.Rule.checkFilter(ctx, t.client.Table(t.Tables[0])); fault.Is(err, BadFilter) {
		return err
	}
	return nil
}

func (t Target) checkArchiveIsPrivate(ctx context.Context) error {
	switch public, err := t.copies.IsPublic(ctx); {
	case fault.Is(err, fault.Denied):
		return &Problem{
			Cause:  UnknownArchiveAccess,
			Detail: fmt.Sprintf("Sexton may not read whether the archive %s allows anonymous reads (%v)", t.Rule.archive, err),
			Fix:    t.Rule.Explain("", err).Mend + "; a SAS must be the account's, with the right to read containers",
		}
	case public:
		return &Problem{
			Cause:  PublicArchive,
			Detail: "the archive " + t.Rule.archive + " allows anonymous reads, so anyone could read the swept rows",
			Fix:    "set its access level to private, or name another container",
		}
	default:
		return err
	}
}

// withCheckTime limits a check before the sweep, so that a table that hangs leaves most of the time to the sweep.
func withCheckTime(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := checkTime
	if deadline, limited := ctx.Deadline(); limited {
		limit = min(limit, time.Until(deadline)/5)
	}
	return context.WithTimeout(ctx, limit)
}

func (rule Rule) matches(ctx context.Context, client *table.Client) ([]string, error) {
	names, err := client.Tables(ctx)
	names = slices.DeleteFunc(names, func(name string) bool { return !rule.takes(name) })
	if len(names) > maxTables {
		return nil, &fault.Error{Cause: TooManyTables}
	}
	return names, err
}

// takes reports whether a table is one of the rule's.
func (rule Rule) takes(name string) bool {
	if !rule.HasPattern() {
		return strings.EqualFold(name, rule.Table)
	}
	_, fits := rule.pattern.Match(strings.ToUpper(name))
	return fits
}

// MayDrop reports whether the rule deletes a table whole, unless a row of it was written since the cutoff.
func (t Target) MayDrop(name string) bool {
	end, fits := t.Rule.pattern.Match(strings.ToUpper(name))
	return t.Rule.drop && fits && !end.Before(earliest) && end.Before(t.Cutoff)
}

// Check sends one query, to see that the table exists and accepts the rule's filter.
func (rule Rule) Check(ctx context.Context, tables *table.Client) error {
	return rule.checkFilter(ctx, tables.Table(rule.Table))
}

func (rule Rule) checkFilter(ctx context.Context, in *table.Table) error {
	err := in.Check(ctx, rule.filter)
	if err == nil || rule.filter == (table.Filter{}) {
		return err
	}
	// The service answers a filter that it cannot evaluate with 400 or 501.
	failure := *fault.Of(err)
	refused := failure.Cause == fault.BadRequest || failure.Status == http.StatusNotImplemented
	if refused && in.Check(ctx, table.Filter{}) == nil {
		failure.Cause = BadFilter
	}
	return &failure
}

// Warnings returns a sentence for each thing to know before the sweep.
func (t Target) Warnings() []string {
	var warnings []string
	if t.clockBehind > clockTolerance && !t.Rule.olderThan.IsZero() {
		warnings = append(warnings, fmt.Sprintf("storage's clock is %s behind this machine's, so the cutoff goes by storage's; correct this machine's clock", t.clockBehind.Round(time.Minute)))
	}
	if warning := t.tablesWarning(); warning != "" {
		warnings = append(warnings, warning)
	}
	return warnings
}

func (t Target) tablesWarning() string {
	switch {
	case len(t.leftOut) > 0:
		return leftOutWarning(t.leftOut...)
	case len(t.Tables) == 0:
		return t.noMatch().Error()
	default:
		return ""
	}
}

func (t Target) noMatch() *Problem {
	return &Problem{Cause: NoTable, Detail: fmt.Sprintf("no table matches %q", t.Rule.Table), Fix: "check the pattern, and the account in " + settingsOf(table.Settings, t.Rule.account) + "_*"}
}
