// Command demo-collect shows the collector: the built binary plans and applies on
// Azurite, against the stand-in scheduler, and the container is checked afterwards.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"text/tabwriter"
	"time"

	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/collecttest"
	"sexton/shared/testbed/ledger"
	"sexton/shared/testbed/rig"
	"sexton/shared/testbed/taskhub"
)

const orphansPerSDK = 10

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "The demo FAILED:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "sexton-demo")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	fmt.Println("Starting Azurite, and a stand-in scheduler that pages by offset and purges during a scan.")
	hub := taskhub.New(taskhub.Options{PageCap: 7})
	r, err := rig.Start(ctx, rig.Options{Azurite: true, Ledger: ledger.Options{Reads: hub.Serve}, Settings: map[string]string{"PAYLOAD_UNMARKED": "delete"}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	// The instances start after the uploads, so that only their tokens keep the live blobs.
	seeded, err := collecttest.Seed(ctx, r.Payloads, hub, orphansPerSDK, time.Now().Add(time.Hour))
	if err != nil {
		return err
	}
	fmt.Printf("Uploaded %d blobs as %d SDKs write them. Most have no marker, so PAYLOAD_UNMARKED is delete.\n", len(seeded), len(collecttest.SDKs))
	fmt.Println("Azurite cannot age a blob and has no soft delete, so the demo turns off three safeguards. Keep them on for real data.")
	time.Sleep(3 * time.Second) // storage's clock counts whole seconds

	for _, command := range []string{
		"collect plan --out plan.jsonl --longest-signal-delay 0 --grace 1s --price-per-gb 0.018",
		"collect apply plan.jsonl --no-other-hubs --wait 0 --without-soft-delete --delete-rate 100 --yes",
	} {
		if err := cli.Show(dir, r.Settings, 0, strings.Fields(command)...); err != nil {
			return err
		}
	}
	present, err := collecttest.Present(ctx, r.Payloads)
	if err != nil {
		return err
	}
	return check(seeded, present)
}

// check tells only what the listing shows.
func check(seeded []collecttest.Seeded, present map[string]bool) error {
	type line struct{ orphans, deleted, others, kept int }
	var writers []string
	lines, wrong := map[string]*line{}, 0
	for _, blob := range seeded {
		if lines[blob.Writer] == nil {
			lines[blob.Writer], writers = &line{}, append(writers, blob.Writer)
		}
		l, isOrphan := lines[blob.Writer], blob.Role == collecttest.Orphan
		all, right := &l.others, &l.kept
		if isOrphan {
			all, right = &l.orphans, &l.deleted
		}
		*all++
		if present[blob.Name] == isOrphan {
			wrong++
		} else {
			*right++
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nWRITER\tORPHANS DELETED\tOTHERS KEPT")
	for _, writer := range writers {
		l := lines[writer]
		fmt.Fprintf(table, "%s\t%d of %d\t%d of %d\n", writer, l.deleted, l.orphans, l.kept, l.others)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if wrong > 0 {
		return fmt.Errorf("%d blobs were wrongly deleted or wrongly kept", wrong)
	}
	fmt.Println("\nChecked the container: every orphan is gone, and every live or foreign blob is there.")
	return nil
}
