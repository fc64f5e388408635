package sweep

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"sexton/shared/azure/archive"
	"sexton/shared/azure/state"
	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/digest"
	"sexton/shared/core/fault"
)

const (
	// Version 1 named a checkpoint by its rule alone, and a run by hand by its table.
	formatVersion    = 2
	rulesFolder      = "sweep/rules/"
	retentionsFolder = "sweep/retentions/"
	manualFolder     = "sweep/manual/"
	extension        = ".json"
)

// checkpoint is what is stored of a scheduled rule.
type checkpoint struct {
	Version int `json:"version"`
	// RuleHash is that of the rule and the account that it is for.
	RuleHash string `json:"rule_hash"`
	Pass     Pass   `json:"pass"`
	// Remaining holds every row that the pass has not dealt with. It is empty once the pass is over.
	// With a pattern it is where each table starts, and Tables says how far each has come.
	Remaining []table.Span `json:"remaining"`
	Tables    []position   `json:"tables,omitempty"`
	LastRun   Outcome      `json:"last_run"`
	// FailedRuns counts the pass's latest runs that all ended with an error.
	FailedRuns int `json:"failed_runs,omitempty"`
	// SawTime is that of the position, for a rule with one table.
	SawTime bool `json:"saw_time,omitempty"`
	// Search goes on from pass to pass.
	Search search `json:"search,omitzero"`
}

func (checkpoint) FormatVersion() int { return formatVersion }

// onlyFailuresLeft reports whether a pass waits only for tables that keep failing. They must not hold
// back the next pass and its later cutoff. One error alone does not cost a table its place.
func (c checkpoint) onlyFailuresLeft() bool {
	if len(c.Tables) == 0 {
		return c.FailedRuns > 1
	}
	return !slices.ContainsFunc(c.Tables, func(p position) bool { return p.ending() != Complete && p.FailedRuns <= 1 })
}

// problem returns why the rule was last refused, or why the pass leaves a part of its work.
func (c checkpoint) problem() *Problem {
	if c.LastRun.Problem != nil {
		return c.LastRun.Problem
	}
	for _, p := range c.Tables {
		if p.Outcome != nil && p.Outcome.Problem != nil {
			return p.Outcome.Problem
		}
	}
	if c.Pass.Failed == 0 {
		return nil
	}
	return &Problem{
		Cause: RowsRefused, Detail: fmt.Sprintf("the service refused to delete %d of the rows", c.Pass.Failed),
		Fix: `the log's lines "row not deleted" give the causes, and the next pass tries again`,
	}
}

// Pass is one full scan of a table with one cutoff. It can take several runs.
type Pass struct {
	StartedAt time.Time `json:"started_at"`
	Cutoff    time.Time `json:"cutoff"`
	// NextAt is when the next pass is due, once this one is over.
	NextAt   time.Time `json:"next_at"`
	Runs     int       `json:"runs"`
	Selected int64     `json:"selected"`
	Deleted  int64     `json:"deleted"`
	Failed   int64     `json:"failed"`
}

// hash changes with the account, and with every field of the rule but shortened_from.
func (rule Rule) hash(endpoint string) string {
	text := fmt.Sprintf("%q %q %s %q %q %q %q %q %d %d %d %t", endpoint, strings.ToLower(rule.Table),
		rule.hashedAge(), rule.before.Format(time.RFC3339Nano), rule.ageKey.name, rule.ageProperty, rule.prefix, rule.filter,
		rule.maxDeletes, rule.maxRate, rule.every, rule.DryRun)
	// A rule without these fields keeps the hash that earlier releases stored.
	if rule.HasPattern() || rule.ageRowKey.isSet() || rule.ageFormat != "" || rule.archive != "" {
		text += fmt.Sprintf(" %q %t %q %q %q %q", rule.pattern, rule.drop, rule.ageRowKey.name, rule.ageFormat, rule.archive, rule.archiveAccount)
	}
	return digest.V1(text)
}

// checkpointName has the hash in it, so that only equal rules on one account share a checkpoint.
func (t Target) checkpointName() string { return t.Rule.Name + "/" + t.hash }

func retentionsName(endpoint string) string {
	return retentionsFolder + archive.FolderOf(endpoint) + extension
}

// loadCheckpoint returns the rule's checkpoint. Without one it goes on from an earlier
// release's, if that is for the same rule, and returns the revision of a new document.
func loadCheckpoint(ctx context.Context, from store, t Target) (checkpoint, state.Revision, error) {
	stored, revision, err := from.load(ctx, t.checkpointName())
	if err != nil || revision != "" {
		return stored, revision, err
	}
	released, _, err := from.load(ctx, t.Rule.Name)
	if err != nil && !fault.Is(err, fault.Unreadable) {
		return checkpoint{}, "", err
	}
	if released.RuleHash != t.hash {
		return checkpoint{}, "", nil
	}
	return released, "", nil
}

// loadCheckpoints gives nil for each that is unreadable.
func loadCheckpoints(ctx context.Context, from store, names []string) ([]*checkpoint, error) {
	return mapParallel(ctx, names, func(ctx context.Context, name string) (*checkpoint, error) {
		stored, _, err := from.load(ctx, name)
		if isUnreadable(err) {
			return nil, nil
		}
		return &stored, err
	})
}

// store is a container with the job's documents.
type store interface {
	prepare(ctx context.Context) (notice string, err error)
	// checkPrivate returns a [Problem] if the container allows anonymous reads.
	checkPrivate(ctx context.Context) error
	// A checkpoint's name is RULE/HASH, or RULE in version 1.
	load(ctx context.Context, name string) (checkpoint, state.Revision, error)
	save(ctx context.Context, name string, c checkpoint, from state.Revision) (state.Revision, error)
	checkpointNames(ctx context.Context) ([]string, error)
	loadRetentions(ctx context.Context, name string) (retentions, state.Revision, error)
	saveRetentions(ctx context.Context, name string, r retentions, from state.Revision) (state.Revision, error)
	record(ctx context.Context, outcome Outcome) error
	// manualRuns leaves out the documents that cannot be read.
	manualRuns(ctx context.Context) ([]Outcome, error)
	Close()
}

type blobStore struct {
	*state.Store
	// account is the store's account, for reading the container's access level.
	account archiveAccount
	// setting names the account, unless that is AzureWebJobsStorage.
	setting string
}

// locate adds the setting to a failure.
func (b blobStore) locate(err error) error {
	if err == nil || fault.Is(err, fault.Settings) {
		return err
	}
	failure := *fault.Of(err)
	failure.Setting = b.setting
	return &failure
}

func (b blobStore) prepare(ctx context.Context) (string, error) {
	notice, err := b.Prepare(ctx)
	return notice, b.locate(err)
}

func (b blobStore) checkPrivate(ctx context.Context) error {
	switch public, err := b.account.Container(state.Container).IsPublic(ctx); {
	case err != nil:
		failure := *fault.Of(err)
		failure.Service = storeService
		return b.locate(&failure)
	case public:
		return &Problem{
			Cause:  PublicCheckpoints,
			Detail: "the container " + state.Container + " allows anonymous reads, so anyone could read the row keys in a checkpoint",
			Fix:    "set its access level to private, in the account of " + cmp.Or(b.setting, storage.HostAccountSetting),
		}
	default:
		return nil
	}
}

func (b blobStore) Close() {
	b.Store.Close()
	b.account.Close()
}

func (b blobStore) load(ctx context.Context, name string) (checkpoint, state.Revision, error) {
	stored, revision, err := state.Load[checkpoint](ctx, b.Store, rulesFolder+name+extension)
	return stored, revision, b.locate(err)
}

func (b blobStore) save(ctx context.Context, name string, c checkpoint, from state.Revision) (state.Revision, error) {
	revision, err := state.Save(ctx, b.Store, rulesFolder+name+extension, c, from)
	return revision, b.locate(err)
}

func (b blobStore) checkpointNames(ctx context.Context) (names []string, err error) {
	for blob, err := range b.Names(ctx, rulesFolder) {
		if err != nil {
			return nil, b.locate(err)
		}
		name, isDocument := strings.CutSuffix(strings.TrimPrefix(blob, rulesFolder), extension)
		if isDocument && ruleName.MatchString(ruleOf(name)) {
			names = append(names, name)
		}
	}
	return names, nil
}

func ruleOf(checkpointName string) string {
	rule, _, _ := strings.Cut(checkpointName, "/")
	return rule
}

func (b blobStore) loadRetentions(ctx context.Context, name string) (retentions, state.Revision, error) {
	stored, revision, err := state.Load[retentions](ctx, b.Store, name)
	return stored, revision, b.locate(err)
}

func (b blobStore) saveRetentions(ctx context.Context, name string, r retentions, from state.Revision) (state.Revision, error) {
	revision, err := state.Save(ctx, b.Store, name, r, from)
	return revision, b.locate(err)
}

func (b blobStore) record(ctx context.Context, outcome Outcome) error {
	return b.locate(Record(ctx, b.Store, outcome))
}

func (b blobStore) manualRuns(ctx context.Context) (outcomes []Outcome, err error) {
	for run, err := range state.ReadEach(b.Names(ctx, manualFolder), func(name string) (manualRun, error) {
		run, _, err := state.Load[manualRun](ctx, b.Store, name)
		return run, err
	}) {
		if err != nil && !isUnreadable(err) {
			return nil, b.locate(err)
		}
		if run.Version > 0 {
			outcomes = append(outcomes, run.LastRun)
		}
	}
	return outcomes, nil
}

func isUnreadable(err error) bool {
	return fault.Is(err, fault.Unreadable) || fault.Is(err, state.NewerFormat)
}

// manualRun is what is stored of a table's last run by hand.
type manualRun struct {
	Version int     `json:"version"`
	LastRun Outcome `json:"last_run"`
}

func (manualRun) FormatVersion() int { return formatVersion }

// Record keeps the outcome of a run by hand for `sexton status`, even if ctx has ended.
func Record(ctx context.Context, store *state.Store, outcome Outcome) error {
	name := path.Join(manualFolder, archive.FolderOf(outcome.Endpoint), strings.ToLower(outcome.Table)+extension)
	return state.Update(context.WithoutCancel(ctx), store, name, func(run *manualRun) {
		*run = manualRun{Version: formatVersion, LastRun: outcome}
	})
}
