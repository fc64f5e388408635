package job

import (
	"context"
	"slices"

	"sexton/shared/azure/host"
	"sexton/shared/azure/storage"
	"sexton/shared/core/config"
)

// StatusKeySetting is the key that `sexton run` asks of callers of /api/status.
const StatusKeySetting = "SEXTON_STATUS_KEY"

// knownNames lists every setting that Sexton or the host reads for it.
func (s Set) knownNames() []string {
	names := append(pauseSettings([]string{"status"}), StatusKeySetting)
	for _, job := range s {
		names = append(names, job.reads()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// reads lists the job's own settings, and the shared ones that bear on it.
func (job Job) reads() []string {
	names := slices.Concat(job.Settings, pauseSettings(job.FunctionNames))
	if job.Section != "" {
		names = append(names, config.FileSetting)
	}
	if !job.NoDocuments {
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
	r := settings.Reader()
	for _, problem := range settings.NearMisses(s.knownNames(), job.reads()) {
		r.Reject(problem.Setting, problem.Text)
	}
	for _, name := range pauseSettings(job.FunctionNames) {
		r.Bool(name)
	}
	return r.Err()
}

// isOn counts a misspelt switch, so that the job fails and is not taken to be off.
func (s Set) isOn(job Job, settings config.Settings) bool {
	return job.isConfigured(settings) || len(settings.NearMisses(s.knownNames(), []string{job.Switch})) > 0
}

func (job Job) isConfigured(settings config.Settings) bool {
	return job.Configured != nil && job.Configured(settings)
}

// refuse fails all of a job's work. Its checks, which only read, are still made.
func (o *Opened) refuse(err error) {
	o.Functions = func() ([]host.Function, error) { return nil, err }
	o.Status = func(context.Context) (Report, error) { return nil, err }
	o.Metrics = nil
	if o.Timers != nil {
		// The job's first function logs the error again and again.
		o.Timers = func() ([]Timer, error) {
			return []Timer{EveryFiveMinutes(host.Function{Name: o.FunctionNames[0]}, err)}, nil
		}
	}
}
