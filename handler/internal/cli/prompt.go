package cli

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"sexton/shared/core/fault"
	"sexton/shared/core/progress"
)

// CanAsk reports whether a person is there to answer [App.Confirm].
func (a *App) CanAsk() bool { return progress.IsTerminal(a.Stdin) }

// Confirm asks a question. Anything but a yes is a no.
func (a *App) Confirm(ctx context.Context, question string) bool {
	fmt.Fprint(a.Stderr, wrap(question+" [y/N]", progress.Width(a.Stderr))+" ")
	agreed := make(chan bool, 1)
	go func() {
		defer close(agreed)
		_ = fault.Guard(func() error {
			line, err := bufio.NewReader(a.Stdin).ReadString('\n')
			answer := strings.ToLower(strings.TrimSpace(line))
			agreed <- err == nil && (answer == "y" || answer == "yes")
			return nil
		})
	}()
	select {
	case yes := <-agreed:
		return yes
	case <-ctx.Done():
		return false
	}
}
