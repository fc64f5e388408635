package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

// Other stands for every value of a label that the settings do not have.
const Other = "(other)"

// Job declares the metrics of one job. Their names start with sexton_ and the job's name.
type Job struct {
	registry *Registry
	prefix   string
}

// Job returns the declarations of the named job.
func (r *Registry) Job(name string) *Job { return &Job{registry: r, prefix: name + "_"} }

// Label tells the series of a metric apart.
type Label struct {
	Name string
	// Values are those of the settings. They bound the number of series, and let
	// each counter start at zero, without which Prometheus misses its first rise.
	Values []string
}

// Counter is a count that only rises. The zero Counter counts nothing, as in a command.
type Counter struct {
	series *prometheus.CounterVec
	labels []Label
}

// Counter declares a counter. Its name gets the ending _total.
func (j *Job) Counter(name, help string, labels ...Label) Counter {
	c := Counter{series: j.registry.counter(j.prefix+name, help, namesOf(labels)...), labels: labels}
	c.startAtZero()
	return c
}

func (c Counter) startAtZero(values ...string) {
	if len(values) == len(c.labels) {
		c.Add(0, values...)
		return
	}
	for _, value := range c.labels[len(values)].Values {
		c.startAtZero(append(slices.Clip(values), value)...)
	}
}

// Add takes a value for each label.
func (c Counter) Add(count int64, values ...string) {
	if c.series != nil {
		c.series.WithLabelValues(known(c.labels, values)...).Add(float64(max(0, count)))
	}
}

// Gauge is a value of the last run. The zero Gauge shows nothing.
type Gauge struct {
	series *prometheus.GaugeVec
	labels []Label
}

// Gauge declares a gauge, which has no series until it is set.
func (j *Job) Gauge(name, help string, labels ...Label) Gauge {
	return Gauge{series: j.registry.gauge(j.prefix+name, help, namesOf(labels)...), labels: labels}
}

// Set takes a value for each label.
func (g Gauge) Set(value int64, values ...string) {
	if g.series != nil {
		g.series.WithLabelValues(known(g.labels, values)...).Set(float64(value))
	}
}

// OneIf is a gauge's value for a yes or no.
func OneIf(yes bool) int64 {
	if yes {
		return 1
	}
	return 0
}

func namesOf(labels []Label) (names []string) {
	for _, label := range labels {
		names = append(names, label.Name)
	}
	return names
}

func known(labels []Label, values []string) (bounded []string) {
	for i, value := range values {
		if !slices.Contains(labels[i].Values, value) {
			value = Other
		}
		bounded = append(bounded, labelValue(value))
	}
	return bounded
}
