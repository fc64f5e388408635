package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"sexton/shared/core/config"
	"sexton/shared/core/fault"
)

const (
	// maxTraces and maxTraceSize keep a failing service from flooding the terminal.
	maxTraces    = 20
	maxTraceSize = 4 << 10
	hidden       = "[hidden]"
)

// debugger shows the first underlying error of each fault, without secrets.
type debugger struct {
	out io.Writer
	// secrets has the longest first, so that no part of one is left.
	secrets []string

	mu    sync.Mutex
	shown map[fault.Error]bool
}

var (
	secretName = regexp.MustCompile(`SECRET|PASSWORD|PASSWD|TOKEN$|KEY$|_HEADER$`)
	// secretField finds a secret in a connection string or in a URL's query.
	secretField = regexp.MustCompile(`(?i)(\b\w*(?:key|signature|sig|password|pwd|secret|token)\s*=\s*)([^;&\s]+)`)
	urlPassword = regexp.MustCompile(`(://[^:/@\s]*:)(\S*)@`)
	// credential finds a bearer token, a JWT, and a key or signature in base64.
	credential = regexp.MustCompile(`(?i:bearer|sharedkey(lite)?)\s+\S+|eyJ[\w.-]{10,}|[A-Za-z0-9+/]{42,}={1,2}`)
)

func newDebugger(out io.Writer, settings config.Settings) *debugger {
	d := &debugger{out: out, shown: map[fault.Error]bool{}}
	for name, value := range settings.WithPrefix("") {
		if secretName.MatchString(name) {
			d.addSecret(value)
		}
		for _, match := range slices.Concat(secretField.FindAllStringSubmatch(value, -1), urlPassword.FindAllStringSubmatch(value, -1)) {
			d.addSecret(match[2])
		}
	}
	slices.SortFunc(d.secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return d
}

// addSecret adds a secret in the spellings that an error could have it in.
func (d *debugger) addSecret(secret string) {
	decoded, err := url.PathUnescape(secret)
	if err != nil {
		decoded = secret
	}
	// Hiding every "1" would garble the text and give the value away.
	if len(decoded) > 2 {
		d.secrets = append(d.secrets, secret, decoded, url.QueryEscape(decoded))
	}
}

func (d *debugger) show(trace fault.Trace) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.shown[trace.Fault] || len(d.shown) == maxTraces || errors.Is(trace.Underlying, context.Canceled) {
		return
	}
	d.shown[trace.Fault] = true
	fmt.Fprintf(d.out, "debug: %v, from %T:\n%.*s\n%s\n", &trace.Fault, trace.Underlying, maxTraceSize, d.redact(trace.Underlying.Error()), trace.Stack())
}

func (d *debugger) redact(text string) string {
	for _, secret := range d.secrets {
		text = strings.ReplaceAll(text, secret, hidden)
	}
	text = secretField.ReplaceAllString(text, "${1}"+hidden)
	text = urlPassword.ReplaceAllString(text, "${1}"+hidden+"@")
	text = credential.ReplaceAllString(text, hidden)
	// A server's reply must not steer the terminal.
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) || r == '\n' {
			return r
		}
		return ' '
	}, text)
}
