package cli

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/config"
	"sexton/shared/core/fault"
)

func TestWrap(t *testing.T) {
	const words = "one two three four five six seven eight nine ten"
	assert.Equal(t, words, wrap(words, 0))
	assert.Equal(t, "one two three four five six seven eight\nnine ten", wrap(words, 40))
	assert.Equal(t, "passed  one two three four five six seven eight nine\n        ten", wrap("passed  "+words, 54))
	assert.Equal(t, "passed  purge.container\n    one two three four five six seven\n    eight nine ten", wrap("passed  purge.container  "+words, 40))
}

func TestDebugShowsNoSecret(t *testing.T) {
	var out strings.Builder
	d := newDebugger(&out, config.FromMap(map[string]string{
		"AZURE_CLIENT_SECRET": "client~s3cret",
		"ERASE_DATABASE_URL":  "postgres://app:p%40ss-s3cret@db/app",
		"SERVICEBUS":          "Endpoint=sb://bus;SharedAccessKey=bus-s3cret",
		"TASKHUB_NAME":        "orders",
	}))
	failure := fault.Wrap(errors.New(
		"orders refused client~s3cret, p@ss-s3cret, bus-s3cret, GET https://a/c?sv=1&sig=s3cret Bearer s3cret mysql://u:s3cret@h \x1b[2J"), &fault.Error{Cause: fault.Denied})
	slog.New(d).LogAttrs(t.Context(), slog.LevelWarn, "blob not deleted", failure.Attrs()...)
	require.Contains(t, out.String(), "orders refused")
	d.show(failure)
	assert.NotContains(t, out.String(), "s3cret")
	assert.NotContains(t, out.String(), "\x1b")
	assert.Equal(t, 1, strings.Count(out.String(), "orders refused"))
	assert.Contains(t, out.String(), "TestDebugShowsNoSecret")
}
