package sweep

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
)

// Status is the job's part of `sexton status`. It names no row.
type Status struct {
	Rules []RuleStatus `json:"rules"`
	// Manual is the last run by hand on each table.
	Manual []Outcome `json:"manual"`
}

// RuleState is where a scheduled rule stands.
type RuleState string

// The states of a rule.
const (
	NotRun     RuleState = "not_run"
	InProgress RuleState = "in_progress"
	Done       RuleState = "done"
	// Incomplete is a pass that is over, and has left a part of its work.
	Incomplete RuleState = "incomplete"
	Refused    RuleState = "refused"
	Unreadable RuleState = "unreadable"
)

// RuleStatus is a rule that is in sexton.yaml or has a checkpoint.
type RuleStatus struct {
	Name  string    `json:"name"`
	State RuleState `json:"state"`
	// Problem is why the rule is refused, or why its pass leaves a part of its work.
	Problem *Problem `json:"problem,omitempty"`
	Pass    *Pass    `json:"pass,omitempty"`
	LastRun *Outcome `json:"last_run,omitempty"`
	// Tables is set for a rule with a pattern. It adds up what the pass did to each table that it has come to.
	Tables *[]Outcome `json:"tables,omitempty"`
}

// LoadStatus returns the status of the given rules, of any others that have a
// checkpoint, and of the runs by hand. It returns nil if there are none.
func LoadStatus(ctx context.Context, clients *Clients, rules []Rule) (*Status, error) {
	if err := CheckPlaces(clients.settings, rules); err != nil {
		return nil, err
	}
	// Without its account's settings a rule has no hash, and is found by its name alone.
	var targets []Target
	for _, rule := range rules {
		if target, err := rule.openTables(clients); err == nil && clients.CheckStore(rule) == nil {
			targets = append(targets, target)
		}
	}
	own, err := mapParallel(ctx, targets, NewDocuments(clients, rules).status)
	if err != nil {
		return nil, err
	}
	status := Status{Rules: own, Manual: []Outcome{}}
	for _, store := range clients.storesOf(rules) {
		others, err := otherRules(ctx, store, own)
		if err != nil {
			return nil, err
		}
		manual, err := store.manualRuns(ctx)
		if err != nil {
			return nil, err
		}
		status.Rules, status.Manual = append(status.Rules, others...), append(status.Manual, manual...)
	}
	for _, rule := range rules {
		if !hasRule(status.Rules, rule.Name) {
			status.Rules = append(status.Rules, RuleStatus{Name: rule.Name, State: NotRun})
		}
	}
	slices.SortStableFunc(status.Rules, func(a, b RuleStatus) int { return strings.Compare(a.Name, b.Name) })
	status.Manual = latestOfEachTable(status.Manual, func(o Outcome) Outcome { return o })
	if len(status.Rules)+len(status.Manual) == 0 {
		return nil, nil
	}
	return &status, nil
}

// storesOf returns each store that the rules use, and AzureWebJobsStorage even if there are none.
func (c *Clients) storesOf(rules []Rule) (stores []store) {
	if c.hasHost {
		rules = []Rule{{}}
	}
	for _, rule := range rules {
		if store, err := c.storeOf(rule); err == nil && !slices.Contains(stores, store) {
			stores = append(stores, store)
		}
	}
	return stores
}

func hasRule(rules []RuleStatus, name string) bool {
	return slices.ContainsFunc(rules, func(rule RuleStatus) bool { return rule.Name == name })
}

// status also shows the refusals that no checkpoint holds: a public container, and a cut that no run has met yet.
func (d *Documents) status(ctx context.Context, t Target) (RuleStatus, error) {
	account, err := d.of(t)
	if err != nil {
		return RuleStatus{}, err
	}
	stored, _, err := loadCheckpoint(ctx, account.store, t)
	if isUnreadable(err) {
		return RuleStatus{Name: t.Rule.Name, State: Unreadable}, nil
	}
	status := stored.status(t.Rule.Name)
	if err == nil {
		err = account.store.checkPrivate(ctx)
	}
	if err == nil && !t.Rule.DryRun {
		err = account.checkRetention(ctx, t)
	}
	if problem, is := errors.AsType[*Problem](err); is {
		status.State, status.Problem, err = Refused, problem, nil
	}
	return status, err
}

// otherRules returns the rules with other names that have a checkpoint: removed ones, and those of other apps.
func otherRules(ctx context.Context, from store, own []RuleStatus) ([]RuleStatus, error) {
	names, err := from.checkpointNames(ctx)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return hasRule(own, ruleOf(name)) })
	found, err := loadCheckpoints(ctx, from, names)
	var readable, unreadable []RuleStatus
	for i, stored := range found {
		if stored == nil {
			unreadable = append(unreadable, RuleStatus{Name: ruleOf(names[i]), State: Unreadable})
		} else if stored.Version > 0 {
			readable = append(readable, stored.status(ruleOf(names[i])))
		}
	}
	// Each edit of a rule has left a checkpoint.
	return append(latestOfEachTable(readable, func(rule RuleStatus) Outcome {
		last := *rule.LastRun
		last.Table = path.Join(last.Table, rule.Name)
		return last
	}), slices.Compact(unreadable)...), err
}

// latestOfEachTable keeps the item with the latest run for each table of each account, in the
// order of their names. A run of an earlier release has no endpoint, and any later one replaces it.
func latestOfEachTable[T any](items []T, runOf func(T) Outcome) []T {
	nameOf := func(o Outcome) string { return path.Join(o.Account, strings.ToLower(o.Table)) }
	slices.SortStableFunc(items, func(x, y T) int {
		a, b := runOf(x), runOf(y)
		return cmp.Or(strings.Compare(nameOf(a), nameOf(b)), strings.Compare(b.Endpoint, a.Endpoint), b.StartedAt.Compare(a.StartedAt))
	})
	return slices.CompactFunc(items, func(x, y T) bool {
		a, b := runOf(x), runOf(y)
		return nameOf(a) == nameOf(b) && (a.Endpoint == b.Endpoint || a.Endpoint == "" || b.Endpoint == "")
	})
}

func (c checkpoint) status(name string) RuleStatus {
	if c.Version == 0 {
		return RuleStatus{Name: name, State: NotRun}
	}
	status := RuleStatus{Name: name, State: Done, Problem: c.problem(), Pass: &c.Pass, LastRun: &c.LastRun}
	switch {
	case status.Problem.IsRefusal():
		status.State = Refused
	case len(c.Remaining) > 0:
		status.State = InProgress
	case status.Problem != nil:
		status.State = Incomplete
	}
	var tables []Outcome
	for _, p := range c.Tables {
		if p.Outcome != nil {
			tables = append(tables, *p.Outcome)
		}
	}
	if tables != nil {
		status.Tables = &tables
	}
	return status
}
