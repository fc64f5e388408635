package harness

import (
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/cli"
)

// Result is how a command ended. The code is -1 if a signal killed it.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Sexton runs a command to its end.
func (h *Test) Sexton(args ...string) Result {
	h.Helper()
	return h.start(cli.Options{}, args).Result()
}

// Expect runs a command that must exit with that code.
func (h *Test) Expect(code int, args ...string) (stdout, stderr string) {
	h.Helper()
	result := h.Sexton(args...)
	require.Equal(h, code, result.Code, "%v\n%s%s", args, result.Stdout, result.Stderr)
	return result.Stdout, result.Stderr
}

// Stdout is [Test.Expect] for a test that reads only standard output.
func (h *Test) Stdout(code int, args ...string) string {
	h.Helper()
	stdout, _ := h.Expect(code, args...)
	return stdout
}

// Stderr is [Test.Expect] for a test that reads only standard error.
func (h *Test) Stderr(code int, args ...string) string {
	h.Helper()
	_, stderr := h.Expect(code, args...)
	return stderr
}

// JSON is [Test.Expect] with --json added, and decodes the result.
func JSON[T any](h *Test, code int, args ...string) T {
	h.Helper()
	return Decode[T](h, h.Stdout(code, slices.Concat(args, []string{"--json"})...))
}

// Answering runs a command whose input is a terminal on which the text has been typed.
func (h *Test) Answering(typed string, args ...string) Result {
	h.Helper()
	_, terminal := Terminal(h, typed)
	return h.start(cli.Options{Stdin: terminal}, args).Result()
}

// Terminal opens a terminal on which the text has been typed. What a program
// writes to the terminal can be read from screen.
func Terminal(t testing.TB, typed string) (screen, terminal *os.File) {
	t.Helper()
	screen, terminal, err := pty.Open()
	require.NoError(t, err)
	closeAtEnd(t, screen, terminal)
	_, err = screen.WriteString(typed)
	require.NoError(t, err)
	return screen, terminal
}

// Pipe opens a pipe.
func (h *Test) Pipe() (reader, writer *os.File) {
	h.Helper()
	reader, writer, err := os.Pipe()
	require.NoError(h, err)
	closeAtEnd(h, reader, writer)
	return reader, writer
}

// FullDisk opens a file to which every write fails for lack of space. It needs Linux.
func (h *Test) FullDisk() *os.File {
	h.Helper()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	require.NoError(h, err)
	closeAtEnd(h, full)
	return full
}

func closeAtEnd(t testing.TB, files ...*os.File) {
	t.Cleanup(func() {
		for _, file := range files {
			_ = file.Close() // the test may have closed it
		}
	})
}

// Command is a command that may still be running.
type Command struct {
	*cli.Command
	t *testing.T
}

// Start starts a command. If the test fails, the start of its output is shown.
func (h *Test) Start(args ...string) *Command {
	h.Helper()
	return h.StartWith(cli.Options{}, args...)
}

// StartWith is [Test.Start] with other streams, or under another program.
func (h *Test) StartWith(options cli.Options, args ...string) *Command {
	h.Helper()
	command := h.start(options, args)
	h.Cleanup(func() {
		if h.Failed() {
			h.Logf("sexton %v:\n%.4000s", args, command.Output())
		}
	})
	return command
}

func (h *Test) start(options cli.Options, args []string) *Command {
	h.Helper()
	command, err := cli.StartWith(options, h.Dir, h.Settings, args...)
	require.NoError(h, err)
	h.Cleanup(command.Kill)
	return &Command{command, h.T}
}

// Wait returns the exit code. A command that hangs is killed, and fails the test.
func (c *Command) Wait() int {
	c.t.Helper()
	select {
	case <-c.Done():
	case <-time.After(Patience):
		c.Kill()
		assert.Fail(c.t, "the command never ended", c.Output())
	}
	return c.Command.Wait()
}

// Stop sends SIGTERM, and returns the exit code.
func (c *Command) Stop() int {
	c.t.Helper()
	c.Signal(syscall.SIGTERM)
	return c.Wait()
}

// Result waits for the command's end.
func (c *Command) Result() Result {
	c.t.Helper()
	code := c.Wait()
	return Result{code, c.Stdout.String(), c.Stderr.String()}
}

// Output is all that the command has printed so far: standard output, then standard error.
func (c *Command) Output() string { return c.Stdout.String() + c.Stderr.String() }

// AwaitLog returns the command's first log line that matches.
func AwaitLog[T any](c *Command, matches func(line T) bool) T {
	c.t.Helper()
	deadline := time.After(Patience)
	for ended := false; ; {
		for line := range cli.Lines[T](c.Output()) {
			if matches(line) {
				return line
			}
		}
		require.False(c.t, ended, "a log line never came")
		select {
		case <-time.After(pollEvery):
		case <-c.Done():
			ended = true
		case <-deadline:
			ended = true
		}
	}
}
