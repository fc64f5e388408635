package metrics

import (
	"context"
	"log/slog"
	"slices"
)

// Observe returns a logger that updates the metrics from a line, and then gives it to log.
func (r *Registry) Observe(log *slog.Logger) *slog.Logger {
	return slog.New(observer{Handler: log.Handler(), registry: r})
}

type observer struct {
	slog.Handler
	registry *Registry
	attrs    []slog.Attr
}

func (o observer) WithAttrs(attrs []slog.Attr) slog.Handler {
	return observer{Handler: o.Handler.WithAttrs(attrs), registry: o.registry, attrs: slices.Concat(o.attrs, attrs)}
}

func (o observer) Handle(ctx context.Context, record slog.Record) error {
	if readers := o.registry.byMessage[record.Message]; readers != nil {
		line := fields{}
		for _, attr := range o.attrs {
			line[attr.Key] = attr.Value
		}
		record.Attrs(func(attr slog.Attr) bool {
			line[attr.Key] = attr.Value
			return true
		})
		for _, reader := range readers {
			reader.read(line)
		}
	}
	return o.Handler.Handle(ctx, record)
}
