package metrics

import (
	"log/slog"
	"slices"
)

// Lines declares the metrics that one kind of log line feeds.
type Lines struct {
	job      *Job
	function string
	by       Label
	updates  []func(labels []string, line fields)
}

// Lines picks the lines of a function that have one of the messages.
func (j *Job) Lines(function string, by Label, messages ...string) *Lines {
	l := &Lines{job: j, function: function, by: by}
	for _, message := range messages {
		j.registry.byMessage[message] = append(j.registry.byMessage[message], l)
	}
	return l
}

// Count counts the lines.
func (l *Lines) Count(name, help string) {
	l.counter(name, help, func(fields) float64 { return 1 })
}

// Sum adds up a field, under the field's name.
func (l *Lines) Sum(field, help string) { l.SumAs(field, field, help) }

// SumAs adds up a field under another name.
func (l *Lines) SumAs(name, field, help string) {
	l.counter(name, help, func(line fields) float64 { return number(line[field]) })
}

func (l *Lines) counter(name, help string, amount func(fields) float64) {
	counter := l.job.registry.counter(l.job.prefix+name, help, l.labelNames()...)
	for _, labels := range l.known() {
		counter.WithLabelValues(labels...)
	}
	l.updates = append(l.updates, func(labels []string, line fields) { counter.WithLabelValues(labels...).Add(amount(line)) })
}

// SumGroup adds up each field of a group, and puts its name in a label. The
// names must be constants of the code. Those that are given start at zero.
func (l *Lines) SumGroup(group, label string, names []string, help string) {
	counter := l.job.registry.counter(l.job.prefix+group, help, append(l.labelNames(), label)...)
	for _, labels := range l.known() {
		for _, name := range names {
			counter.WithLabelValues(append(labels, name)...)
		}
	}
	l.updates = append(l.updates, func(labels []string, line fields) {
		if line[group].Kind() != slog.KindGroup {
			return
		}
		for _, field := range line[group].Group() {
			counter.WithLabelValues(append(slices.Clip(labels), field.Key)...).Add(number(field.Value))
		}
	})
}

// Last shows the latest value of a field. True is 1.
func (l *Lines) Last(field, help string) {
	gauge := l.job.registry.gauge(l.job.prefix+field, help, l.labelNames()...)
	l.updates = append(l.updates, func(labels []string, line fields) {
		if value, found := line[field]; found {
			gauge.WithLabelValues(labels...).Set(number(value))
		}
	})
}

// known returns the labels of each series that the settings lead one to expect.
func (l *Lines) known() (series [][]string) {
	if l.by.Name == "" {
		return [][]string{nil}
	}
	for _, value := range l.by.Values {
		series = append(series, []string{labelValue(value)})
	}
	return series
}

func (l *Lines) labelNames() []string {
	if l.by.Name == "" {
		return nil
	}
	return []string{l.by.Name}
}

func (l *Lines) read(line fields) {
	if line.text("function") != l.function {
		return
	}
	var labels []string
	if l.by.Name != "" {
		labels = []string{Other}
		if value := line.text(l.by.Name); slices.Contains(l.by.Values, value) {
			labels[0] = labelValue(value)
		}
	}
	for _, update := range l.updates {
		update(labels, line)
	}
}

// fields is a log line's fields by name.
type fields map[string]slog.Value

func (f fields) text(name string) string {
	if f[name].Kind() != slog.KindString {
		return ""
	}
	return f[name].String()
}

// number is never negative, since a counter panics on that. A missing field is zero.
func number(value slog.Value) float64 {
	switch {
	case value.Kind() == slog.KindInt64:
		return float64(max(0, value.Int64()))
	case value.Kind() == slog.KindBool && value.Bool():
		return 1
	default:
		return 0
	}
}
