// Package config owns how settings are read: the environment,
// local.settings.json and sexton.yaml, as people type and save them. What a
// setting means belongs to the job that reads it.
package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// Settings is a set of named values. As in the Functions host, names ignore
// case and ":" equals "__". An empty value counts as not set.
type Settings struct {
	// values holds more than one value where two spellings of a name disagree.
	values map[string][]string
	// typed holds each name as the user spelt it.
	typed map[string]string
	// problems are those of a group's names. Each of its readers starts with them.
	problems []Problem
	// document is nil in the zero Settings, which parses the file at each use.
	document *document
}

func newSettings() Settings {
	return Settings{values: map[string][]string{}, typed: map[string]string{}, document: &document{}}
}

// FromEnviron reads entries in the form of [os.Environ].
func FromEnviron(environ []string) Settings {
	settings := newSettings()
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		settings.add(name, value)
	}
	return settings
}

// FromMap reads names and their values.
func FromMap(values map[string]string) Settings {
	settings := newSettings()
	for name, value := range values {
		settings.add(name, value)
	}
	return settings
}

func (s Settings) add(typed, value string) {
	name, value := canonical(typed), tidy(value)
	if known := s.values[name]; value != "" && (known == nil || known[0] != value) {
		s.values[name] = append(known, value)
		s.typed[name] = typed
	}
}

// Over returns s, with the values of lower for the names that s lacks. Where s
// names a service in any way, lower's other ways to name it do not count.
func (s Settings) Over(lower Settings) Settings {
	merged := newSettings()
	taken := map[string]bool{}
	for name := range s.values {
		taken[wayToAService.ReplaceAllString(name, "")] = true
	}
	for name, values := range lower.values {
		if !taken[wayToAService.ReplaceAllString(name, "")] {
			merged.values[name] = values
		}
	}
	maps.Copy(merged.values, s.values)
	maps.Copy(merged.typed, lower.typed)
	maps.Copy(merged.typed, s.typed)
	merged.problems = slices.Concat(s.problems, lower.problems)
	return merged
}

var wayToAService = regexp.MustCompile(`(_CONNECTION_STRING|_ACCOUNT_URI|__BLOBSERVICEURI|__ACCOUNTNAME|__FULLYQUALIFIEDNAMESPACE)$`)

// WithPrefix returns the settings whose names start with prefix, in upper case.
func (s Settings) WithPrefix(prefix string) map[string]string {
	found := map[string]string{}
	for name, values := range s.values {
		if strings.HasPrefix(name, canonical(prefix)) {
			found[name] = values[0]
		}
	}
	return found
}

// maxBrackets bounds the nesting of local.settings.json, since its parser knows no limit. A real file has a handful.
const maxBrackets = 1000

// FromLocalSettings reads the Values of a local.settings.json. A file that
// does not exist has none.
func FromLocalSettings(path string) (Settings, error) {
	text, err := readText(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Settings{}, nil
	}
	if err != nil {
		return Settings{}, Refuse(path, err.Error())
	}
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets {
		return Settings{}, Refuse(path, fmt.Sprintf("is nested too deeply, or otherwise has more than the limit of %d opening brackets", maxBrackets))
	}
	// Visual Studio and Core Tools allow comments and trailing commas.
	text, err = hujson.Standardize(append(text, '\n'))
	if err != nil {
		// The rest of the parser's message can quote a secret.
		place, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ":")
		return Settings{}, Refuse(path, "is not valid JSON at "+place)
	}
	var file struct {
		IsEncrypted bool
		Values      map[string]json.RawMessage
	}
	if json.Unmarshal(text, &file) != nil {
		return Settings{}, Refuse(path, `must have the form {"IsEncrypted": false, "Values": {"NAME": "value"}}`)
	}
	if file.IsEncrypted {
		return Settings{}, Refuse(path, "is encrypted; run `func settings decrypt`")
	}
	if file.Values == nil {
		return Settings{}, Refuse(path, `has no "Values"; put the settings in {"Values": {"NAME": "value"}}`)
	}
	settings := newSettings()
	for name, raw := range file.Values {
		var value string
		if raw[0] == '{' || raw[0] == '[' {
			return Settings{}, Refuse(path, "gives "+printableName(name)+" a nested value; write it as one string")
		}
		if json.Unmarshal(raw, &value) != nil {
			value = string(raw) // a number, true or false
		}
		settings.add(name, value)
	}
	return settings, nil
}

func canonical(name string) string {
	return strings.ToUpper(strings.ReplaceAll(tidy(name), ":", "__"))
}

// tidy drops the spaces and quotes that come along when a value is pasted.
func tidy(value string) string {
	value = strings.TrimSpace(strings.TrimPrefix(value, "\uFEFF"))
	if n := len(value); n >= 2 && (value[0] == '"' || value[0] == '\'') && value[n-1] == value[0] {
		return strings.TrimSpace(value[1 : n-1])
	}
	return value
}
