package sqlconn

import (
	"context"
	"database/sql/driver"
	"errors"
	"strings"
	"sync/atomic"

	"sexton/shared/core/fault"
)

// The causes that only connecting gives.
const (
	// UnknownOption has as its code the URL's option that the server or its pooler refused.
	UnknownOption fault.Cause = "unknown_option"
	// NoSchema means that the URL's schema is missing, or that a pooler does not let it be chosen.
	NoSchema fault.Cause = "no_schema"
)

// The codes of a [fault.Network] for which TLS is to blame.
const (
	UntrustedCertificate = "UntrustedCertificate"
	TLSHandshake         = "TLSHandshake"
	ServerHasNoTLS       = "ServerHasNoTLS"
)

// connector marks the failures to connect, and remembers whether it ever succeeded.
type connector struct {
	driver.Connector
	reached atomic.Bool
}

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, connectError{err}
	}
	c.reached.Store(true)
	return conn, nil
}

// connectError is a failure from before any statement was sent.
type connectError struct{ error }

func (e connectError) Unwrap() error { return e.error }

// tlsCode returns the code of a failure to connect that TLS caused, or "". It
// reads the text, since the drivers drop the types of these errors.
func tlsCode(err error) string {
	if _, connecting := errors.AsType[connectError](err); !connecting || errors.Is(err, context.DeadlineExceeded) {
		return ""
	}
	// pgx gives a line to each attempt, and may have gone on without TLS.
	text := err.Error()
	text = text[strings.LastIndex(text, "\n")+1:]
	for _, sign := range []struct{ text, code string }{
		{"x509: ", UntrustedCertificate},
		{"certificate doesn't match", UntrustedCertificate},
		{"server refused TLS", ServerHasNoTLS},
		{"server does not support encryption", ServerHasNoTLS},
		{"server does not support TLS", ServerHasNoTLS},
		{"TLS Handshake", TLSHandshake},
		{"tls: ", TLSHandshake},
	} {
		if strings.Contains(text, sign.text) {
			return sign.code
		}
	}
	return ""
}
