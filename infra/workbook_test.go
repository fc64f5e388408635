package infra

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// panel is the content of a workbook's item.
type panel struct {
	Title, Query, TimeContextFromParameter string
	Parameters                             []struct{ Name string }
}

// panelsOf returns the workbook's panels, after it checks that each follows the time picker.
func panelsOf(t *testing.T) []panel {
	t.Helper()
	workbook := only[struct{ SerializedData, SourceID string }](t, deploy(t, everyJob), "Microsoft.Insights/workbooks")
	require.Contains(t, workbook.SourceID, "Microsoft.Insights/components/")
	var document struct{ Items []struct{ Content panel } }
	require.NoError(t, json.Unmarshal([]byte(workbook.SerializedData), &document))
	require.NotEmpty(t, document.Items)
	picker := document.Items[0].Content.Parameters
	require.Len(t, picker, 1)
	var panels []panel
	for _, item := range document.Items[1:] {
		assert.Equal(t, picker[0].Name, item.Content.TimeContextFromParameter, item.Content.Title)
		panels = append(panels, item.Content)
	}
	return panels
}

func TestTheWorkbookIsMadeOfTheCheckedFiles(t *testing.T) {
	files, err := filepath.Glob("workbook/*.kql")
	require.NoError(t, err)
	var want, got []string
	for _, file := range files {
		want = append(want, read(t, file))
	}
	for _, panel := range panelsOf(t) {
		got = append(got, strings.Replace(panel.Query, "let step = {TimeRange:grain};", "let step = 5m;", 1))
		assert.Equal(t, strings.Contains(panel.Query, "bin("), strings.Contains(panel.Query, "{TimeRange:grain}"), panel.Title)
		assertDocumented(t, panel.Title)
	}
	assert.ElementsMatch(t, want, got)
}

// With PURGE_OVERFLOW_RATE, the fetcher may delete most blobs.
func TestWhatCountsTheDeletersBlobsCountsTheFetchers(t *testing.T) {
	files, err := filepath.Glob("*/*.kql")
	require.NoError(t, err)
	counting := 0
	for _, file := range files {
		query := read(t, file)
		if strings.Contains(query, `"deleter"`) && strings.Contains(query, " sum(") || strings.Contains(query, "line.causes") {
			counting++
			assert.Contains(t, query, `"fetcher"`, file)
		}
	}
	assert.Positive(t, counting)
}
