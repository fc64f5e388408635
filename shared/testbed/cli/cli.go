// Package cli runs a command of the built binary, as an operator would.
package cli

import (
	"encoding/json"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"sexton/shared/testbed/checkout"
	"sexton/shared/testbed/process"
)

// Command is one run of sexton.
type Command struct {
	*process.Process
	Stdout, Stderr process.Output
}

// Start runs sexton in dir, with the settings as its whole environment.
func Start(dir string, settings map[string]string, args ...string) (*Command, error) {
	return StartInto(nil, nil, dir, settings, args...)
}

// StartInto is [Start] with files as standard output and standard error. A nil one is captured.
func StartInto(stdout, stderr *os.File, dir string, settings map[string]string, args ...string) (*Command, error) {
	staged, err := checkout.Staged()
	if err != nil {
		return nil, err
	}
	var command Command
	cmd := exec.Command(filepath.Join(staged, "sexton"), args...)
	cmd.Dir, cmd.Env = dir, process.Environ(settings)
	cmd.Stdout, cmd.Stderr = &command.Stdout, &command.Stderr
	if stdout != nil {
		cmd.Stdout = stdout
	}
	if stderr != nil {
		cmd.Stderr = stderr
	}
	command.Process, err = process.Start(cmd)
	return &command, err
}

// Lines decodes each line of output that is JSON, such as those of a log.
func Lines[T any](output string) iter.Seq[T] {
	return func(yield func(T) bool) {
		for line := range strings.Lines(output) {
			var decoded T
			if json.Unmarshal([]byte(line), &decoded) == nil && !yield(decoded) {
				return
			}
		}
	}
}
