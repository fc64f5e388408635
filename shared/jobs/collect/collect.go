// Package collect deletes the payload blobs that nothing refers to and no tombstone
// names. It has no settings of its own: hubs, container and ownership are the purge's.
//
//	collect.go  read the settings and open the clients
//	plan.go     the first pass, which writes its orphans to a file
//	apply.go    the second pass, and the checks before any delete
//	delete.go   the deletes, in batches, within a budget and a rate
//	signs.go    the signs of a hub that is not configured
//	status.go   the last collection of each container
//
// Package scan decides what is an orphan, and package planfile owns the plan's file.
package collect

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sexton/shared/azure/state"
	"sexton/shared/azure/storage"
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/core/pace"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/collect/scan"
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
	return &Config{hubs: hubs.All, keepDays: hubs.KeepDays.Value}, nil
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
func (c *Config) HubNames() []string { return hub.Names(c.hubs) }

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
			return !first.SameContainer(other) || first.Unmarked != other.Unmarked || !slices.Equal(first.ExtraMarkers, other.ExtraMarkers)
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

// Operator is whoever runs the job.
type Operator interface {
	// Say tells what the operator should know beside a result.
	Say(text string)
	// Debug gets the failures that are not returned as an error.
	Debug(errs ...error)
}

// Job is one container, and the clients of every hub.
type Job struct {
	// Hub is the one whose settings gave the container.
	Hub hub.Config
	// Progress is where the pass that is under way stands.
	Progress scan.Progress

	operator Operator
	keepDays int
	payloads *payload.Store
	clients  []*scheduler.Client
	// stores has Sexton's documents. The first is the one that is written to.
	stores []*state.Store
	// source gets a spool for each pass.
	source scan.Source
}

// Open returns the job for the container of the hub with that id. It sends no request.
// The scheduler rate is in calls a second, and zero is no limit.
func (c *Config) Open(hubID string, schedulerRate int, operator Operator) (*Job, error) {
	picked := slices.IndexFunc(c.hubs, func(hub hub.Config) bool { return hub.ID() == hubID })
	if picked < 0 {
		return nil, scan.ErrOtherHubs
	}
	here := c.hubs[picked].Payloads.Value
	// Any hub of this container may have live blobs in additional accounts of its own.
	for i, hub := range c.hubs {
		if other := hub.Payloads.Value; i != picked && here.SameContainer(other) {
			here.Accounts = slices.Concat(here.Accounts, other.Accounts[1:])
		}
	}
	payloads, err := payload.Open(here, storage.ClientOptions(deletesAtOnce))
	if err != nil {
		return nil, err
	}
	j := &Job{Hub: c.hubs[picked], operator: operator, keepDays: c.keepDays, payloads: payloads}
	j.source = scan.Source{Account: here.Accounts[0].Endpoint.String(), ContainerName: here.Container, Container: payloads, Progress: &j.Progress}
	for _, place := range j.Hub.Places() {
		store, err := place.Open()
		if err != nil {
			j.Close()
			return nil, err
		}
		j.stores = append(j.stores, store)
	}
	limiter := pace.Limiter(schedulerRate, 1)
	for _, hub := range c.hubs {
		client, err := scheduler.New(hub.Scheduler.Value)
		if err != nil {
			j.Close()
			return nil, &scan.Error{Hub: hub.Name, Err: err}
		}
		j.clients = append(j.clients, client)
		j.source.Hubs = append(j.source.Hubs, scan.Hub{Ref: hub.Ref(), WritesHere: here.SameContainer(hub.Payloads.Value), Reader: client.Reader(limiter)})
	}
	return j, nil
}

// Target names the container.
func (j *Job) Target() string { return j.source.Account + "/" + j.source.ContainerName }

// Close closes the clients.
func (j *Job) Close() {
	for _, client := range j.clients {
		client.Close()
	}
	for _, store := range j.stores {
		store.Close()
	}
	j.payloads.Close()
}

// goOnAfter tells the operator of a failure that does not stop the run. The format has one verb, for the failure.
func (j *Job) goOnAfter(err error, format string) {
	j.operator.Debug(err)
	j.operator.Say(fmt.Sprintf(format, fault.Of(err)))
}
