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
)

// Job is one of Sexton's jobs.
type Job interface {
	Describe() Description
	// Configured reports whether the settings turn the job on.
	Configured(config.Settings) bool
	// Open sends no request. Wrong settings fail the session's methods.
	Open(config.Settings, *slog.Logger) Session
}

// Narrowed is a job with flags that narrow a command of all jobs, as --hub does.
type Narrowed interface {
	// WithFlags adds the flags, and returns the job that they will narrow.
	WithFlags(*pflag.FlagSet) Job
}

// Description is what holds of a job under any settings.
type Description struct {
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
}

// Session is an open job, which keeps its clients until it is closed.
type Session interface {
	Functions() ([]host.Function, error)
	// Status reads the job's part of `sexton status`, or nil if it has none.
	// It is asked even while the job is off.
	Status(context.Context) (Report, error)
	// Check makes the job's checks for `sexton doctor`.
	Check(context.Context) []doctor.Finding
	Close()
}

// Report is the result of a command. With --json it is printed as JSON.
type Report interface {
	// WriteText separates the columns of a table by tabs.
	WriteText(io.Writer)
}

// Set is all jobs, in the order in which they are shown.
type Set []Job

// SetOf returns the jobs as a Set.
func SetOf[J Job](jobs []J) Set {
	set := make(Set, len(jobs))
	for i, job := range jobs {
		set[i] = job
	}
	return set
}

// WithFlags returns the jobs as their flags, which it adds, will narrow them.
func (s Set) WithFlags(flags *pflag.FlagSet) Set {
	narrowed := slices.Clone(s)
	for i, job := range s {
		if job, ok := job.(Narrowed); ok {
			narrowed[i] = job.WithFlags(flags)
		}
	}
	return narrowed
}

// Opened is a job with its session.
type Opened struct {
	Description
	Session
	// On says that the job is configured.
	On bool
}

// Sessions is all jobs, open.
type Sessions []Opened

// Open opens every job. One that [Set.Refusal] stops fails all of its work.
func (s Set) Open(settings config.Settings, log *slog.Logger) Sessions {
	sessions := make(Sessions, len(s))
	for i, job := range s {
		opened := Opened{Description: job.Describe(), Session: job.Open(settings, log), On: s.isOn(job, settings)}
		if err := s.Refusal(job, settings); err != nil && opened.On {
			opened.Session = refused{Session: opened.Session, functions: opened.FunctionNames, err: err}
		}
		sessions[i] = opened
	}
	return sessions
}

// Close closes every session.
func (s Sessions) Close() {
	for _, session := range s {
		session.Close()
	}
}
