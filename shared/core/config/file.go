package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileSize bounds a settings file. Real ones are a few kilobytes.
const maxFileSize = 1 << 20

// readText returns a file as UTF-8 without a byte order mark. Its error is
// [fs.ErrNotExist], or continues a sentence that starts with the file's name.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, readError(path, err)
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxFileSize+1))
	if err != nil {
		return nil, readError(path, err)
	}
	if len(text) > maxFileSize {
		return nil, errors.New("is larger than the limit of 1 MiB")
	}
	// A zero byte shows UTF-16 without its byte order mark. U+FFFD also matches any byte that is not UTF-8.
	if i := bytes.IndexAny(text, "\x00\uFFFD"); i >= 0 {
		return nil, fmt.Errorf("is not UTF-8 at line %d; check the text there, and save the file as UTF-8", 1+bytes.Count(text[:i], []byte("\n")))
	}
	return text, nil
}

func readError(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fs.ErrNotExist
	}
	if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
		return errors.New("is a folder, not a file")
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot be read: %w", err)
}

// MissingFile returns "" if the file exists. Otherwise it returns a sentence,
// without a full stop, that says where the file was looked for.
func MissingFile(path string) string {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return ""
	}
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	folder, name := filepath.Dir(path), filepath.Base(path)
	text := name + " was not found in " + folder
	if _, err := os.Lstat(path); err == nil {
		return text + "; it is a link to a file that does not exist"
	}
	if info, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return text + "; there is no such folder"
	}
	return text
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
