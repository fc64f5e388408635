package job

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"sexton/shared/azure/host"
	"sexton/shared/core/parallel"
)

// Status has a section for each job that has something to show.
type Status []statusSection

type statusSection struct {
	job    string
	report Report
	err    error
}

// Status reads the jobs side by side, so that a store that hangs or fails hides no other.
func (s Sessions) Status(ctx context.Context) Status {
	reports, errs := parallel.Map(s, len(s), func(session Opened) (Report, error) {
		if session.Status == nil {
			return nil, nil
		}
		return session.Status(ctx)
	})
	var sections Status
	for i, report := range reports {
		if errs[i] != nil {
			report = unreadStatus{Error: host.ErrorText(errs[i])}
		}
		if report != nil {
			sections = append(sections, statusSection{job: s[i].Name, report: report, err: errs[i]})
		}
	}
	return sections
}

// Errs has each section's error, or nil if it could be read.
func (s Status) Errs() (errs []error) {
	for _, section := range s {
		errs = append(errs, section.err)
	}
	return errs
}

// MarshalJSON gives an object with a key for each job.
func (s Status) MarshalJSON() ([]byte, error) {
	byJob := map[string]Report{}
	for _, section := range s {
		byJob[section.job] = section.report
	}
	return json.Marshal(byJob)
}

// WriteText implements [Report].
func (s Status) WriteText(w io.Writer) {
	if len(s) == 0 {
		fmt.Fprintln(w, "No job has run yet.")
	}
	for i, section := range s {
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintln(w, strings.ToUpper(section.job))
		section.report.WriteText(w)
	}
}

type unreadStatus struct {
	Error string `json:"error"`
}

func (u unreadStatus) WriteText(w io.Writer) { fmt.Fprintln(w, "Cannot be read:", u.Error) }
