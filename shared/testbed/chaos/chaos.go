// Package chaos runs a purge under a seeded mix of faults, and checks that it
// lost nothing. The seed fixes which faults happen and to which blobs; the
// moments at which they land still depend on the machine.
package chaos

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"sexton/shared/testbed/broker"
	"sexton/shared/testbed/checkout"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/host"
	"sexton/shared/testbed/ledger"
	"sexton/shared/testbed/rig"
)

// Options describes a run.
type Options struct {
	Seed uint64
	Rows int
	// MaxRate keeps a short run busy for long enough to meet every fault.
	MaxRate  int
	Contract ledger.Contract
	// ManyHubs spreads the rows over two hubs, beside a third that is down. A part
	// of MaxRate then goes by the overflow.
	ManyHubs bool
}

type run struct {
	*rig.Rig
	dice *rand.Rand
	// hubs are those that are up. The first is the rig's own.
	hubs []*hub

	mu         sync.Mutex
	injected   map[string]int
	violations []error
}

// Run returns how often each fault was injected, and every violation.
func Run(ctx context.Context, options Options) (injected map[string]int, err error) {
	c := &run{dice: rand.New(rand.NewPCG(options.Seed, 0)), injected: map[string]int{}}
	first := &hub{run: c}
	settings := map[string]string{
		"PURGE_MAX_RATE": strconv.Itoa(options.MaxRate), "PURGE_RUN_BUDGET": "5s", "PURGE_ERROR_BACKOFF": "1s", "PURGE_REDELIVER_AFTER": "3s",
		"PAYLOAD_EXTRA_MARKERS": "durabletask_sha256",
	}
	if options.ManyHubs {
		settings["PURGE_MAX_RATE"], settings["PURGE_OVERFLOW_RATE"] = strconv.Itoa(options.MaxRate*2/5), strconv.Itoa(options.MaxRate*3/5)
	}
	c.Rig, err = rig.Start(ctx, rig.Options{Latency: 2 * time.Millisecond, Lock: 2 * time.Second, Ledger: first.scheduler(options), Settings: settings})
	if err != nil {
		return nil, err
	}
	first.Rig, c.hubs = c.Rig, []*hub{first}
	err = errors.Join(c.run(ctx, options), c.Close())
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.injected), errors.Join(append(c.violations, err)...)
}

func (c *run) run(ctx context.Context, options Options) error {
	checkDownHub := func(context.Context) error { return nil }
	if options.ManyHubs {
		err := c.addStatedHub(ctx, options)
		if err == nil {
			checkDownHub, err = c.addDownHub(ctx, options)
		}
		if err != nil {
			return err
		}
	}
	for _, hub := range c.hubs {
		if err := hub.seed(ctx, options.Rows/len(c.hubs)); err != nil {
			return err
		}
	}
	c.Broker.SetFaults(broker.Faults{
		Dice: rand.New(rand.NewPCG(options.Seed, 1)), Count: c.count,
		Lose: 0.01, Repeat: 0.03, Reorder: 0.1, Busy: 0.05, LoseSettlement: 0.1,
	})
	if err := c.StartHost(nil); err != nil {
		return err
	}

	troubled, calm := context.WithCancel(ctx)
	var second sync.WaitGroup
	second.Go(func() { c.runSecondFetcher(troubled) })
	for rounds := 0; ctx.Err() == nil && (rounds == 0 || slices.ContainsFunc(c.hubs, (*hub).busy)); rounds++ {
		c.disrupt()
	}
	calm()
	second.Wait()
	c.Broker.SetFaults(broker.Faults{})
	for _, hub := range c.hubs {
		if err := hub.finish(ctx); err != nil {
			return err
		}
	}
	errs := []error{c.purgeLeftovers(), checkDownHub(ctx)}
	for _, hub := range c.hubs {
		errs = append(errs, hub.verify(ctx))
	}
	for line := range cli.Lines[struct{ Overflowed int }](c.Logs.String()) {
		if line.Overflowed > 0 {
			c.count("run with overflow")
		}
	}
	return errors.Join(append(errs, c.checkRecord())...)
}

func (c *run) count(fault string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.injected[fault]++
}

func (c *run) violate(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.violations = append(c.violations, err)
}

// runSecondFetcher is a timer whose lease was lost.
func (c *run) runSecondFetcher(ctx context.Context) {
	dir, _ := checkout.Staged() // the host has started from it
	instance, err := host.StartInstance(dir, c.Settings, &c.Logs)
	if err != nil {
		c.violate(err)
		return
	}
	defer instance.Kill()
	for ctx.Err() == nil {
		c.count("second fetcher")
		_ = instance.InvokeTimer(ctx, "fetcher") // it meets the faults too
		time.Sleep(200 * time.Millisecond)
	}
}
