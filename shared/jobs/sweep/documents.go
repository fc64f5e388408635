package sweep

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"sexton/shared/azure/state"
	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
)

// Documents is what is stored of the rules of sexton.yaml. It reads each account's
// retentions once, so it serves one invocation or command. It is safe for concurrent use.
type Documents struct {
	clients *Clients
	rules   []Rule

	mu       sync.Mutex
	accounts map[string]*accountDocuments
}

// NewDocuments takes all of the file's rules, also if only one is to run. It sends no request.
func NewDocuments(clients *Clients, rules []Rule) *Documents {
	return &Documents{clients: clients, rules: rules, accounts: map[string]*accountDocuments{}}
}

// accountDocuments is the part of one table account.
type accountDocuments struct {
	store store
	// name is that of the account's retentions.
	name  string
	rules []Rule

	preparing  sync.Once
	prepareErr error

	mu sync.Mutex
	// retentions and released are nil until they are read.
	retentions *retentions
	revision   state.Revision
	released   map[string]checkpoint
}

func (d *Documents) of(t Target) (*accountDocuments, error) {
	store, err := d.clients.storeOf(t.Rule)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	name := t.Rule.account
	if d.accounts[name] == nil {
		rules := slices.DeleteFunc(slices.Clone(d.rules), func(rule Rule) bool { return rule.account != name })
		d.accounts[name] = &accountDocuments{store: store, name: retentionsName(t.Endpoint), rules: rules}
	}
	return d.accounts[name], nil
}

// Prepare is [state.Store.Prepare] for the store of the target's documents.
// It returns a [Problem] if anyone could read them.
func (d *Documents) Prepare(ctx context.Context, t Target) (notice string, err error) {
	account, err := d.of(t)
	if err != nil {
		return "", err
	}
	account.preparing.Do(func() {
		notice, account.prepareErr = account.store.prepare(ctx)
		// The status shows a Problem, so that says more than the store's own refusal.
		if err := account.store.checkPrivate(ctx); account.prepareErr == nil || fault.Is(err, PublicCheckpoints) {
			account.prepareErr = err
		}
	})
	return notice, account.prepareErr
}

// Recall tells the target which of its filter's properties were seen before.
// It returns a [Problem] if the rule's retention was cut. It only reads.
func (d *Documents) Recall(ctx context.Context, t *Target) error {
	account, err := d.of(*t)
	if err != nil {
		return err
	}
	stored, _, err := loadCheckpoint(ctx, account.store, *t)
	if err != nil && !isUnreadable(err) {
		return err
	}
	t.search = search{Seen: stored.Search.Seen}
	return account.checkRetention(ctx, *t)
}

// KeepRetention stores the retention of a rule that is about to delete, unless it returns the [Problem] of a cut.
func (d *Documents) KeepRetention(ctx context.Context, t Target) error {
	account, err := d.of(t)
	if err != nil || t.Rule.DryRun {
		return err
	}
	account.mu.Lock()
	defer account.mu.Unlock()
	policy := retry.Policy{
		FirstPause: 20 * time.Millisecond, LongestPause: time.Second, MaxTime: checkTime,
		Retryable: func(err error) bool { return fault.Is(err, fault.Changed) },
	}
	return retry.Do(ctx, policy, func() error { return account.keepRetention(ctx, t) })
}

func (a *accountDocuments) checkRetention(ctx context.Context, t Target) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	earlier, err := a.earlier(ctx, t)
	if err != nil {
		return err
	}
	return t.Rule.checkCut(earlier, time.Now())
}

func (a *accountDocuments) keepRetention(ctx context.Context, t Target) error {
	earlier, err := a.earlier(ctx, t)
	if err != nil || t.Rule.applied().isLongestOf(earlier, time.Now()) {
		return err
	}
	if err := t.Rule.checkCut(earlier, time.Now()); err != nil {
		return err
	}
	next := a.retentions.with(t.Rule)
	a.retentions = nil // after a failure, they are read again
	if a.revision, err = a.store.saveRetentions(ctx, a.name, next, a.revision); err == nil {
		a.retentions = &next
	}
	return err
}

// earlier returns the retentions that the rule's own is held against.
func (a *accountDocuments) earlier(ctx context.Context, t Target) ([]applied, error) {
	if a.retentions == nil {
		stored, revision, err := a.store.loadRetentions(ctx, a.name)
		if isUnreadable(err) {
			return nil, &Problem{
				Cause:  UnknownRetention,
				Detail: fmt.Sprintf("the rules' earlier retentions are damaged or of a later release (%v), so a cut would go unnoticed", err),
				Fix:    "check the age of each rule, and then delete the blob " + state.Container + "/" + a.name,
			}
		} else if err != nil {
			return nil, err
		}
		a.retentions, a.revision = &stored, revision
	}
	earlier, hasRun := a.retentions.since(t, a.rules)
	if hasRun {
		return earlier, nil
	}
	if err := a.loadReleased(ctx); err != nil || a.released[t.Rule.Name].RuleHash == t.hash {
		return earlier, err
	}
	for name, c := range a.released {
		was, known := c.applied(name)
		ranSince := slices.ContainsFunc(a.retentions.Rules, func(later applied) bool { return later.isOf(Rule{Name: name, Table: was.Table}) })
		// Those checkpoints give an account's name, and not its endpoint.
		if known && !ranSince && c.LastRun.Account == t.Rule.account && was.precedes(t, a.rules) {
			earlier = append(earlier, was)
		}
	}
	return earlier, nil
}

// loadReleased reads the checkpoints of earlier releases, which alone show the retentions from before an upgrade.
func (a *accountDocuments) loadReleased(ctx context.Context) error {
	if a.released != nil {
		return nil
	}
	names, err := a.store.checkpointNames(ctx)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return strings.Contains(name, "/") })
	found, err := loadCheckpoints(ctx, a.store, names)
	if err != nil {
		return err
	}
	a.released = map[string]checkpoint{}
	for i, c := range found {
		if c != nil {
			a.released[names[i]] = *c
		}
	}
	return nil
}

// Record keeps each table's outcome of a run by hand for `sexton status`, even if ctx has ended.
func (d *Documents) Record(ctx context.Context, t Target, outcomes []Outcome) error {
	account, err := d.of(t)
	if err != nil {
		return err
	}
	_, err = mapParallel(ctx, outcomes, func(ctx context.Context, outcome Outcome) (struct{}, error) {
		return struct{}{}, account.store.record(ctx, outcome)
	})
	return err
}
