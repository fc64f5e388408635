// Package progress owns the live display of a long command: one line that is
// redrawn on a terminal, and a plain line every few seconds elsewhere.
package progress

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"sexton/shared/core/fault"
	"sexton/shared/core/pace"
)

// Output is a stream that a progress line shares with other text, such as log
// lines. It is safe for concurrent use.
type Output struct {
	stream io.Writer

	mu sync.Mutex
	// line is set while one is shown on a terminal.
	line *progressbar.ProgressBar
}

// Share returns an Output that writes to stream.
func Share(stream io.Writer) *Output {
	if out, shared := stream.(*Output); shared {
		return out
	}
	return &Output{stream: stream}
}

// Unwrap returns the stream.
func (o *Output) Unwrap() io.Writer { return o.stream }

// Write clears the progress line first. Its next update draws it again.
func (o *Output) Write(text []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.line != nil {
		_ = o.line.Clear() // a broken display must not fail the work
	}
	return o.stream.Write(text)
}

func (o *Output) drawLine(text string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.line == nil {
		o.line = progressbar.NewOptions(-1, progressbar.OptionSetWriter(o.stream), progressbar.OptionSpinnerType(14),
			progressbar.OptionSetElapsedTime(false), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
	}
	// A line that wraps could not be drawn over.
	const spinnerWidth = 6
	if room := Width(o.stream) - spinnerWidth; room > 0 {
		text = fmt.Sprintf("%.*s", room, text)
	}
	o.line.Describe(text)
}

func (o *Output) removeLine() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.line != nil {
		_ = o.line.Finish() // a broken display must not fail the work
		o.line = nil
	}
}

func fileOf(stream any) (*os.File, bool) {
	if wrapper, ok := stream.(interface{ Unwrap() io.Writer }); ok {
		return fileOf(wrapper.Unwrap())
	}
	file, ok := stream.(*os.File)
	return file, ok
}

// IsTerminal reports whether a person sits at the stream.
func IsTerminal(stream any) bool {
	file, ok := fileOf(stream)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Width returns a terminal's number of columns, and 0 for any other stream.
func Width(stream io.Writer) int {
	if file, ok := fileOf(stream); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil {
			return width
		}
	}
	return 0
}

// Show displays the elapsed time and describe's text until stop is called.
// Describe runs on another goroutine.
func Show(stream io.Writer, describe func(elapsed time.Duration) string) (stop func()) {
	out := Share(stream)
	interval, draw := 5*time.Second, func(line string) { fmt.Fprintln(out, line) }
	if IsTerminal(out) {
		interval, draw = 100*time.Millisecond, out.drawLine
	}
	started := time.Now()
	ctx, cancel := context.WithCancel(context.Background())
	var drawing sync.WaitGroup
	drawing.Go(func() {
		defer out.removeLine()
		// A panic in describe must not end the work.
		_ = fault.Guard(func() error {
			for pace.Sleep(ctx, interval) == nil {
				elapsed := time.Since(started)
				draw(elapsed.Round(time.Second).String() + "  " + describe(elapsed))
			}
			return nil
		})
	})
	return func() {
		cancel()
		drawing.Wait()
	}
}
