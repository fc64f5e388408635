package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/singleflight"
)

// stateDeadline is half of the time for which Prometheus waits by default.
const stateDeadline = 5 * time.Second

// State shows which of the states each of several things is in: 1 for that one,
// and 0 for the others. Read is called at each scrape, and gives the states by label.
func (j *Job) State(label string, states []string, help string, read func(context.Context) map[string]string) {
	name := prometheus.BuildFQName(namespace, "", j.prefix+"state")
	j.registry.registry.MustRegister(&stateGauge{desc: prometheus.NewDesc(name, help, []string{label, "state"}, nil), states: states, read: read})
}

type stateGauge struct {
	desc   *prometheus.Desc
	states []string
	read   func(context.Context) map[string]string
	// reads lets scrapes, which need no key, share one read of the store.
	reads singleflight.Group
}

func (g *stateGauge) Describe(descs chan<- *prometheus.Desc) { descs <- g.desc }

func (g *stateGauge) Collect(metrics chan<- prometheus.Metric) {
	shared, _, _ := g.reads.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), stateDeadline)
		defer cancel()
		return g.read(ctx), nil
	})
	for label, current := range shared.(map[string]string) {
		for _, state := range g.states {
			metrics <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, float64(OneIf(state == current)), labelValue(label), state)
		}
	}
}
