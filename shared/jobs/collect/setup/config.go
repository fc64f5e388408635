// Package setup wires the collector. It has no settings of its own: hubs,
// container and ownership are the purge's.
package setup

import (
	"regexp"
	"slices"
	"strings"

	"sexton/shared/core/config"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
)

// Name is the job's name.
const Name = "collect"

// The rates unless others are named.
const (
	// DefaultSchedulerRate is in calls a second, for all hubs together.
	DefaultSchedulerRate = 100
	// DefaultDeleteRate is a quarter of what a storage account serves a second.
	DefaultDeleteRate = 5000
)

// Config is the settings that the collector reads.
type Config struct {
	// SchedulerRate is in calls a second. Zero is no limit.
	SchedulerRate int
	// Notify gets what the operator should know beside a result. It may be nil.
	Notify func(string)

	hubs     []hub.Config
	keepDays int
}

// Read reads the settings and opens nothing. It fails if any hub's are wrong
// or would be ignored, since that hub may refer to any blob.
func Read(settings config.Settings) (*Config, error) {
	hubs := hub.Read(settings)
	problems := []error{checkNoHubIsIgnored(settings, hubs.All), hubs.KeepDays.Err}
	for _, hub := range hubs.All {
		problems = append(problems, hub.Err())
	}
	if err := config.Join(problems...); err != nil {
		return nil, err
	}
	return &Config{SchedulerRate: DefaultSchedulerRate, hubs: hubs.All, keepDays: hubs.KeepDays.Value}, nil
}

var (
	hubSettingName  = regexp.MustCompile(`^(HUBS[^A-Z]|HUB__|PAYLOAD_)|TASK.?HUB|DURABLE.?TASK|(SCHEDULER|DTS).?CONN`)
	hubSettingValue = regexp.MustCompile(`(?i)(^|;)\s*(TaskHub\s*=|Endpoint\s*=[^;]*\.durabletask\.)`)
	hubField        = regexp.MustCompile(`(?i)(^|;)[^;=]*hub[^;=]*=`)
)

// checkNoHubIsIgnored refuses what the purge only passes over. An ignored hub
// costs the purge nothing, but here its live blobs would look like orphans.
func checkNoHubIsIgnored(settings config.Settings, hubs []hub.Config) error {
	r := settings.Reader()
	for _, name := range settings.UnknownLike(hub.SettingNames, hubSettingName, hubSettingValue) {
		r.Reject(name, "looks meant for a hub, but is not a setting that Sexton knows. A hub that is not scanned would lose live blobs; correct it or unset it")
	}
	const connection = scheduler.ConnectionSetting
	isPlain := func(hub hub.Config) bool { return hub.Setting(connection) == connection }
	inherits := func(hub hub.Config) bool { return !r.Has(hub.Setting(connection)) }
	switch {
	case !r.Has(connection) || slices.ContainsFunc(hubs, isPlain):
	case hubField.MatchString(r.String(connection, "")):
		r.Reject(connection, "has a field that looks meant for a task hub, but names none; write TaskHub=NAME, or remove the field")
	case !slices.ContainsFunc(hubs, inherits):
		r.Reject(connection, "names no task hub, and no hub under HUBS__ uses it; add TaskHub=NAME or set "+scheduler.TaskHubSetting+", or unset it")
	}
	return r.Err()
}

// HubNames lists the configured hubs.
func (c *Config) HubNames() (names []string) {
	for _, hub := range c.hubs {
		names = append(names, hub.Name)
	}
	return names
}

// Setting returns the name under which the hub of that name has a setting of its own.
func (c *Config) Setting(hubName, name string) string {
	if i := slices.IndexFunc(c.hubs, func(h hub.Config) bool { return h.Name == hubName }); i >= 0 {
		return c.hubs[i].Setting(name)
	}
	return name
}

// Pick returns the id of the hub of that name. An empty name will do where
// all hubs have the same container and the same rule of ownership.
func (c *Config) Pick(name string) (id string, found bool) {
	if name == "" {
		first := c.hubs[0].Payloads.Value
		differ := slices.ContainsFunc(c.hubs, func(hub hub.Config) bool {
			other := hub.Payloads.Value
			return !sameContainer(first, other) || first.Unmarked != other.Unmarked || !slices.Equal(first.ExtraMarkers, other.ExtraMarkers)
		})
		return c.hubs[0].ID(), !differ
	}
	for _, hub := range c.hubs {
		if strings.EqualFold(hub.Name, strings.TrimSpace(name)) {
			return hub.ID(), true
		}
	}
	return "", false
}

func accountOf(settings payload.Settings) string { return settings.Accounts[0].Endpoint.String() }

func sameContainer(a, b payload.Settings) bool {
	return accountOf(a) == accountOf(b) && a.Container == b.Container
}
