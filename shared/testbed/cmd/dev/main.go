// Command dev keeps a seeded testbed running, so that each of sexton's commands can be tried by hand.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"sexton/shared/azure/storage"
	"sexton/shared/testbed/azurite"
	"sexton/shared/testbed/checkout"
	"sexton/shared/testbed/collecttest"
	"sexton/shared/testbed/database"
	"sexton/shared/testbed/erasetest"
	"sexton/shared/testbed/ledger"
	"sexton/shared/testbed/rig"
	"sexton/shared/testbed/taskhub"
)

const rules = `sweeps:
  logs:
    table: Logs
    age_key: date
    older_than: 90d
erasures:
  events:
    - guard: {table: Organization, column: Id}
    - sql: {table: Event, column: OrganizationId}
    - table: {name: event, partition_key: "OrganizationId={tenant}"}
    - blobs: {container: files, prefix: "{tenant}/"}
`

const tour = `
They are saved in %s, beside a sexton.yaml. In another terminal:

  cd %[1]s && export PATH=%s:$PATH
  sexton doctor
  sexton audit
  sexton drain --dry-run
  sexton drain
  sexton leftovers
  sexton collect plan --out plan.jsonl --longest-signal-delay 0 --grace 1s
  sexton collect apply plan.jsonl --no-other-hubs --wait 0 --without-soft-delete
  sexton sweep --rule logs
  sexton erase add events t1 && sexton erase run
  sexton status

Or let one process do all three jobs, as in a container:

  sexton erase add events t1 && sexton run --listen 127.0.0.1:8080
  curl -s 127.0.0.1:8080/metrics | grep '^sexton.*deleted_total'

Ctrl-C stops the testbed.
`

func main() {
	contract := flag.String("contract", string(ledger.Released), "what the scheduler serves: released, draft, interim or neither")
	withHost := flag.Bool("host", false, "also run the purge's functions, which drain the backlog at once")
	flag.Parse()
	if err := run(ledger.Contract(*contract), *withHost); err != nil {
		fmt.Fprintln(os.Stderr, "dev:", err)
		os.Exit(1)
	}
}

func run(contract ledger.Contract, withHost bool) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root, err := checkout.Root()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "sexton-dev")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	hub := taskhub.New(taskhub.Options{})
	r, err := rig.Start(ctx, rig.Options{Azurite: true, Ledger: ledger.Options{Contract: contract, Backoff: 30 * time.Second, Reads: hub.Serve},
		Settings: map[string]string{"PURGE_MAX_RATE": "100"}}) // about what Azurite manages
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	tables, err := azurite.Start(storage.Table)
	if err != nil {
		return err
	}
	defer tables.Close()
	db, err := new(database.Servers).Create(database.SQLite)
	if err != nil {
		return err
	}
	defer db.Close()

	mix := rig.Mix{rig.Owned: 300, rig.Foreign: 10, rig.Leased: 3, rig.Absent: 5, rig.Legacy: 2, rig.Malformed: 2, rig.OutOfScope: 2}
	if _, err := r.Seed(ctx, mix); err != nil {
		return err
	}
	if _, err := collecttest.Seed(ctx, r.Payloads, hub, 5, time.Now()); err != nil {
		return err
	}
	settings := maps.Clone(r.Settings)
	maps.DeleteFunc(settings, func(name, _ string) bool { return strings.HasSuffix(name, "_Disabled") })
	settings["TABLE_STORAGE_CONNECTION_STRING"] = tables.ConnectionString()
	settings["BLOB_STORAGE_CONNECTION_STRING"] = settings["PAYLOAD_STORAGE_CONNECTION_STRING"]
	app := &erasetest.App{DB: db}
	settings, err = app.Init(dir, rules, settings)
	if err != nil {
		return err
	}
	if err := errors.Join(seedLogs(ctx, tables), seedTenants(ctx, app, settings), saveSettings(dir, settings)); err != nil {
		return err
	}
	if withHost {
		if err := r.StartHost(nil); err != nil {
			return err
		}
	}
	fmt.Printf("The testbed is running with these settings:\n\n")
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		fmt.Printf("  %s='%s'\n", name, settings[name])
	}
	fmt.Printf(tour, dir, filepath.Join(root, "dist"))
	<-ctx.Done()
	return nil
}

func seedLogs(ctx context.Context, tables *azurite.Server) error {
	logs, err := erasetest.CreateTable(ctx, tables.ConnectionString(), "Logs")
	for days := 5; days < 200 && err == nil; days += 20 {
		err = logs.Put(ctx, time.Now().AddDate(0, 0, -days).Format("20060102"), 50)
	}
	return err
}

// seedTenants gives t1 and t10 data everywhere. Only t10 still exists.
func seedTenants(ctx context.Context, app *erasetest.App, settings map[string]string) error {
	events, tableErr := erasetest.CreateTable(ctx, settings["TABLE_STORAGE_CONNECTION_STRING"], "event")
	files, containerErr := erasetest.CreateContainer(ctx, settings["BLOB_STORAGE_CONNECTION_STRING"], "files")
	if err := errors.Join(tableErr, containerErr, app.CreateTables()); err != nil {
		return err
	}
	err := app.Exec("INSERT INTO Organization VALUES ('t10')")
	for _, tenant := range []string{"t1", "t10"} {
		err = errors.Join(err, app.AddEvents(tenant, 1500), events.Put(ctx, "OrganizationId="+tenant, 50), files.Put(ctx, tenant+"/report.pdf"))
	}
	return err
}

func saveSettings(dir string, settings map[string]string) error {
	text, err := json.MarshalIndent(struct{ Values map[string]string }{settings}, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "local.settings.json"), text, 0o600)
}
