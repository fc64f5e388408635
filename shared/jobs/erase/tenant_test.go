package erase_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase"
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
		tenant, err := erase.ParseTenant(id)
		require.NoError(t, err, id)
		assert.ElementsMatch(t, want, tenant.Spellings(), id)
	}
}

func TestRefusedIDs(t *testing.T) {
	for id, code := range map[string]string{
		"": erase.EmptyID, "  ": erase.EmptyID, "t1\r": erase.PaddedID, "\ufefft1": erase.PaddedID, "t\x001": erase.UnprintedID,
		"\xff": erase.UnprintedID, strings.Repeat("é", 256): erase.LongID,
	} {
		_, err := erase.ParseTenant(id)
		assert.Equal(t, &fault.Error{Cause: erase.BadTenant, Code: code}, err, "%q", id)
		assert.NotEmpty(t, erase.ExplainRefusal(code))
	}
	_, err := erase.ParseTenant(strings.Repeat("é", 255))
	assert.NoError(t, err)
}

func TestAnIDIsNeverReadAsATemplate(t *testing.T) {
	template, err := erase.ParseTemplate("{ Tenant }/a/{tenant}")
	require.NoError(t, err)
	tenant, err := erase.ParseTenant("$1{tenant}")
	require.NoError(t, err)
	assert.Equal(t, []string{"$1{tenant}/a/$1{tenant}"}, template.Fill(tenant))
}
