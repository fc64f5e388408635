package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/fatih/color"
	"github.com/spf13/cobra"

	"sexton/handler/internal/job"
	"sexton/shared/core/config"
	"sexton/shared/core/doctor"
	"sexton/shared/core/progress"
)

const doctorName = "doctor"

func (a *App) doctorCommand() *cobra.Command {
	var jobs job.Set
	cmd := &cobra.Command{
		Use:   doctorName,
		Short: "Check the settings, credentials and services, and name each fix",
		Long: `Doctor checks every job that has settings, as far as reading can. It changes nothing.
It checks with your credentials, which may not be those of the Functions app.

A check that cannot be made is unknown, never passed. The exit code is 1 if a check
failed; warnings and unknowns leave it 0.`,
		Example: "  sexton doctor\n  sexton doctor --json | jq '.findings[] | select(.verdict != \"passed\")'",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			result := doctorReport{Findings: a.diagnose(cmd.Context(), jobs)}
			for _, finding := range result.Findings {
				a.Debug(finding.Err)
			}
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			result.OK = result.count(doctor.Failed) == 0
			if err := a.Print(result); err != nil || result.OK {
				return err
			}
			return Fail("not every check passed")
		},
	}
	jobs = a.jobs.WithFlags(cmd.Flags())
	return cmd
}

func (a *App) diagnose(ctx context.Context, jobs job.Set) []doctor.Finding {
	defer progress.Show(a.Stderr, func(time.Duration) string { return "checking" })()
	sessions := jobs.Open(a.Settings, a.Log())
	defer sessions.Close()
	findings := a.jobs.Findings(a.Settings)
	if !slices.ContainsFunc(sessions, func(session job.Opened) bool { return session.On }) {
		if missing := config.MissingFile(a.settingsFile); missing != "" {
			findings = append(findings, doctor.Check("settings.file").Warn(missing, "put the file there, or name it with --settings"))
		}
		return append(findings, doctor.Check("settings").Fail("no job has any settings",
			"copy local.settings.json.example to local.settings.json in this folder and fill it in, or export the settings"))
	}
	for _, session := range sessions {
		if session.On && session.Check != nil {
			findings = slices.Concat(findings, session.Check(ctx), session.Paused(a.Settings))
		}
	}
	return findings
}

type doctorReport struct {
	// OK says that no check failed.
	OK       bool             `json:"ok"`
	Findings []doctor.Finding `json:"findings"`
}

func (r doctorReport) count(verdict doctor.Verdict) int {
	return len(slices.DeleteFunc(slices.Clone(r.Findings), func(f doctor.Finding) bool { return f.Verdict != verdict }))
}

func (r doctorReport) WriteText(w io.Writer) {
	for _, finding := range r.Findings {
		verdict := string(finding.Verdict)
		if finding.Verdict == doctor.Failed {
			verdict = strings.ToUpper(verdict)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\n", verdict, finding.Check, finding.Detail)
		if finding.Mend != "" {
			fmt.Fprintf(w, "\t\tfix: %s\n", finding.Mend)
		}
	}
	fmt.Fprintf(w, "\n%d passed, %d failed, %d with a warning, %d unknown\n",
		r.count(doctor.Passed), r.count(doctor.Failed), r.count(doctor.Warning), r.count(doctor.Unknown))
}

var verdictColours = map[doctor.Verdict]color.Attribute{
	doctor.Passed: color.FgGreen, doctor.Warning: color.FgYellow, doctor.Failed: color.FgRed, doctor.Unknown: color.Faint,
}

// colour marks the verdict that a line starts with.
func (doctorReport) colour(line string) string {
	verdict, _, _ := strings.Cut(line, " ")
	attribute, isVerdict := verdictColours[doctor.Verdict(strings.ToLower(verdict))]
	if !isVerdict {
		return line
	}
	paint := color.New(attribute)
	paint.EnableColor()
	return paint.Sprint(verdict) + line[len(verdict):]
}
