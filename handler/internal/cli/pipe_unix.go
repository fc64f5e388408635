//go:build unix

package cli

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// awaitClosedPipe waits until a pipe has no reader. It returns false at once for any other file.
func awaitClosedPipe(file *os.File) bool {
	if info, err := file.Stat(); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return false
	}
	// With no event asked for, only a failure ends the wait.
	polled := []unix.PollFd{{Fd: int32(file.Fd())}}
	for {
		if _, err := unix.Poll(polled, -1); !errors.Is(err, unix.EINTR) {
			return err == nil && polled[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
		}
	}
}
