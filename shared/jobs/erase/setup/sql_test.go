package setup_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"sexton/shared/jobs/erase/setup"
)

func TestAWrongRelationalEntryIsRefusedWithItsCause(t *testing.T) {
	const root = "sql: {table: a, column: org}, "
	for entries, want := range map[string]string{
		`sql: {table: a, column: b, where: "x = 1"}`:                                                        "and no SQL",
		`sql: {table: a, column: b, where: {x: [1, 2]}}`:                                                    "one value each",
		`sql: {table: a, column: b, where: {"x > 1": 1}}`:                                                   "names of columns",
		`sql: {table: a, column: b, where: {x: 1, X: 2}}`:                                                   "twice",
		`sql: {table: a, column: b, set: {x: "gone-{tenant}"}}`:                                             "does not fill in",
		`sql: {table: a, column: b, set: {}}`:                                                               "set has no value",
		`sql: {table: a, column: b, SET: }`:                                                                 "set has no value",
		`sql: {table: a, column: b, where: }`:                                                               "where has no value",
		`sql: {table: a, column: b, parent: ""}`:                                                            "parent has no value",
		`sql: {table: a, column: b, match: loose}`:                                                          "exact or collation",
		`sql: {table: a, column: b, parent_column: c}`:                                                      "goes with parent",
		`sql: {table: a, column: b, parent: c}`:                                                             "table of another entry",
		`sql: {table: a, column: b, parent: a}`:                                                             "table of another entry",
		`sql: {table: a, column: b, parent: c}, sql: {table: c, column: d, parent: a}`:                      "in a circle",
		`keep: {table: a, reason: law}`:                                                                     "nothing erased",
		root + `keep: {table: b}`:                                                                           "needs a reason",
		root + `keep: {table: b, reason: law}, sql: {table: c, column: d, parent: b}`:                       "with a column",
		root + `sql: {table: b, column: c, parent: a, database: other}`:                                     "same type and database",
		root + `sql: {table: b, column: c, parent: a, match: collation}`:                                    "parent's entry",
		root + `guard: {table: b, column: c, parent: a}`:                                                    `unknown key "parent"`,
		root + `row_security: role`:                                                                         "with a dot",
		root + `row_security: a.b, row_security: a.c`:                                                       "given twice",
		root + `sql: {table: a, column: o, set: {x: 1}}, sql: {table: b, column: c, parent: a}`:             "some rows are deleted and others stay",
		`sql: {table: x.a, column: o}, sql: {table: y.a, column: o}, sql: {table: b, column: c, parent: a}`: "could be x.a or y.a",
	} {
		_, err := setup.Read(settingsFor(t, "erasures: {t: ["+entries+"]}", nil))
		assert.ErrorContains(t, err, want, entries)
	}
}

func TestAWrongRateIsRefused(t *testing.T) {
	_, err := setup.Read(settingsFor(t, sqlOnly, map[string]string{"ERASE_MAX_RATE": "-1"}))
	assert.ErrorContains(t, err, "ERASE_MAX_RATE")
}
