package host

import (
	"context"
	"io"
	"log/slog"
)

// Logger writes one JSON object a line. The Functions host grades a line by
// its stream, so only errors go to stderr.
func Logger(stdout, stderr io.Writer) *slog.Logger {
	return slog.New(byLevel{plain: slog.NewJSONHandler(stdout, nil), errors: slog.NewJSONHandler(stderr, nil)})
}

type byLevel struct {
	plain, errors slog.Handler
}

func (h byLevel) Enabled(ctx context.Context, level slog.Level) bool {
	return h.plain.Enabled(ctx, level)
}

func (h byLevel) Handle(ctx context.Context, record slog.Record) error {
	if record.Level >= slog.LevelError {
		return h.errors.Handle(ctx, record)
	}
	return h.plain.Handle(ctx, record)
}

func (h byLevel) WithAttrs(attrs []slog.Attr) slog.Handler {
	return byLevel{plain: h.plain.WithAttrs(attrs), errors: h.errors.WithAttrs(attrs)}
}

func (h byLevel) WithGroup(name string) slog.Handler {
	return byLevel{plain: h.plain.WithGroup(name), errors: h.errors.WithGroup(name)}
}
