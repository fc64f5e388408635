package sql_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/doctor"
	"sexton/shared/jobs/erase/sql/advise"
	"sexton/shared/jobs/erase/sql/schema"
	"sexton/shared/jobs/erase/task"
	"sexton/shared/testbed/database"
)

// TestSafety holds every engine to deleting nothing that must stay.
func TestSafety(t *testing.T) {
	for _, kind := range database.Kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			runCases(t, kind, safetyCases)
		})
	}
}

var safetyCases = map[string]func(*fixture){
	"an entry that clears a reference is no parent": func(f *fixture) {
		f.script(`CREATE TABLE staff (id int PRIMARY KEY, org int);
			CREATE TABLE bill (id int PRIMARY KEY, org int, name varchar(9), approver int, FOREIGN KEY (approver) REFERENCES staff (id));
			CREATE TABLE note (id int PRIMARY KEY, bill int, FOREIGN KEY (bill) REFERENCES bill (id));
			INSERT INTO staff VALUES (1, 1), (2, 2), (3, 3);
			INSERT INTO bill VALUES (1, 1, 'a', 1), (2, 2, 'b', 1), (3, 3, 'c', 3), (4, 2, 'd', 3);
			INSERT INTO note VALUES (1, 1), (2, 2), (3, 3), (4, 4)`)
		const others = "sql: {table: staff, column: org}, sql: {table: bill, column: approver, parent: staff, set: {approver: null}}, sql: {table: note, column: bill, parent: bill}"
		f.typed(others, "sql: {table: bill, column: org, set: {name: erased}}").erases("1")
		assert.Equal(f, "2 3 4", f.ids("note"))
		f.typed(others, "sql: {table: bill, column: org}").erases("3")
		assert.Equal(f, []string{"2 4", "1 2 4", "2"}, []string{f.ids("note"), f.ids("bill"), f.ids("staff")})
	},

	"a view that goes by the session is refused": func(f *fixture) {
		function, has := byKind{
			database.Postgres: "RETURNS int LANGUAGE sql IMMUTABLE AS $$ SELECT current_setting('app.org', true)::int $$",
			database.MariaDB:  "RETURNS int NO SQL RETURN @org",
			database.MySQL:    "RETURNS int NO SQL RETURN @org",
		}[f.app.Server]
		if !has {
			return
		}
		f.script(`CREATE TABLE club (id int PRIMARY KEY, owner varchar(99));
			CREATE TABLE badge (id int, club int);
			CREATE FUNCTION this_club() ` + function + `;
			CREATE VIEW by_function AS SELECT * FROM club WHERE id = this_club();
			CREATE VIEW by_user AS SELECT * FROM club WHERE owner = CURRENT_USER;
			CREATE VIEW by_nesting AS SELECT * FROM by_user;
			CREATE VIEW by_nothing AS SELECT * FROM club WHERE LOWER(owner) <> 'USER';
			INSERT INTO club VALUES (1, 'al');
			INSERT INTO badge VALUES (1, 1), (2, 2)`)
		const badges = "sql: {table: badge, column: club}"
		for _, view := range []string{"by_function", "by_user", "by_nesting"} {
			f.typed("guard: {table: "+view+", column: id}", badges).isRefused("1", "row_security")
			f.typed("sql: {table: "+view+", column: id}").isRefused("1", "row_security")
		}
		plain := f.typed("guard: {table: by_nothing, column: id}", badges)
		assert.Equal(f, task.Held, plain.run("1").State)
		plain.erases("2")
		assert.Equal(f, "1", f.ids("badge"))
	},

	"a guard whose where matches nothing is refused": func(f *fixture) {
		f.script(`CREATE TABLE shop (id int PRIMARY KEY, status varchar(9), closed date, opened date NOT NULL);
			CREATE TABLE sale (id int, shop int);
			INSERT INTO shop VALUES (1, 'active', NULL, '2020-01-01');
			INSERT INTO sale VALUES (1, 1)`)
		guarded := func(where string) typed {
			return f.typed("guard: {table: shop, column: id, where: {"+where+"}}", "sql: {table: sale, column: shop}")
		}
		guarded("status: live").isRefused("1", "unsafe_guard (WhereMatchesNothing)")
		guarded("opened: null").isRefused("1", "unsafe_guard (WhereMatchesNothing)")
		guarded("closed: today").isRefused("1", "bad_value (WrongType)")
		if f.app.Server != database.Postgres && f.app.Server != database.PgBouncer { // PostgreSQL refuses the text itself
			guarded("closed: is null").isRefused("1", "bad_value (WrongType)")
		}
		f.script("UPDATE shop SET closed = '2021-01-01';\nINSERT INTO shop VALUES (2, 'active', '2021-01-01', '2020-01-01')")
		guarded("closed: null").isRefused("1", "unsafe_guard (WhereMatchesNothing)")
		f.exec("DELETE FROM shop WHERE id = 2")
		guarded("closed: null, status: active").erases("1")
		assert.Empty(f, f.ids("sale"))
	},

	"a guard looks as widely as a target deletes": func(f *fixture) {
		f.createTable("host", f.lenientText(), "acme", "Gone")
		f.createTable("firm", f.strictText(), "acme")
		y := f.typed("guard: {table: firm, column: org}", "sql: {table: host, column: org, match: collation}")
		assert.Equal(f, task.Held, y.run("ACME").State)
		y.erases("gone")
		assert.Equal(f, []string{"acme"}, f.labels("host"))
	},

	"a kept table is not deleted through a view or an ancestor": func(f *fixture) {
		f.script(`CREATE TABLE payer (id int PRIMARY KEY, org int);
			CREATE TABLE payment (id int PRIMARY KEY, payer int);
			CREATE VIEW paid AS SELECT id, (SELECT org FROM payer WHERE payer.id = payment.payer) AS org FROM payment;
			INSERT INTO payer VALUES (1, 1);
			INSERT INTO payment VALUES (1, 1)`)
		f.typed("sql: {table: payment, column: payer}", "keep: {table: paid, reason: tax}").isRefused("1", "unsafe_cascade")
		if f.app.Kind != database.SQLite {
			f.typed("sql: {table: paid, column: org}", "keep: {table: payment, reason: tax}").isRefused("1", "unsafe_cascade")
		}
		if f.app.Server == database.Postgres {
			f.script("CREATE TABLE old () INHERITS (payment);\nCREATE TABLE held () INHERITS (old)")
			f.typed("sql: {table: payment, column: payer}", "keep: {table: held, reason: law}").isRefused("1", "KeptAndDeleted")
		}
		assert.Equal(f, "1", f.ids("payment"))
	},
}

func TestPostgresInheritsNoTimeZoneOrDateStyle(t *testing.T) {
	t.Parallel()
	f := newFixture(t, database.Postgres)
	user, address := f.postgresUser()
	f.script(`CREATE TABLE firm (id int, closed timestamptz);
		CREATE TABLE visit (id int, firm int, day timestamptz);
		INSERT INTO firm VALUES (1, 'epoch');
		INSERT INTO visit VALUES (1, 1, NULL), (2, 2, '2020-01-02Z'), (3, 2, '2020-02-01Z');
		ALTER ROLE ` + user + ` SET TimeZone = 'Asia/Tokyo';
		ALTER ROLE ` + user + ` SET DateStyle = 'SQL, DMY'`)
	y := f.typed("guard: {table: firm, column: id, where: {closed: 1970-01-01}}", "sql: {table: visit, column: firm, where: {day: 01/02/2020}}").at(address)
	assert.Equal(t, task.Held, y.run("1").State)
	y.erases("2")
	assert.Equal(t, "1 3", f.ids("visit"))
}

func TestAGuardOnAnEmptyViewThatCannotBeReadIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, database.MariaDB)
	f.script(`CREATE TABLE firm (id int, owner varchar(99));
		CREATE TABLE memo (id int, firm int);
		CREATE VIEW mine AS SELECT * FROM firm WHERE owner = USER();
		CREATE VIEW everyone AS SELECT * FROM firm;
		INSERT INTO firm VALUES (1, 'al');
		INSERT INTO memo VALUES (1, 1), (2, 2);
		CREATE USER viewer@'127.0.0.1' IDENTIFIED BY 'secret';
		GRANT SELECT, UPDATE, DELETE ON *.* TO viewer@'127.0.0.1'`)
	const memos = "sql: {table: memo, column: firm}"
	f.typed("guard: {table: mine, column: id}", memos).at(f.urlOf("viewer")).isRefused("1", "unsafe_guard (OpaqueView)")
	showsRows := f.typed("guard: {table: everyone, column: id}", memos)
	const warning = "a view that Sexton cannot inspect"
	assert.NotContains(t, strings.Join(showsRows.findings(doctor.Warning), "\n"), warning)
	assert.Contains(t, strings.Join(showsRows.at(f.urlOf("viewer")).findings(doctor.Warning), "\n"), warning)
	showsRows.at(f.urlOf("viewer")).erases("2")
	assert.Equal(t, "1", f.ids("memo"))
}

func TestOfSeveralReferencesToTheTenantOnlyItsOwnIsSuggested(t *testing.T) {
	t.Parallel()
	f := newFixture(t, database.SQLite)
	f.script(`CREATE TABLE orgs (id int PRIMARY KEY);
		CREATE TABLE shares (recipient int REFERENCES orgs, org_id int REFERENCES orgs, witness int REFERENCES orgs);
		CREATE TABLE trades (buyer int REFERENCES orgs, seller int REFERENCES orgs)`)
	orgs, err := schema.ParseTable("orgs", "")
	require.NoError(t, err)
	draft, err := advise.Suggest(t.Context(), f.db, orgs)
	require.NoError(t, err)
	doubtful := map[string]bool{}
	for _, target := range draft.Targets {
		doubtful[target.Column] = target.Doubtful
	}
	assert.Equal(t, map[string]bool{"id": false, "org_id": false, "recipient": true, "witness": true, "buyer": true, "seller": true}, doubtful)
}
