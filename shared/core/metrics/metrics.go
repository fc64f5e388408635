// Package metrics owns what `sexton run` shows to Prometheus.
package metrics

import (
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const namespace = "sexton"

// Registry is all metrics of a process. Declare them before the first run starts.
type Registry struct {
	registry *prometheus.Registry
	factory  promauto.Factory

	runs, failures                     *prometheus.CounterVec
	lastDuration, lastSuccess, nextRun *prometheus.GaugeVec
}

// New returns a Registry with the metrics of the process itself.
func New(version string) *Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	r := &Registry{registry: registry, factory: promauto.With(registry)}
	r.gauge("build_info", "Always 1. The label has the version.", "version").WithLabelValues(version).Set(1)
	// Prometheus keeps the label "job" for itself.
	timer := []string{"function", "hub"}
	r.runs = r.counter("runs", "Runs that have ended.", timer...)
	r.failures = r.counter("failed_runs", "Runs that have ended in an error.", timer...)
	r.lastDuration = r.gauge("last_run_duration_seconds", "How long the last run took.", timer...)
	r.lastSuccess = r.gauge("last_success_timestamp_seconds", "When a run last ended without an error, or 0.", timer...)
	r.nextRun = r.gauge("next_run_timestamp_seconds", "When the next run is due, or the one under way was; 0 if there is none.", timer...)
	return r
}

func (r *Registry) counter(name, help string, labels ...string) *prometheus.CounterVec {
	return r.factory.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name + "_total", Help: help}, labels)
}

func (r *Registry) gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return r.factory.NewGaugeVec(prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help}, labels)
}

// Handler serves the metrics.
func (r *Registry) Handler() http.Handler {
	return promhttp.HandlerFor(r.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
}

// Timer is the metrics of one timer's runs.
type Timer struct {
	runs, failures                     prometheus.Counter
	lastDuration, lastSuccess, nextRun prometheus.Gauge
}

// Timer returns those of a function, and of its hub if it has one.
func (r *Registry) Timer(function, hub string) Timer {
	labels := []string{function, labelValue(hub)}
	return Timer{
		runs: r.runs.WithLabelValues(labels...), failures: r.failures.WithLabelValues(labels...),
		lastDuration: r.lastDuration.WithLabelValues(labels...), lastSuccess: r.lastSuccess.WithLabelValues(labels...),
		nextRun: r.nextRun.WithLabelValues(labels...),
	}
}

// Due records when the next run is due. The zero time is never.
func (t Timer) Due(at time.Time) { t.nextRun.Set(float64(max(0, at.Unix()))) }

// Ended records a run that has just ended with err.
func (t Timer) Ended(started time.Time, err error) {
	t.lastDuration.Set(time.Since(started).Seconds())
	if err == nil {
		t.lastSuccess.SetToCurrentTime()
	} else {
		t.failures.Inc()
	}
	t.runs.Inc()
}

// labelValue is needed because the library panics on text that is not UTF-8, which a setting can hold.
func labelValue(text string) string { return strings.ToValidUTF8(text, "?") }
