package config

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	r := FromEnviron([]string{"name= value\r", `QUOTED="a=b"`, "Bus:clientId=7", "EMPTY= ", "ON=True ", "WAIT=2 D", "LIST=a, b;c"}).Reader()
	assert.Equal(t, "value", r.String("NAME", ""))
	assert.Equal(t, "a=b", r.String("QUOTED", ""))
	assert.Equal(t, 7, r.Int("BUS__clientId", 1, 1, 9))
	assert.False(t, r.Has("EMPTY"))
	assert.True(t, r.Bool("ON"))
	assert.Equal(t, 48*time.Hour, r.Duration("WAIT", time.Second, 100*time.Hour))
	assert.Equal(t, []string{"a", "b", "c"}, r.List("LIST"))
	assert.NoError(t, r.Err())
}

func TestEveryProblemIsNamedWithoutItsValue(t *testing.T) {
	r := FromEnviron([]string{"A=s3cret", "B=s3cret", "C=s3cret", "D=s3cret", "E=s3cret", "e=other"}).Reader()
	r.Bool("A")
	r.Int("B", 1, 1, 9)
	r.Duration("C", time.Second, time.Hour)
	r.ConnectionString("D")
	r.String("E", "")
	for _, start := range []string{"A must", "B must", "C must", "D must", "E is set twice"} {
		assert.ErrorContains(t, r.Err(), start)
	}
	assert.NotContains(t, r.Err().Error(), "s3cret")
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"1s": time.Second, "90d": 90 * 24 * time.Hour, "1h30m": 90 * time.Minute, "1.5H": 90 * time.Minute} {
		got, err := ParseDuration(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "0", "90", "0s", "-5m", "999ms", "6M", "6M2d", "00:05:00", "1y", "999999999d"} {
		_, err := ParseDuration(text)
		assert.Error(t, err, text)
	}
}

func TestLocalSettingsAsEditorsSaveThem(t *testing.T) {
	const clean = `{"IsEncrypted": false, "Values": {"URL": "http://é//x", "SIZE": 500, "ON": true, "UNSET": null}}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":         clean,
		"UTF-16":        utf16,
		"Visual Studio": "\uFEFF{\r\n // note\r\n \"values\": {\r\n \"url\": \"http://é//x \", /* n */ \"SIZE\": \"500\", \"ON\": \"True\",\r\n },\r\n} // end",
	} {
		local, err := FromLocalSettings(write(t, text))
		require.NoError(t, err, name)
		r := FromEnviron([]string{"size=7"}).Over(local).Reader()
		assert.Equal(t, "http://é//x", r.String("URL", ""), name)
		assert.Equal(t, 7, r.Int("SIZE", 1, 1, 1000), "the environment wins")
		assert.True(t, r.Bool("ON"), name)
		assert.False(t, r.Has("UNSET"), name)
	}
}

func TestUpperLayerNamesAServiceAlone(t *testing.T) {
	file := FromMap(map[string]string{"AzureWebJobsStorage": "emulator", "AzureWebJobsStorage__clientId": "id", "X_CONNECTION_STRING": "emulator", "SERVICEBUS": "emulator"})
	r := FromMap(map[string]string{"AzureWebJobsStorage__accountName": "real", "X_ACCOUNT_URI": "real"}).Over(file).Reader()
	assert.False(t, r.Has("AzureWebJobsStorage", "X_CONNECTION_STRING"))
	assert.True(t, r.Has("AzureWebJobsStorage__clientId") && r.Has("SERVICEBUS"))
}

func TestLocalSettingsThatAreRefused(t *testing.T) {
	for want, text := range map[string]string{
		"at line 2":      "{\"Values\":\n{\"KEY\": s3cret}}",
		"is encrypted":   `{"IsEncrypted": true, "Values": {"KEY": "s3cret"}}`,
		`no "Values"`:    `{"KEY": "s3cret"}`,
		"nested":         `{"Values": {"KEY": {"a": "s3cret"}}}`,
		"too deeply":     `{"Values": {}, "Host": ` + strings.Repeat(`["]",`, 100_000),
		"limit of 1 MiB": strings.Repeat(" ", 2<<20),
	} {
		_, err := FromLocalSettings(write(t, text))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

type rule struct {
	OlderThan string `yaml:"older_than"`
}

func TestSection(t *testing.T) {
	read := func(text string) ([]rule, error) {
		r := FromMap(map[string]string{FileSetting: write(t, text)}).Reader()
		return Section[[]rule](r, SweepsSection), r.Err()
	}
	rules, err := read("\uFEFF---\r\nSweeps:\r\n  - Older-Than: 9d\r\nerasures: [not, ours, to, judge]\r\n---\r\n")
	require.NoError(t, err)
	assert.Equal(t, []rule{{OlderThan: "9d"}}, rules)

	for want, text := range map[string]string{
		`line 2: unknown key "older"`: "sweeps:\n  - older: 9d",
		`unknown key "sweep"`:         "sweep: []",
		"already defined":             "sweeps:\n  - {older_than: 9d, OLDER_THAN: 1d}",
		"given twice":                 "sweeps: []\nSWEEPS: []",
		"more than one YAML document": "sweeps: []\n---\n---\nsweeps: []",
	} {
		rules, err := read(text)
		require.ErrorContains(t, err, want)
		assert.Nil(t, rules)
	}
}

func FuzzParseConnectionString(f *testing.F) {
	for _, seed := range []string{"Endpoint=https://a;Authentication=None", " a = 'b=c' ;;", "=", "a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := ParseConnectionString(text)
		spaced, spacedErr := ParseConnectionString(" ;" + strings.ReplaceAll(text, ";", " ; ;\t") + ";\r\n")
		require.Equal(t, err, spacedErr)
		require.Equal(t, parsed, spaced)
		for _, value := range parsed {
			require.Contains(t, text, value)
		}
	})
}

func TestConnectionStringIsReadHoweverItIsSpaced(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	space := rapid.StringMatching(`[ \t]{0,2}`)
	rapid.Check(t, func(t *rapid.T) {
		fields := rapid.MapOf(rapid.StringMatching(`[a-z]{1,8}`), rapid.StringMatching(`[\w=+/:&é]{0,20}`)).Draw(t, "fields")
		var text strings.Builder
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			spelling := rapid.SampledFrom([]string{key, strings.ToUpper(key)}).Draw(t, "spelling")
			for _, part := range []string{spelling, "=", fields[key], rapid.StringMatching(`;{1,2}`).Draw(t, "end")} {
				text.WriteString(space.Draw(t, "space") + part)
			}
		}
		parsed, err := ParseConnectionString(text.String())
		require.NoError(t, err)
		require.Equal(t, ConnectionString(fields), parsed)
	})
}
