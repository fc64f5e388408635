package sqldb

import (
	"errors"
	"regexp"
	"strings"
)

// Place is a table and the column in it that holds tenant ids.
type Place struct {
	table  tableName
	column string
}

// ParsePlace reads the names as sexton.yaml gives them. The table may have a schema.
func ParsePlace(table, column string) (Place, error) {
	name, err := parseTableName("table", table)
	if err != nil {
		return Place{}, err
	}
	column, ok := bareName(column)
	if !ok {
		return Place{}, errors.New("column must be a name such as OrganizationId")
	}
	return Place{table: name, column: column}, nil
}

func (p Place) String() string { return strings.TrimSuffix(p.table.String()+"."+p.column, ".") }

type tableName struct {
	schema, table string
}

func parseTableName(key, typed string) (tableName, error) {
	var name tableName
	schemaOK, tableOK := true, false
	if schema, rest, qualified := strings.Cut(typed, "."); qualified {
		name.schema, schemaOK = bareName(schema)
		typed = rest
	}
	name.table, tableOK = bareName(typed)
	switch {
	case !schemaOK || !tableOK:
		return tableName{}, errors.New(key + " must be a name such as Event or dbo.Event")
	case strings.EqualFold(name.table, TaskTable):
		return tableName{}, errors.New(key + " is the queue itself, whose rows are kept as the record of each erasure")
	}
	return name, nil
}

func (n tableName) String() string { return strings.TrimPrefix(n.schema+"."+n.table, ".") }

func (n tableName) quoted(d dialect) string {
	if n.schema == "" {
		return d.quote(n.table)
	}
	return d.quote(n.schema) + "." + d.quote(n.table)
}

var identifier = regexp.MustCompile(`^[\p{L}\p{N}_][\p{L}\p{N}_$ -]*$`)

// bareName drops the quotes of any engine, and reports whether a name is left.
func bareName(typed string) (string, bool) {
	name := strings.Trim(typed, " \t\"`[]")
	return name, len(name) <= 128 && identifier.MatchString(name)
}
