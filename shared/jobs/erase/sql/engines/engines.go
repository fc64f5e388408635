// Package engines is the one place that lists the database engines.
package engines

import (
	"errors"
	"strings"

	"sexton/shared/jobs/erase/sql/engine"
	"sexton/shared/jobs/erase/sql/mysql"
	"sexton/shared/jobs/erase/sql/postgres"
	"sexton/shared/jobs/erase/sql/sqlite"
	"sexton/shared/jobs/erase/sql/sqlserver"
)

var all = []engine.Engine{postgres.Engine, mysql.Engine, sqlite.Engine, sqlserver.Engine}

// Named reads an engine's name, or the scheme of its URLs.
func Named(typed string) (engine.Engine, bool) {
	name := strings.ToLower(strings.TrimSpace(typed))
	for _, known := range all {
		if name == known.Name || name == known.Alias {
			return known, true
		}
	}
	return engine.Engine{}, false
}

// ParseURL reads a database's URL. Its error is worded to follow the setting's
// name, and never quotes the URL, which can hold a password.
func ParseURL(text string) (engine.Source, error) {
	if strings.HasPrefix(text, "@Microsoft.KeyVault(") {
		return engine.Source{}, errors.New("is a Key Vault reference that was not resolved; check the app's access to the vault")
	}
	scheme, rest, _ := strings.Cut(text, ":")
	named, known := Named(scheme)
	if !known || !named.TakesPath && !strings.HasPrefix(rest, "//") {
		return engine.Source{}, errors.New("must be a URL such as postgres://USER:PASSWORD@HOST/DATABASE, mysql://USER:PASSWORD@HOST/DATABASE, sqlserver://HOST?database=NAME or sqlite:PATH")
	}
	source, err := named.Parse(rest)
	if err == nil {
		source.Engine = named
	}
	return source, err
}
