package storage

import (
	"errors"
	"regexp"
	"strings"
)

var settingsName = regexp.MustCompile(`^[A-Za-z0-9]+([_-][A-Za-z0-9]+)*$`)

// NamedPrefix returns the prefix of the settings that a name in sexton.yaml
// picks: BLOB_STORAGE and eu-west give BLOB_STORAGE_EU_WEST. No name gives the
// prefix itself. Its error is worded to follow the name's key.
func NamedPrefix(prefix, name string) (string, error) {
	const maxLength = 64
	name = strings.TrimSpace(name)
	switch {
	case name == "":
		return prefix, nil
	case len(name) > maxLength || !settingsName.MatchString(name):
		// The text is not quoted: it may be a connection string.
		return "", errors.New("must be a name of up to 64 letters, digits and single underscores or hyphens, such as eu; eu picks the settings that start with " + prefix + "_EU_")
	}
	return prefix + "_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")), nil
}
