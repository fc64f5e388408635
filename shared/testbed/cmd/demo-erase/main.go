// Command demo-erase erases a tenant from related tables in SQLite, and from a table and a
// container on Azurite, with the built binary. It then checks what is left.
package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"sexton/shared/azure/storage"
	"sexton/shared/testbed/azurite"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/database"
	"sexton/shared/testbed/erasetest"
)

const yaml = `erasures:
  tenant:
    - guard: {table: tenants, column: id, where: {deleted_at: null}}
    - sql: {table: tenants, column: id}
    - sql: {table: tasks, column: tenant_id}
    - sql: {table: comments, column: task_id, parent: tasks}
    - sql: {table: invoices, column: tenant_id, set: {name: erased, email: null}}
    - keep: {table: payments, reason: tax law}
    - table: {name: event, partition_key: "TenantId={tenant}"}
    - blobs: {container: files, prefix: "{tenant}/"}
`

// Tasks form a tree, and comments do not say whose they are. The column written_by is only for the final check.
const schema = `CREATE TABLE tenants (id text PRIMARY KEY, deleted_at text);
CREATE TABLE tasks (id integer PRIMARY KEY, tenant_id text REFERENCES tenants, part_of integer REFERENCES tasks);
CREATE INDEX tasks_part_of ON tasks (part_of);
CREATE TABLE comments (id integer PRIMARY KEY, task_id integer REFERENCES tasks, written_by text);
CREATE INDEX comments_task ON comments (task_id);
CREATE TABLE invoices (id integer PRIMARY KEY, tenant_id text, name text, email text);
CREATE TABLE payments (invoice_id integer REFERENCES invoices, amount integer);`

// rowsOfATenant has {t} in the place of the id.
const rowsOfATenant = `INSERT INTO tenants (id) VALUES ('{t}');
INSERT INTO tasks (tenant_id) VALUES ('{t}');
WITH RECURSIVE up_to (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM up_to WHERE n < 1200)
INSERT INTO tasks (tenant_id, part_of) SELECT '{t}', (SELECT id FROM tasks WHERE tenant_id = '{t}') FROM up_to;
INSERT INTO comments (task_id, written_by) SELECT id, '{t}' FROM tasks, (VALUES (1), (2)) WHERE tenant_id = '{t}';
INSERT INTO invoices (tenant_id, name, email) SELECT '{t}', 'Ada Payer', 'ada@example.com' FROM (VALUES (1), (2), (3));
INSERT INTO payments SELECT id, 100 FROM invoices WHERE tenant_id = '{t}';`

// counts is what one tenant has. named counts the invoices that still have a name or an address.
type counts struct{ tasks, comments, named, payments, table, blobs int }

var (
	tenants   = []string{"t1", "t10", "t1-b"}
	perTenant = counts{tasks: 1200, comments: 2400, named: 3, payments: 3, table: 120, blobs: 12}
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "demo-erase:", err)
		os.Exit(1)
	}
}

type demo struct {
	dir      string
	settings map[string]string
	app      *erasetest.App
	events   erasetest.Table
	files    erasetest.Container
}

func run(ctx context.Context) error {
	tables, err := azurite.Start(storage.Table)
	if err != nil {
		return err
	}
	defer tables.Close()
	blobs, err := azurite.Start(storage.Blob)
	if err != nil {
		return err
	}
	defer blobs.Close()
	db, err := new(database.Servers).Create(database.SQLite)
	if err != nil {
		return err
	}
	defer db.Close()
	dir, err := os.MkdirTemp("", "demo-erase")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // a temporary folder

	d := demo{dir: dir, app: &erasetest.App{DB: db}}
	var appErr, tableErr, containerErr error
	d.settings, appErr = d.app.Init(dir, yaml, map[string]string{
		"TABLE_STORAGE_CONNECTION_STRING": tables.ConnectionString(), "BLOB_STORAGE_CONNECTION_STRING": blobs.ConnectionString(),
	})
	d.events, tableErr = erasetest.CreateTable(ctx, tables.ConnectionString(), "event")
	d.files, containerErr = erasetest.CreateContainer(ctx, blobs.ConnectionString(), "files")
	if err := errors.Join(appErr, tableErr, containerErr); err != nil {
		return err
	}
	if err := d.fill(ctx); err != nil {
		return err
	}
	return d.show(ctx)
}

func (d demo) fill(ctx context.Context) error {
	err := d.app.Exec(schema)
	for _, tenant := range tenants {
		err = errors.Join(err, d.app.Exec(strings.ReplaceAll(rowsOfATenant, "{t}", tenant)), d.events.Put(ctx, "TenantId="+tenant, perTenant.table))
		for i := range perTenant.blobs {
			err = errors.Join(err, d.files.Put(ctx, fmt.Sprintf("%s/report-%d.pdf", tenant, i)))
		}
	}
	return err
}

func (d demo) show(ctx context.Context) error {
	fmt.Printf("sexton.yaml:\n\n%s", yaml)
	if err := d.expect(ctx, "Before", map[string]counts{"t1": perTenant, "t10": perTenant, "t1-b": perTenant}); err != nil {
		return err
	}
	const transaction = `BEGIN;
UPDATE tenants SET deleted_at = datetime('now') WHERE id = 't1';
INSERT INTO sexton_erasure_task (task_type, tenant_id) VALUES ('tenant', 't1');
COMMIT;`
	fmt.Printf("\nThe application deletes t1:\n\n%s\n", transaction)
	if err := d.app.Exec(transaction); err != nil {
		return err
	}
	for _, args := range [][]string{{"preview", "tenant", "t1"}, {"run"}, {"show", "1"}} {
		command, err := cli.Run(d.dir, d.settings, 0, append([]string{"erase"}, args...)...)
		if err != nil {
			return err
		}
		fmt.Printf("\n$ sexton erase %s\n%s", strings.Join(args, " "), &command.Stdout)
	}
	if err := d.expect(ctx, "After", map[string]counts{"t1": {payments: perTenant.payments}, "t10": perTenant, "t1-b": perTenant}); err != nil {
		return err
	}
	fmt.Println("\nChecked: only the anonymised invoices and the payments of t1 are left, and t10 and t1-b lost nothing.")
	return nil
}

// expect counts everything in the three stores, prints it, and compares it with want.
func (d demo) expect(ctx context.Context, title string, want map[string]counts) error {
	tasks, tasksErr := d.app.CountBy("tasks", "tenant_id")
	comments, commentsErr := d.app.CountBy("comments", "written_by")
	named, namedErr := d.app.CountBy("invoices WHERE name <> 'erased' OR email IS NOT NULL", "tenant_id")
	payments, paymentsErr := d.app.CountBy("payments JOIN invoices ON id = invoice_id", "tenant_id")
	partitions, tableErr := d.events.Partitions(ctx)
	names, blobErr := d.files.Names(ctx)
	if err := errors.Join(tasksErr, commentsErr, namedErr, paymentsErr, tableErr, blobErr); err != nil {
		return err
	}
	blobs := map[string]int{}
	for _, name := range names {
		tenant, _, _ := strings.Cut(name, "/")
		blobs[tenant]++
	}
	got := map[string]counts{}
	const line = "%-8v %6v %9v %15v %9v %11v %6v\n"
	fmt.Printf("\n"+line, title, "tasks", "comments", "named invoices", "payments", "table rows", "blobs")
	for _, tenant := range tenants {
		has := counts{tasks[tenant], comments[tenant], named[tenant], payments[tenant], partitions["TenantId="+tenant], blobs[tenant]}
		fmt.Printf(line, tenant, has.tasks, has.comments, has.named, has.payments, has.table, has.blobs)
		got[tenant] = has
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("the stores hold %v, not %v", got, want)
	}
	return nil
}
