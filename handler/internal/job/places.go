package job

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"sexton/shared/azure/storage"
	"sexton/shared/core/config"
)

// Place is a hub, account or database that settings point a job at.
type Place struct {
	// Kind is its word in a message, such as "task hub".
	Kind string
	// ID is the same for all ways to name one place. It is never shown.
	ID string
	// Settings are those that can name it.
	Settings []string
}

// Places holds each place under the part that it plays, such as a hub's payload account.
type Places map[string]Place

// Redirects names each setting of the environment that points a job at another
// place than the file alone does. The file's other settings were not written for that place.
func (s Set) Redirects(environment, file config.Settings) (redirects []string) {
	alone, merged, r := s.places(file), s.places(environment.Over(file)), environment.Reader()
	named := map[string]bool{}
	for _, part := range slices.Sorted(maps.Keys(alone)) {
		place, found := merged[part]
		if !found || place.ID == alone[part].ID {
			continue
		}
		for _, setting := range place.Settings {
			if r.Has(setting) && !named[setting] {
				named[setting], redirects = true, append(redirects, strings.Trim(strconv.Quote(setting), `"`)+" names another "+place.Kind)
			}
		}
	}
	return redirects
}

func (s Set) places(settings config.Settings) Places {
	places := Places{}
	if account, set := storage.ReadHostAccount(settings.Reader()); set {
		ways := slices.DeleteFunc(slices.Clone(storage.HostAccountSettings), func(name string) bool { return strings.HasSuffix(name, "__clientId") })
		places[storage.HostAccountSetting] = AccountPlace(account, ways...)
	}
	for _, job := range s {
		if job.Places != nil {
			maps.Copy(places, job.Places(settings))
		}
	}
	return places
}

// AccountPlace is the place of a storage account, which one of the settings has named.
func AccountPlace(account storage.Account, settings ...string) Place {
	return Place{Kind: "account", ID: account.Endpoint.Host + account.Endpoint.Path, Settings: settings}
}

// AddAccounts adds the account under a prefix such as TABLE_STORAGE, and each named one beside it.
func (p Places) AddAccounts(settings config.Settings, family string, service storage.Service) {
	for name := range settings.WithPrefix(family + "_") {
		for _, way := range []string{"_CONNECTION_STRING", "_ACCOUNT_URI"} {
			if prefix, found := strings.CutSuffix(name, way); found {
				p[prefix] = AccountPlace(storage.ReadAccount(settings.Reader(), prefix, service), name)
			}
		}
	}
}
