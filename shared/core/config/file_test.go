package config

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestMissingFileSaysWhereItLooked(t *testing.T) {
	folder := t.TempDir()
	t.Chdir(folder)
	require.NoError(t, os.WriteFile("sexton.yml", nil, 0o600))
	assert.Empty(t, MissingFile("sexton.yml"))
	assert.Equal(t, "sexton.yaml was not found in "+folder, MissingFile("sexton.yaml"))
}

func TestFilesThatCannotBeRead(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.Symlink("gone", filepath.Join(folder, "link")))
	for path, want := range map[string]string{
		folder:                                "is a folder, not a file",
		filepath.Join(folder, "a.yaml"):       "SEXTON_CONFIG names a file that does not exist: a.yaml was not found in " + folder,
		filepath.Join(folder, "no", "a.yaml"): "there is no such folder",
		filepath.Join(folder, "link"):         "it is a link to a file that does not exist",
		filepath.Join(write(t, ""), "a.yaml"): "a.yaml cannot be read: not a directory",
	} {
		_, err := readSteps(FromMap(map[string]string{FileSetting: path}).Reader())
		assert.ErrorContains(t, err, want)
	}
	_, err := FromLocalSettings(folder)
	assert.ErrorContains(t, err, "is a folder, not a file")
}

func TestAFileThatIsNotUTF8IsRefusedByName(t *testing.T) {
	withoutMark, err := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String("{}")
	require.NoError(t, err)
	const latin1 = "{\n\"Values\": {\"FILTER\": \"M\xfcller\"}}"
	for text, line := range map[string]string{
		latin1: "2", "\uFEFF" + latin1: "2", withoutMark: "1",
		"\xff\xfe#\x00\x00\xd8 \x00": "1", // UTF-16 with half of a pair
	} {
		path := write(t, text)
		_, err := FromLocalSettings(path)
		assert.ErrorContains(t, err, path+" is not UTF-8 at line "+line)
		_, err = readSteps(FromMap(map[string]string{FileSetting: path}).Reader())
		assert.ErrorContains(t, err, path+" is not UTF-8 at line "+line)
	}
}
