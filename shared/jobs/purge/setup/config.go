// Package setup wires the purge: it reads the job's settings, opens its clients,
// and checks both for `sexton doctor`.
package setup

import (
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"sexton/shared/azure/bus"
	"sexton/shared/core/config"
	"sexton/shared/durable/deletions"
	"sexton/shared/durable/payload"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge"
)

// Name is the job's name.
const Name = "purge"

const (
	scheduleSetting = "PURGE_SCHEDULE"
	everyMinute     = "0 * * * * *"
	badSchedule     = "must be an NCRONTAB schedule, such as `" + everyMinute + "` for every minute"
)

// hubSettings names the settings that can be given for one hub.
var hubSettings = slices.Concat(scheduler.SettingNames, payload.SettingNames, purge.SettingNames)

// Settings names every setting that only this job reads. A * stands for a hub's name.
var Settings = func() []string {
	names := slices.Concat(hubSettings, bus.SettingNames, []string{scheduleSetting, deletions.KeepDaysSetting})
	for _, name := range hubSettings {
		names = append(names, hubPrefix("*")+name)
	}
	return names
}()

// Config is the purge's settings, in the parts that commands can use alone.
type Config struct {
	// Hubs is never empty: without HUBS__ settings it is the hub of the plain ones.
	Hubs []HubConfig
	// KeepDays is how long the record of deletes is kept.
	KeepDays config.Part[int]
	// Only names the one hub that the session's commands work on. Empty is all.
	Only string
	// MaxDeletes ends [Session.RunOnce] after that many blobs. Zero is no limit.
	MaxDeletes int
	// MaxOutage is how long [Session.RunOnce] waits for a service that is busy or down.
	MaxOutage time.Duration
	// Notify, if set, is told when a command makes Sexton's container.
	Notify func(notice string)

	// shared has the rates that hold for all hubs in sum.
	shared purge.Settings
	// statesDelete says that the plain settings have PAYLOAD_UNMARKED=delete.
	statesDelete bool
	// usesQueues tells the functions' settings from those of `sexton run` and `sexton drain`.
	usesQueues bool
	queues     config.Part[bus.Settings]
	// schedule has a value even beside an error, so that the error is logged again and again.
	schedule    config.Part[cron.Schedule]
	hasSchedule bool
}

// Configured reports whether the job is on. The queues and the schedule do not
// count: the host needs them to load the functions of an app that does not purge.
func Configured(settings config.Settings) bool {
	r := settings.Reader()
	return r.Has(scheduler.ConnectionSetting, scheduler.TaskHubSetting) || payload.HasSettings(r) || purge.HasSettings(r) || bus.HasConnection(r) ||
		len(settings.Groups(hubsFamily)) > 0
}

// Read reads the settings and opens nothing. The error names every problem, and
// the parts that have none can be used all the same.
func Read(settings config.Settings) (*Config, error) {
	r := settings.Reader()
	c := &Config{
		Hubs:         readHubs(settings),
		shared:       purge.ReadSettings(r),
		statesDelete: payload.ReadUnmarkedPolicy(r) == payload.DeleteUnmarked,
		MaxOutage:    purge.DefaultMaxOutage,
		KeepDays:     config.ReadPart(settings, deletions.ReadKeepDays),
		usesQueues:   bus.HasConnection(r) || r.Has(bus.DeletesQueueSetting, bus.ResultsQueueSetting),
		queues:       config.ReadPart(settings, bus.ReadSettings),
		schedule:     config.ReadPart(settings, readSchedule),
		hasSchedule:  r.Has(scheduleSetting),
	}
	return c, c.err(c.Hubs)
}

// err names every problem of the app and of those hubs.
func (c *Config) err(hubs []HubConfig) error {
	var errs []error
	for _, hub := range hubs {
		errs = append(errs, c.pipelineErr(hub))
	}
	if c.usesQueues {
		errs = append(errs, c.queues.Err)
	}
	// The Functions host knows no default.
	if c.usesQueues && !c.hasSchedule {
		errs = append(errs, &config.Error{Problems: []config.Problem{{Setting: scheduleSetting, Text: badSchedule}}})
	}
	return config.Join(append(errs, c.schedule.Err)...)
}

// Picked returns the hubs that [Config.Only] picks, even if none of them can run.
func (s *Session) Picked() ([]*Hub, error) { return s.Select(s.config.Only) }

// HasSchedule reports whether PURGE_SCHEDULE is set, and what is wrong with it.
func (s *Session) HasSchedule() (bool, error) { return s.config.hasSchedule, s.config.schedule.Err }

func (c *Config) pipelineErr(hub HubConfig) error {
	// Without any account, the payload account's problem says it all.
	if hub.Documents.Value.Setting == "" {
		return config.Join(hub.Err(), c.KeepDays.Err)
	}
	return config.Join(hub.Err(), c.KeepDays.Err, hub.Documents.Err)
}

func readSchedule(r *config.Reader) cron.Schedule {
	parser := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)
	text := r.String(scheduleSetting, everyMinute)
	// The library would take TZ= as a time zone, which the host does not.
	if !strings.Contains(text, "=") {
		if schedule, err := parser.Parse(text); err == nil {
			return schedule
		}
	}
	r.Reject(scheduleSetting, badSchedule)
	return cron.Every(time.Minute)
}
