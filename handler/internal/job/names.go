package job

import (
	"context"
	"slices"

	"sexton/shared/azure/host"
	"sexton/shared/azure/storage"
	"sexton/shared/core/config"
	"sexton/shared/core/metrics"
)

// StatusKeySetting is the key that `sexton run` asks of callers of /api/status.
const StatusKeySetting = "SEXTON_STATUS_KEY"

// knownNames lists every setting that Sexton or the host reads for it.
func (s Set) knownNames() []string {
	names := append(pauseSettings([]string{"status"}), StatusKeySetting)
	for _, job := range s {
		names = append(names, job.Describe().reads()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// reads lists the job's own settings, and the shared ones that bear on it.
func (d Description) reads() []string {
	names := slices.Concat(d.Settings, pauseSettings(d.FunctionNames))
	if d.Section != "" {
		names = append(names, config.FileSetting)
	}
	if !d.NoDocuments {
		names = append(names, storage.HostAccountSettings...)
	}
	return names
}

func pauseSettings(functions []string) (names []string) {
	for _, function := range functions {
		names = append(names, "AzureWebJobs_"+function+"_Disabled", "AzureWebJobs."+function+".Disabled")
	}
	return names
}

// Unknown names each setting that looks like Sexton's, but is not.
func (s Set) Unknown(settings config.Settings) []config.Problem {
	return settings.Unknown(s.knownNames())
}

// Refusal returns a [*config.Error] if the job would otherwise work under a default that
// the operator meant to change: by a near miss of a name, or by a pause with a misspelt value.
func (s Set) Refusal(job Job, settings config.Settings) error {
	r, description := settings.Reader(), job.Describe()
	for _, problem := range settings.NearMisses(s.knownNames(), description.reads()) {
		r.Reject(problem.Setting, problem.Text)
	}
	for _, name := range pauseSettings(description.FunctionNames) {
		r.Bool(name)
	}
	return r.Err()
}

// isOn counts a misspelt switch, so that the job fails and is not taken to be off.
func (s Set) isOn(job Job, settings config.Settings) bool {
	return job.Configured(settings) || len(settings.NearMisses(s.knownNames(), []string{job.Describe().Switch})) > 0
}

// refused is a session that does no work. Its checks, which only read, are still made.
type refused struct {
	Session
	functions []string
	err       error
}

func (r refused) Functions() ([]host.Function, error)    { return nil, r.err }
func (r refused) Status(context.Context) (Report, error) { return nil, r.err }
func (refused) Metrics(*metrics.Job)                     {}

// Timers gives the job's first function a timer that logs the error again and again.
func (r refused) Timers() ([]Timer, error) {
	if len(r.functions) == 0 {
		return nil, nil
	}
	return []Timer{EveryFiveMinutes(host.Function{Name: r.functions[0]}, r.err)}, nil
}
