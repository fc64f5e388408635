package config

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type place struct {
	Table  string `yaml:"table"`
	Column string `yaml:"column_name"`
	Count  int    `yaml:"count"`
}

type step struct {
	SQL *place `yaml:"sql"`
}

func fileReader(t *testing.T, text string) *Reader {
	return FromMap(map[string]string{FileSetting: write(t, text)}).Reader()
}

func readSteps(r *Reader) (map[string][]step, error) {
	steps := Section[map[string][]step](r, ErasuresSection)
	return steps, r.Err()
}

// numbered repeats a format for each number below count.
func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i, i+1)
	}
	return text.String()
}

func TestMergeKeys(t *testing.T) {
	steps, err := readSteps(fileReader(t, `
x-base: &base {Table: base, Column-Name: id, count: 1}
X-More: &more {<<: *base, COUNT: 2}
x-types: &types
  USER: [{sql: *base}]
  team: [{sql: *more}]
erasures:
  <<: *types
  user:
    - sql: {table: own, <<: *more}
    - sql: {<<: [{TABLE: first}, *base]}
`))
	require.NoError(t, err)
	assert.Equal(t, map[string][]step{
		"user": {{&place{"own", "id", 2}}, {&place{"first", "id", 1}}},
		"team": {{&place{"base", "id", 2}}},
	}, steps)
}

func TestMistakesSpeakOfTheFile(t *testing.T) {
	for text, want := range map[string]string{
		"erasures: [a]":                                      "line 1: erasures must be names",
		"erasures:\n  user: 7":                               `line 2: "user" must be a list`,
		"erasures:\n  user: [sql]":                           `line 2: an entry of "user" must be keys with their values; the keys here are sql`,
		"erasures:\n  user:\n  - sql: users":                 "line 3: sql must be keys with their values; the keys here are table, column_name, count",
		"erasures: {user: [sql: {table: {id}}]}":             "table must be one value",
		"erasures: {user: [sql: {count: many}]}":             "count must be a number",
		"erasures: {user: [sql: {table: ! users}]}":          "table starts with !",
		"erasures: {user: [sql: {table: !!int x}]}":          "table starts with !",
		"erasures: {[a]: []}":                                "a key must be plain text",
		"erasures:\n  a: []\n  a: []":                        `line 3: the key "a" is already defined at line 2`,
		"erasures: {<<: 7}":                                  "<< takes an anchor",
		"erasures: {<<: {}, <<: {}}":                         "<< is given twice",
		"erasures: {<<: {a: [], a: []}}":                     "already defined",
		"erasures: &self {<<: *self}":                        "into itself",
		"erasures: &self {a: *self}":                         "must be a list",
		"erasures: *later":                                   "define it with &",
		"defaults: {}":                                       "any that starts with x-",
		"x-a: &a {tabel: t}\nerasures: {u: [sql: {<<: *a}]}": `line 1: unknown key "tabel"`,
	} {
		steps, err := readSteps(fileReader(t, text))
		require.ErrorContains(t, err, want, text)
		assert.NotRegexp(t, `unmarshal|config\.|!!|\[\]`, err.Error())
		assert.Nil(t, steps)
	}
}

func TestALoneExclamationMarkIsRefusedOnlyAsATag(t *testing.T) {
	const start = "# wow! \nerasures:\n  user:\n  - sql:\n      table: "
	for _, value := range []string{"! (a eq 1)", "!\t(a)", "!\r\n        a", "!", "&a ! a", "! &a a", "&a # so! \n        ! a", "! 'a'", "!<!> a", "!(a)"} {
		_, err := readSteps(fileReader(t, start+value))
		assert.ErrorContains(t, err, "line 5: table starts with !", value)
	}
	for value, want := range map[string]string{`"! (a)"`: "! (a)", "a ! b!": "a ! b!", "|-\n        ! a": "! a", "a # ! b": "a", "a!\n        b!>": "a! b!>", "!!str a!": "a!"} {
		steps, err := readSteps(fileReader(t, start+value))
		require.NoError(t, err, value)
		assert.Equal(t, want, steps["user"][0].SQL.Table)
	}
	steps, err := readSteps(fileReader(t, "erasures: ! {user: ! [sql: ! {table: a}]}"))
	require.NoError(t, err)
	assert.Equal(t, map[string][]step{"user": {{&place{Table: "a"}}}}, steps)
}

func TestFilesPastALimitAreRefusedCheaply(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"duplicate keys":    {"erasures:\n" + strings.Repeat("  a: []\n", 3000), "limit of 1000 keys"},
		"fewer duplicates":  {"erasures:\n" + strings.Repeat("  a: []\n", 1000), "more mistakes"},
		"keys for a value":  {"erasures: {a: [sql: {table: {" + strings.Repeat("a,", 50_000) + "}}]}", "one value"},
		"aliases":           {"x-a: &a [" + strings.Repeat("sql: {table: t},", 5000) + "]\nerasures:\n" + numbered("  t%d-%d: *a\n", 500), "aliases written out"},
		"long aliased text": {"x-a: &a " + strings.Repeat("a", 500_000) + "\nerasures: {a: [" + strings.Repeat("sql: {table: *a},", 5000) + "]}", "aliases written out"},
		"doubling merges":   {"x-0: &a0 {}\n" + numbered("x-%[2]d: &a%[2]d {<<: [*a%[1]d, *a%[1]d, *a%[1]d]}\n", 18) + "erasures: *a18", "aliases written out"},
		"chain of merges":   {"x-0: &a0 {}\n" + numbered("x-%[2]d: &a%[2]d {<<: *a%[1]d}\n", 500) + "erasures: *a500", "limit of 20 merges"},
		"depth":             {"erasures: " + strings.Repeat("[", 100_000), "nested too deeply"},
		"nodes":             {"erasures: {" + strings.Repeat("a,", 500_000) + "}", "limit of 150000"},
		"most nodes parsed": {"erasures: {" + strings.Repeat("a,", maxMarks-10) + "}", "limit of 1000 keys"},
		"comments":          {strings.Repeat("#\n\n", 340_000), "limit of 150000"},
		"tag prefix":        {"%TAG !a! " + strings.Repeat("a", 500_000) + "\n---\nerasures: [" + strings.Repeat("!a!b c,", 50_000) + "]", "%TAG"},
		"lone tags":         {"erasures: a" + strings.Repeat(" !", maxMarks-10), "must be names"},
		"long key":          {"erasures:\n  ? " + strings.Repeat("a", 500_000) + "\n  : []", "up to 256"},
	} {
		t.Run(name, func(t *testing.T) {
			r := fileReader(t, c.text)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := readSteps(r)
			runtime.ReadMemStats(&after)
			require.ErrorContains(t, err, c.want)
			assert.Less(t, len(err.Error()), 2000)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(100<<20))
		})
	}
}

func TestTheLargestFileThatUsersBringIsRead(t *testing.T) {
	steps, err := readSteps(fileReader(t, "erasures:\n"+numbered("  type-%d-%d:\n"+strings.Repeat("  - sql: {table: orders, column_name: id}\n", 48), 500)))
	require.NoError(t, err)
	assert.Len(t, steps, 500)
	assert.Len(t, steps["type-499-500"], 48)
}

func TestTheFileIsParsedOnceAndShared(t *testing.T) {
	path := write(t, "Erasures: {user: [SQL: {Table: users}]}")
	settings := FromMap(map[string]string{FileSetting: path})
	require.True(t, settings.Reader().HasSection(ErasuresSection))
	require.NoError(t, os.Remove(path))
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			steps, err := readSteps(settings.Reader())
			assert.NoError(t, err)
			assert.Equal(t, map[string][]step{"user": {{&place{Table: "users"}}}}, steps)
		})
	}
	readers.Wait()
}

func TestHasSection(t *testing.T) {
	for text, want := range map[string]bool{
		"Sweeps: {a: 1}": true, "sweeps: wrong": true, "x-a: &a {a: 1}\nsweeps: *a": true, "typo: 1\nsweeps: {a: 1}": true,
		"": false, "sweeps:": false, "sweeps: ~": false, "sweeps: {}": false, "sweeps: []": false, "erasures: {a: 1}": false, "sweeps: {": false,
	} {
		r := fileReader(t, text)
		assert.Equal(t, want, r.HasSection(SweepsSection), text)
		assert.NoError(t, r.Err(), text)
	}
}

func TestProblemsAreFewAndShort(t *testing.T) {
	r := Settings{}.Reader()
	for i := range 1000 {
		r.Reject(fmt.Sprint(i), strings.Repeat("é", 10_000))
	}
	require.Len(t, r.problems, maxProblems+1)
	assert.Equal(t, strings.Repeat("é", maxProblemLength/2)+"…", r.problems[0].Text)
	assert.Contains(t, r.problems[maxProblems].Text, "only the first 50")
}
