package fault

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOfKeepsOnlyTheKind(t *testing.T) {
	const secret = "https://account.invalid/container/name?sig=secret"
	for want, err := range map[string]error{
		"timeout":               &url.Error{URL: secret, Err: context.DeadlineExceeded},
		"canceled":              &url.Error{URL: secret, Err: context.Canceled},
		"network":               fmt.Errorf("%s: %w", secret, errors.Join(io.EOF, &net.OpError{Err: io.EOF})),
		"internal":              errors.New(secret),
		"bus: denied (403 Foo)": fmt.Errorf("%s: %w", secret, &Error{Service: "bus", Cause: Denied, Status: 403, Code: "Foo"}),
	} {
		assert.EqualError(t, Of(err), want)
	}
}

func TestCodeDropsOtherText(t *testing.T) {
	assert.Equal(t, "com.microsoft:server-busy", Code("com.microsoft:server-busy"))
	for _, text := range []string{"https://a/b", "two words", "line\nbreak", "Code\n"} {
		assert.Empty(t, Code(text))
	}
}

func TestGuardNamesThePlaceButNotTheValue(t *testing.T) {
	err := Guard(func() error { panic("blob name") })
	assert.Regexp(t, `^internal \(panic:fault_test.go:\d+\)$`, err.Error())
}

func TestLocalErrorsAreNotTheNetwork(t *testing.T) {
	_, missing := os.Open(filepath.Join(t.TempDir(), "absent"))
	for _, err := range []error{missing, &fs.PathError{Op: "write", Path: "/dev/stdout", Err: syscall.ENOSPC}, &os.LinkError{Err: syscall.EXDEV}} {
		assert.Equal(t, LocalIO, Of(err).Cause, err)
		assert.Equal(t, LocalIO, From("database", err).Cause, err)
	}
	assert.Equal(t, Network, Of(&net.OpError{Op: "write", Err: os.NewSyscallError("write", syscall.EPIPE)}).Cause)
}
