package sql_test

import (
	"flag"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"sexton/shared/jobs/erase/task"
)

// The flags -rapid.seed and -rapid.checks override these.
func init() {
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.checks", "40") != nil {
		panic("rapid has renamed its flags")
	}
}

// A small alphabet makes ids likely that some collation or conversion equates.
var trickyID = rapid.StringOfN(rapid.RuneFrom([]rune("aAáа 0１1'\\%\u00a0\u200b")), 1, 3, -1)

var propertySuite = map[string]func(*fixture){
	"for any ids, exactly the tenant's rows go": func(f *fixture) {
		f.createTable("event", f.lenientText())
		rows := f.target("event", "org")
		rapid.Check(f.T, func(t *rapid.T) {
			toDelete := trickyID.Filter(func(id string) bool { return strings.TrimSpace(id) == id }).Draw(t, "toDelete")
			ids := append(rapid.SliceOfN(trickyID, 15, 30).Draw(t, "others"), toDelete)
			f.exec("DELETE FROM event")
			for _, id := range ids {
				f.exec("INSERT INTO event (org, label) VALUES (?, ?)", id, id)
			}
			require.NoError(t, rows.Erase(f.Context(), f.tenant(toDelete), func(task.Tally) error { return nil }))
			require.ElementsMatch(t, slices.DeleteFunc(ids, func(id string) bool { return id == toDelete }), f.labels("event"))
		})
	},
}
