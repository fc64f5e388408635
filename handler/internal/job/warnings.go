package job

import (
	"errors"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"sexton/shared/core/config"
	"sexton/shared/core/doctor"
)

const (
	namesCheck doctor.Check = "settings.names"
	fileCheck  doctor.Check = "settings.config_file"
)

// Findings fails each setting that stops a job, and warns of what else the
// operator has set or written that has no effect.
func (s Set) Findings(settings config.Settings) []doctor.Finding {
	var findings []doctor.Finding
	const rename = "correct it, or remove it"
	stopping, stopped := []config.Problem{}, map[config.Problem][]string{}
	for _, job := range s {
		if refusal, ok := errors.AsType[*config.Error](s.Refusal(job, settings)); ok {
			for _, problem := range refusal.Problems {
				if stopped[problem] == nil {
					stopping = append(stopping, problem)
				}
				stopped[problem] = append(stopped[problem], job.Name)
			}
		}
	}
	for _, problem := range stopping {
		findings = append(findings, namesCheck.Fail(problem.Setting+" "+problem.Text, rename+"; until then it stops "+english.WordSeries(stopped[problem], "and")))
	}
	for _, problem := range s.Unknown(settings) {
		if stopped[problem] == nil {
			findings = append(findings, namesCheck.Warn(problem.Setting+" "+problem.Text, rename))
		}
	}
	needsFile := slices.ContainsFunc(s, func(job Job) bool { return job.Section != "" && job.isConfigured(settings) })
	if missing := config.MissingFile(settings.Reader().File()); missing != "" && needsFile {
		findings = append(findings, fileCheck.Warn(missing, "sweep rules and erasure types come from that file; put it there, or name it in SEXTON_CONFIG"))
	}
	for _, job := range s {
		if unused := s.unusedConfig(job, settings); job.Switch != "" && !job.isConfigured(settings) && len(unused) > 0 {
			findings = append(findings, doctor.Check(job.Name+".settings").Warn(
				"the "+job.Name+" job is off, so this has no effect: "+strings.Join(unused, ", "), "set "+job.Switch+" to turn the job on"))
		}
	}
	return findings
}

// unusedConfig lists what is given that no other job reads.
func (s Set) unusedConfig(off Job, settings config.Settings) []string {
	r := settings.Reader()
	unused := slices.DeleteFunc(slices.Clone(off.Settings), func(name string) bool {
		return !r.Has(name) || slices.ContainsFunc(s, func(other Job) bool {
			return other.Name != off.Name && slices.Contains(other.Settings, name)
		})
	})
	if off.Section != "" && r.HasSection(off.Section) {
		unused = append(unused, "`"+off.Section+":` in "+r.File())
	}
	return unused
}
