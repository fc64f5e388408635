package infra

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/testbed/checkout"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// manual returns every page of the docs as one text.
func manual(t *testing.T) string {
	t.Helper()
	pages, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	var text strings.Builder
	for _, page := range pages {
		text.WriteString(read(t, page) + "\n")
	}
	return text.String()
}

// assertDocumented looks for a text anywhere in the manual.
func assertDocumented(t *testing.T, text string) {
	t.Helper()
	assert.True(t, strings.Contains(manual(t), text), "no page under docs/ has %s", text)
}

// findAll returns the first group of each match.
func findAll(text, pattern string) []string {
	var groups []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}

// find returns the first group of the only match.
func find(t *testing.T, text, pattern string) string {
	t.Helper()
	groups := findAll(text, pattern)
	require.Len(t, groups, 1, "matches of %s", pattern)
	return groups[0]
}

// staged returns the folder of the built app.
func staged(t *testing.T) string {
	t.Helper()
	skipIfShort(t)
	dir, err := checkout.Staged()
	require.NoError(t, err)
	return dir
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs Bicep, the query analyser or the built app")
	}
}
