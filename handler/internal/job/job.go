// Package job is what the command line and the server know of Sexton's jobs,
// and what they do alike for all of them.
package job

import (
	"context"
	"io"
	"log/slog"
	"slices"

	"github.com/spf13/pflag"

	"sexton/shared/azure/host"
	"sexton/shared/core/config"
	"sexton/shared/core/doctor"
	"sexton/shared/core/metrics"
)

// Job is one of Sexton's jobs. It needs a Name, and sets only the other fields that it has.
type Job struct {
	Name string
	// FunctionNames are served even while the job is off or its settings are wrong.
	FunctionNames []string
	// Settings names the settings that the job reads.
	Settings []string
	// Section is the job's key in sexton.yaml, if it has one.
	Section string
	// Switch is the setting that turns the job on, if the others do not.
	Switch string
	// NoDocuments says that the job keeps nothing in AzureWebJobsStorage.
	NoDocuments bool

	// Configured reports whether the settings turn the job on. Without it, the job has only commands and a status.
	Configured func(config.Settings) bool
	// Places tells what the settings point the job at.
	Places func(config.Settings) Places
	// Open returns the job's parts. It sends no request.
	Open func(config.Settings, *slog.Logger) Parts
	// WithFlags adds flags that narrow a command of all jobs, as --hub does, and returns the job that they will narrow.
	WithFlags func(*pflag.FlagSet) Job
}

// Parts is what a job can do under its settings. Each is optional, and fails only with the
// problems of the settings that it needs.
type Parts struct {
	// Functions returns the job's functions for the Functions host.
	Functions func() ([]host.Function, error)
	// Timers returns its work for `sexton run`. The error is a wrong flag, and stops
	// that command. Wrong settings belong in [Timer.Err].
	Timers func() ([]Timer, error)
	// Metrics declares what the timers count. It is called before their first run.
	Metrics func(*metrics.Job)
	// Status reads the job's part of `sexton status`, or nil. It is asked even while the job is off.
	Status func(context.Context) (Report, error)
	// Check makes the job's checks for `sexton doctor`.
	Check func(context.Context) []doctor.Finding
	Close func()
}

// Report is the result of a command. With --json it is printed as JSON.
type Report interface {
	// WriteText separates the columns of a table by tabs.
	WriteText(io.Writer)
}

// Set is all jobs, in the order in which they are shown.
type Set []Job

// WithFlags returns the jobs as their flags, which it adds, will narrow them.
func (s Set) WithFlags(flags *pflag.FlagSet) Set {
	narrowed := slices.Clone(s)
	for i, job := range s {
		if job.WithFlags != nil {
			narrowed[i] = job.WithFlags(flags)
		}
	}
	return narrowed
}

// Opened is a job with its parts.
type Opened struct {
	Job
	Parts
	// On says that the job is configured.
	On bool
}

// Sessions is all jobs, open.
type Sessions []Opened

// Open opens every job. One that [Set.Refusal] stops fails all of its work.
func (s Set) Open(settings config.Settings, log *slog.Logger) Sessions {
	sessions := make(Sessions, len(s))
	for i, job := range s {
		opened := Opened{Job: job, On: s.isOn(job, settings)}
		if job.Open != nil {
			opened.Parts = job.Open(settings, log)
		}
		if err := s.Refusal(job, settings); err != nil && opened.On {
			opened.refuse(err)
		}
		sessions[i] = opened
	}
	return sessions
}

// Close closes every session.
func (s Sessions) Close() {
	for _, session := range s {
		if session.Close != nil {
			session.Close()
		}
	}
}
