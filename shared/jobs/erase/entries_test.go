package erase

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/config"
)

func TestErasuresTakeMergeKeys(t *testing.T) {
	read := func(erasures string) (map[string]entries, error) {
		path := filepath.Join(t.TempDir(), "sexton.yaml")
		const anchors = "x-users: &users {Table: users, column: id}\nx-entry: &entry {SQL: *users}\n"
		require.NoError(t, os.WriteFile(path, []byte(anchors+"erasures: "+erasures), 0o600))
		r := config.FromMap(map[string]string{"SEXTON_CONFIG": path}).Reader()
		section := config.Section[map[string]entries](r, config.ErasuresSection)
		return section, r.Err()
	}
	section, err := read("{user: [{<<: *entry}, guard: {<<: *users, table: holds}]}")
	require.NoError(t, err)
	assert.Equal(t, entries{{SQL: &sqlEntry{Table: "users", Column: "id"}}, {Guard: &guardEntry{Table: "holds", Column: "id"}}}, section["user"])

	_, err = read("{user: [{<<: *entry, guard: }]}")
	assert.ErrorContains(t, err, "exactly one of", "a guard must not vanish beside a merged key")
}
