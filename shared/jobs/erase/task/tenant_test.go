package task_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/task"
)

const lowerGUID = "3f2504e0-4f89-41d3-9a0c-0305e82c33ab"

func TestOnlyAGUIDHasOtherSpellings(t *testing.T) {
	upper, mixed := strings.ToUpper(lowerGUID), "3F"+lowerGUID[2:]
	plain := strings.ReplaceAll(lowerGUID, "-", "")
	for id, want := range map[string][]string{
		"Acme":            {"Acme"},
		"t 1":             {"t 1"},
		"ABCDEF":          {"ABCDEF"},
		upper + "x":       {upper + "x"},
		lowerGUID:         {lowerGUID, upper},
		upper:             {lowerGUID, upper},
		mixed:             {lowerGUID, upper, mixed},
		plain:             {plain, strings.ToUpper(plain)},
		"{" + upper + "}": {lowerGUID, upper, "{" + lowerGUID + "}", "{" + upper + "}"},
	} {
		tenant, err := task.ParseTenant(id)
		require.NoError(t, err, id)
		assert.ElementsMatch(t, want, tenant.Spellings(), id)
	}
}

func TestRefusedIDs(t *testing.T) {
	for id, code := range map[string]string{
		"": task.EmptyID, "  ": task.EmptyID, "t1\r": task.PaddedID, "\ufefft1": task.PaddedID, "t\x001": task.UnprintedID,
		"\xff": task.UnprintedID, strings.Repeat("é", 256): task.LongID,
	} {
		_, err := task.ParseTenant(id)
		assert.Equal(t, &fault.Error{Cause: task.BadTenant, Code: code}, err, "%q", id)
		assert.NotEmpty(t, task.ExplainRefusal(code))
	}
	_, err := task.ParseTenant(strings.Repeat("é", 255))
	assert.NoError(t, err)
}

func TestAnIDIsNeverReadAsATemplate(t *testing.T) {
	template, err := task.ParseTemplate("{ Tenant }/a/{tenant}")
	require.NoError(t, err)
	tenant, err := task.ParseTenant("$1{tenant}")
	require.NoError(t, err)
	assert.Equal(t, []string{"$1{tenant}/a/$1{tenant}"}, template.Fill(tenant))
}
