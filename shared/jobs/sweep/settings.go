package sweep

import (
	"slices"
	"time"

	"sexton/shared/azure/state"
	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
)

// BudgetSetting limits the duration of one scheduled invocation.
const BudgetSetting = "SWEEP_RUN_BUDGET"

// The timer fires every five minutes, and host.json lets an invocation run for ten.
const (
	defaultBudget = 4 * time.Minute
	maxBudget     = 9 * time.Minute
)

// Configured reports whether there is a rule, valid or not, or a setting of the job.
func Configured(settings config.Settings) bool {
	r := settings.Reader()
	return len(ReadRules(r)) > 0 || r.Err() != nil || r.Has(BudgetSetting) || storage.HasAccount(r, table.Settings)
}

// ReadBudget reads [BudgetSetting].
func ReadBudget(r *config.Reader) time.Duration {
	return r.Duration(BudgetSetting, defaultBudget, maxBudget)
}

// NeedsTableAccount reports whether no rule can run without TABLE_STORAGE_*.
func NeedsTableAccount(rules []Rule) bool {
	return len(rules) > 0 && !slices.ContainsFunc(rules, func(rule Rule) bool { return rule.account != "" })
}

// readPlace returns where the rules of a table account keep their documents.
func readPlace(settings config.Settings, account string) (state.Place, error) {
	r := settings.Reader()
	if host := state.ReadPlace(r, state.Place{}); host.Setting != "" {
		return host, r.Err()
	}
	blobs, setting, known := storage.ReadBlobServiceOf(r, settingsOf(table.Settings, account))
	if r.Err() == nil && !known {
		r.Reject(storage.HostAccountSetting, "is not set, and "+setting+" names no Blob endpoint; set it, since scheduled sweeps keep their checkpoints in Blob Storage")
	}
	return state.Place{Account: blobs, Setting: setting}, r.Err()
}

// CheckPlaces returns an error if AzureWebJobsStorage is wrong, or if no rule
// has a place for its documents. Otherwise a rule without one fails only itself.
func CheckPlaces(settings config.Settings, rules []Rule) error {
	r := settings.Reader()
	if _, set := storage.ReadHostAccount(r); set {
		return r.Err()
	}
	var errs []error
	for _, rule := range rules {
		_, err := readPlace(settings, rule.account)
		if err == nil {
			return nil
		}
		errs = append(errs, err)
	}
	return config.Join(errs...)
}
