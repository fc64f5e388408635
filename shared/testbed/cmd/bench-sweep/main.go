// Command bench-sweep times the built binary against the testbed's Table
// server, beside a model of a typical hand-written cleanup script, and prints each
// figure with its target. It fails if a target is missed or a wrong row is deleted.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"sexton/shared/azure/table"
	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/checkout"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/tableserver"
)

const (
	speedupTarget = 5
	memoryTarget  = 100e6
)

// scenario is a table and the targets for its sweep.
type scenario struct {
	name string
	data dataset
	// limit, if set, is a service limit. The sweep must reach that share of it.
	limit int
	share float64
	// archive turns the archive on. The model has none, so it does not run.
	archive bool
	// undated takes the age from the rows' text, so that none is old.
	undated bool
	// beatModel requires the sweep to be speedupTarget times as fast as the model.
	beatModel bool
	// memoryOnly lifts the server's limits, which would only make the run longer.
	memoryOnly bool
}

var scenarios = []scenario{
	{name: "guids", data: dataset{rows: 200_000, partitions: 200, partitionKey: guid}, limit: table.AccountLimit, share: 0.97},
	{name: "shared-prefix", data: dataset{rows: 200_000, partitions: 200, partitionKey: prefixed}, limit: table.AccountLimit, share: 0.97},
	{name: "archive", data: dataset{rows: 200_000, partitions: 200, partitionKey: guid, textBytes: 1000}, limit: table.AccountLimit, share: 0.85, archive: true},
	{name: "one-partition", data: dataset{rows: 200_000, partitions: 1, partitionKey: guid}, limit: table.PartitionLimit, share: 0.97},
	{name: "row-partitions", data: dataset{rows: 20_000, partitions: 20_000, partitionKey: guid}, beatModel: true},
	{name: "guids-x10", data: dataset{rows: 2_000_000, partitions: 200, partitionKey: guid}, memoryOnly: true},
	{name: "row-partitions-x10", data: dataset{rows: 200_000, partitions: 200_000, partitionKey: guid}, memoryOnly: true},
	{name: "large-property", data: dataset{rows: 20_000, partitions: 20, partitionKey: guid, textBytes: 32 << 10}, memoryOnly: true, undated: true},
	{name: "long-keys", data: dataset{rows: 20_000, partitions: 20, partitionKey: cjk, rowPrefix: longCJK}, memoryOnly: true},
	{name: "large-rows", data: dataset{rows: 400, partitions: 40, partitionKey: guid, textBytes: 1_000_000}, memoryOnly: true, archive: true},
}

func main() {
	only := flag.String("only", "", "run only these scenarios, separated by commas")
	flag.Parse()
	if err := run(*only); err != nil {
		fmt.Fprintln(os.Stderr, "bench-sweep:", err)
		os.Exit(1)
	}
}

func run(only string) error {
	chosen := slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool {
		return only != "" && !slices.Contains(strings.Split(only, ","), s.name)
	})
	if len(chosen) == 0 {
		return errors.New("-only names no scenario")
	}
	if _, err := checkout.Staged(); err != nil {
		return err
	}
	fmt.Println("Half of the rows are old. A rate is (rows in the table + rows deleted) / wall time; 25 ms a round trip.")
	var missed []error
	for _, s := range chosen {
		met, err := s.run()
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		if !met {
			missed = append(missed, fmt.Errorf("%s missed a target", s.name))
		}
	}
	return errors.Join(missed...)
}

// measurement is one sweep of a fresh table.
type measurement struct {
	elapsed time.Duration
	stats   tableserver.Stats
	memory  int64
}

func (s scenario) run() (met bool, err error) {
	fmt.Printf("\n%s: %d rows in %d partitions\n", s.name, s.data.rows, s.data.partitions)
	var sexton, model measurement
	var runs errgroup.Group
	// At one partition's limit both mostly wait, so they can share the machine.
	if s.limit != table.PartitionLimit {
		runs.SetLimit(1)
	}
	runs.Go(func() (err error) { sexton, err = s.measure(s.runSexton); return err })
	hasModel := !s.memoryOnly && !s.archive
	if hasModel {
		runs.Go(func() (err error) { model, err = s.measure(runModel); return err })
	}
	if err := runs.Wait(); err != nil {
		return false, err
	}

	met = true
	judge := func(reached bool, figure, target string) {
		met = met && reached
		fmt.Printf("  %-52s target %-13s %s\n", figure, target, map[bool]string{true: "met", false: "MISSED"}[reached])
	}
	s.show("sexton", sexton)
	if hasModel {
		s.show("model", model)
	}
	if s.limit > 0 {
		share := s.rate(sexton) / float64(s.limit)
		judge(share >= s.share, fmt.Sprintf("%.1f%% of the limit of %d", 100*share, s.limit), fmt.Sprintf("%.0f%%", 100*s.share))
	}
	if s.limit > 0 && hasModel {
		judge(sexton.stats.Throttled < model.stats.Throttled, fmt.Sprint(sexton.stats.Throttled, " requests throttled"), fmt.Sprint("under ", model.stats.Throttled))
	}
	if s.beatModel {
		speedup := s.rate(sexton) / s.rate(model)
		judge(speedup >= speedupTarget, fmt.Sprintf("%.1f times the model", speedup), fmt.Sprint(speedupTarget, " times"))
	}
	if sexton.memory == 0 {
		fmt.Println("  memory cannot be measured on this system")
		return met, nil
	}
	judge(sexton.memory < memoryTarget, fmt.Sprintf("%.0f MB at the peak", float64(sexton.memory)/1e6), fmt.Sprintf("under %.0f MB", memoryTarget/1e6))
	return met, nil
}

func (s scenario) rate(m measurement) float64 {
	return float64(s.data.rows+m.stats.Deleted) / m.elapsed.Seconds()
}

func (s scenario) show(who string, m measurement) {
	fmt.Printf("  %-7s %6.1f s  %6.0f rows/s  %6d requests, %d throttled\n", who, m.elapsed.Seconds(), s.rate(m), m.stats.Requests, m.stats.Throttled)
}

func (s scenario) measure(sweep func(context.Context, *tableserver.Server) (memory int64, err error)) (measurement, error) {
	options := tableserver.LikeAzure()
	if s.memoryOnly {
		options.AccountRate, options.PartitionRate = 0, 0
	}
	server := tableserver.Start(options)
	defer server.Close()
	young := s.data.fill(server)
	if s.undated {
		young = server.Keys(tableName)
	}
	// The server shares this process, and must not pay for the fill during the run.
	runtime.GC()
	started := time.Now()
	memory, err := sweep(context.Background(), server)
	m := measurement{elapsed: time.Since(started), stats: server.Stats(), memory: memory}
	if err == nil && !slices.Equal(server.Keys(tableName), young) {
		err = errors.New("the rows that are left are not exactly the young ones")
	}
	return m, err
}

func (s scenario) runSexton(_ context.Context, server *tableserver.Server) (int64, error) {
	settings := map[string]string{"TABLE_STORAGE_CONNECTION_STRING": server.ConnectionString()}
	args := []string{"sweep", "--table", tableName, "--older-than", retention.String(), "--max-rate", "0", "--yes", "--json"}
	if s.undated {
		args = append(args, "--age-property", "Text")
	}
	if s.archive {
		blobs := blobserver.Start(blobserver.Options{Latency: tableserver.LikeAzure().Latency})
		defer blobs.Close()
		settings["BLOB_STORAGE_CONNECTION_STRING"], args = blobs.ConnectionString(), append(args, "--archive", "swept")
	}
	command, err := cli.Run(os.TempDir(), settings, 0, args...)
	if err != nil {
		return 0, err
	}
	var counts struct{ Deleted, Archived int64 }
	if err := json.Unmarshal([]byte(command.Stdout.String()), &counts); err != nil {
		return 0, err
	}
	if deleted := server.Stats().Deleted; counts.Deleted != int64(deleted) {
		return 0, fmt.Errorf("sexton counted %d deletes and the server %d", counts.Deleted, deleted)
	}
	if s.archive && counts.Archived != counts.Deleted {
		return 0, fmt.Errorf("sexton archived %d rows and deleted %d", counts.Archived, counts.Deleted)
	}
	return command.PeakMemory(), nil
}
