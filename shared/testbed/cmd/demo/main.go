// Command demo shows the purge with the built binary: under the stand-in host on
// Azurite, and then by hand with only the required settings, followed by a restore.
package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"sexton/shared/core/progress"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/ledger"
	"sexton/shared/testbed/rig"
)

var mix = rig.Mix{rig.Owned: 520, rig.Unmarked: 40, rig.OtherOwner: 10, rig.Leased: 20, rig.Absent: 30, rig.Legacy: 10, rig.Malformed: 10}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "The demo FAILED:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()

	fmt.Println("Starting Azurite, and stand-ins for the scheduler and Service Bus.")
	r, err := rig.Start(ctx, rig.Options{Azurite: true, Settings: map[string]string{
		// Azurite manages about 150 checked deletes a second.
		"PURGE_MAX_RATE": "100",
	}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	seeded, err := r.Seed(ctx, mix)
	if err != nil {
		return err
	}
	before, err := r.Listing(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("Uploaded %d blobs and added %d tombstones. Running sexton under the stand-in Functions host.\n", len(before), len(seeded))
	if err := r.StartHost(nil); err != nil {
		return err
	}
	stopProgress := progress.Show(os.Stdout, func(time.Duration) string {
		return fmt.Sprintf("%d of %d tombstones reported", len(seeded)-r.Ledger.Stats().Untried, len(seeded))
	})
	err = r.AwaitReported(ctx)
	stopProgress()
	if err != nil {
		return err
	}
	after, err := r.Listing(ctx)
	if err != nil {
		return err
	}
	freed, err := printOutcomes(seeded, r.Ledger.Rows(), before, after)
	if err != nil {
		return err
	}
	fmt.Printf("\nDeleted %d blobs (%s). Sexton's logs count: %s.\n", len(before)-len(after), humanize.Bytes(freed), loggedCauses(r.Logs.String()))
	if err := r.Verify(ctx); err != nil {
		return err
	}
	fmt.Println("Checked the container: every owned blob is gone, and every other one is whole.")
	if err := purgeLeftovers(ctx, r); err != nil {
		return err
	}
	return drainAndRestore(ctx)
}

// purgeLeftovers deletes the unmarked blobs, as an operator would who knows whose the container is.
func purgeLeftovers(ctx context.Context, r *rig.Rig) error {
	fmt.Println("\n$ export PAYLOAD_UNMARKED=delete")
	settings := maps.Clone(r.Settings)
	settings["PAYLOAD_UNMARKED"] = "delete"
	// Another owner's blobs and the bad tokens stay on the list.
	if err := cli.Show(os.TempDir(), settings, 3, "leftovers", "purge", "--yes"); err != nil {
		return err
	}
	r.UnmarkedDeleted = true
	if err := r.Verify(ctx); err != nil {
		return err
	}
	fmt.Println("Checked the container again: the unmarked blobs are gone too, and the other owner's are whole.")
	return nil
}

// printOutcomes tells only what the listings and the ledger show. It returns the bytes freed.
func printOutcomes(seeded []rig.Seeded, rows []ledger.Row, before, after map[string]int) (uint64, error) {
	type line struct {
		rows, deleted, kept int
		bytes               uint64
		states              map[ledger.State]bool
	}
	lines := map[rig.Kind]*line{}
	for i, one := range seeded {
		if lines[one.Kind] == nil {
			lines[one.Kind] = &line{states: map[ledger.State]bool{}}
		}
		l := lines[one.Kind]
		l.rows++
		l.states[rows[i].State] = true
		if after[one.Name] > 0 {
			l.kept++
		} else if before[one.Name] > 0 {
			l.deleted++
			l.bytes += uint64(before[one.Name])
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nTOMBSTONE\tROWS\tBLOBS DELETED\tBYTES DELETED\tBLOBS KEPT\tROW IS NOW")
	var freed uint64
	for _, kind := range []rig.Kind{rig.Owned, rig.Unmarked, rig.OtherOwner, rig.Leased, rig.Absent, rig.Legacy, rig.Malformed} {
		l := lines[kind]
		freed += l.bytes
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\t%d\t%s\n", kind, l.rows, l.deleted, humanize.Bytes(l.bytes), l.kept,
			strings.Trim(fmt.Sprint(slices.Sorted(maps.Keys(l.states))), "[]"))
	}
	return freed, table.Flush()
}

func loggedCauses(logs string) string {
	totals := map[string]int{}
	for summary := range cli.Lines[struct{ Causes map[string]int }](logs) {
		for cause, count := range summary.Causes {
			totals[cause] += count
		}
	}
	var parts []string
	for _, cause := range slices.Sorted(maps.Keys(totals)) {
		parts = append(parts, fmt.Sprint(totals[cause], " ", cause))
	}
	return strings.Join(parts, ", ")
}
