package doctor

import (
	"strings"

	"sexton/shared/core/config"
)

// Disabled warns of each of a job's functions that a setting tells the host not to run.
func Disabled(settings config.Settings, job string, functions []string) []Finding {
	var findings []Finding
	for _, function := range functions {
		for _, separator := range []string{".", "_"} {
			setting := strings.Join([]string{"AzureWebJobs", function, "Disabled"}, separator)
			if settings.Reader().Bool(setting) {
				findings = append(findings, Check(job+".functions").Warn("the "+function+" function is paused", "remove "+setting+", and the function from the template's pausedFunctions"))
			}
		}
	}
	return findings
}
