// Command bench-collect times the built binary against the testbed's Blob server,
// beside the real rclone, and prints each figure with its target. It fails if a
// target is missed or a result is wrong.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"sexton/shared/testbed/checkout"
)

// bench is the flags of a run.
type bench struct {
	blobs  int
	rclone string
	// checkers lists values of rclone's --checkers, of which the best counts.
	checkers string
}

// scenario is one row of the result. Its run says whether the targets were met.
type scenario struct {
	name string
	run  func(bench) (met bool, err error)
}

var scenarios = []scenario{
	{"audit", func(b bench) (bool, error) { return b.audit(hexName) }},
	{"audit-instances", func(b bench) (bool, error) { return b.audit(instanceName) }},
	{"plan", bench.plan},
	{"apply", bench.apply},
	{"two-entities", func(bench) (bool, error) { return busyEntities(2, 20, false) }},
	{"entities", func(bench) (bool, error) { return busyEntities(1000, 2, false) }},
	{"new-entities", func(bench) (bool, error) { return busyEntities(1000, 2, true) }},
	{"fan-out", bench.fanOut},
	{"history", bench.history},
	{"plan-memory", func(b bench) (bool, error) { return b.memory(false) }},
	{"apply-memory", func(b bench) (bool, error) { return b.memory(true) }},
}

func main() {
	var b bench
	only := flag.String("only", "", "run only these scenarios, separated by commas")
	flag.IntVar(&b.blobs, "blobs", 200_000, "the number of blobs in the container")
	flag.StringVar(&b.rclone, "rclone", "rclone", "the rclone program")
	flag.StringVar(&b.checkers, "checkers", "64,256,1024", "the values of rclone's --checkers to try")
	flag.Parse()
	if err := b.run(*only); err != nil {
		fmt.Fprintln(os.Stderr, "bench-collect:", err)
		os.Exit(1)
	}
}

func (b bench) run(only string) error {
	chosen := slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool {
		return only != "" && !slices.Contains(strings.Split(only, ","), s.name)
	})
	if len(chosen) == 0 {
		return errors.New("-only names no scenario")
	}
	if _, err := checkout.Staged(); err != nil {
		return err
	}
	fmt.Printf("Storage takes %v a round trip, and %v for each listed blob.\n", roundTrip, perListedBlob)
	var missed []error
	for _, s := range chosen {
		fmt.Printf("\n%s\n", s.name)
		met, err := s.run(b)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		if !met {
			missed = append(missed, fmt.Errorf("%s missed a target", s.name))
		}
	}
	return errors.Join(missed...)
}

// judge prints a figure beside its target.
func judge(met bool, figure, target string) bool {
	fmt.Printf("  %s (target: %s) %s\n", figure, target, map[bool]string{true: "met", false: "MISSED"}[met])
	return met
}
