package setup

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"sexton/shared/azure/table"
	"sexton/shared/jobs/erase"
	"sexton/shared/jobs/erase/blobs"
	"sexton/shared/jobs/erase/tables"
)

type tableEntry struct {
	Name            template `yaml:"name"`
	PartitionKey    template `yaml:"partition_key"`
	PartitionPrefix template `yaml:"partition_prefix"`
	Account         string   `yaml:"account"`
}

type blobsEntry struct {
	Container template `yaml:"container"`
	Prefix    template `yaml:"prefix"`
	Name      template `yaml:"name"`
	Account   string   `yaml:"account"`
}

// template is text that YAML takes for a mapping when its quotes are forgotten.
type template string

func (t *template) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		return fmt.Errorf(`line %d: put the template in quotes, as in "{tenant}"`, node.Line)
	}
	*t = template(node.Value)
	return nil
}

// declareIDs reads a type's entry ids, which holds for the entries above it too.
func (e *erasure) declareIDs(items entries) (err error) {
	for _, item := range items {
		switch {
		case item == nil || item.IDs == nil:
		case e.ids != "":
			return errors.New("ids is given twice; keep one")
		default:
			if e.ids, err = erase.ParseIDKind(*item.IDs); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *erasure) addTable(item *tableEntry) error {
	account, nameErr := parseStoreName("account", table.Settings, item.Account)
	e.tableAccounts = append(e.tableAccounts, account)
	e.noteStars(item.PartitionKey, item.PartitionPrefix)
	name := string(item.Name)
	if erase.HasPlaceholder(name) {
		if item.PartitionKey != "" || item.PartitionPrefix != "" {
			return errors.New("a table with {tenant} in its name is erased whole; remove partition_key and partition_prefix")
		}
		own, err := tables.ParseTable(name, e.ids)
		e.tables.own = append(e.tables.own, own)
		e.addStored(account, func(c clients) erase.Target { return tables.NewTable(c.tables[account], own) })
		return cmp.Or(nameErr, err)
	}
	place, err := tables.ParsePlace(name, string(item.PartitionKey))
	if item.PartitionPrefix != "" {
		if item.PartitionKey != "" {
			return errors.New("has both partition_key and partition_prefix; give each its own entry")
		}
		place, err = tables.ParsePrefix(name, string(item.PartitionPrefix), e.ids)
	}
	e.tables.shared = append(e.tables.shared, strings.TrimSpace(name))
	e.tablePlaces = append(e.tablePlaces, placed[tables.Place]{account: account, place: &place})
	e.addStored(account, func(c clients) erase.Target { return place.In(c.tables[account]) })
	return cmp.Or(nameErr, err)
}

func (e *erasure) addBlobs(item *blobsEntry) error {
	account, nameErr := parseStoreName("account", blobs.Settings, item.Account)
	e.blobAccounts = append(e.blobAccounts, account)
	e.noteStars(item.Prefix, item.Name)
	container := string(item.Container)
	if erase.HasPlaceholder(container) {
		if item.Prefix != "" || item.Name != "" {
			return errors.New("a container with {tenant} in its name is erased whole; remove prefix and name")
		}
		own, err := blobs.ParseContainer(container, e.ids)
		e.containers.own = append(e.containers.own, own)
		e.addStored(account, func(c clients) erase.Target { return c.blobs[account].Container(own) })
		return cmp.Or(nameErr, err)
	}
	place, err := blobs.ParsePlace(container, string(item.Prefix))
	if item.Name != "" {
		if item.Prefix != "" {
			return errors.New("has both prefix and name; give each its own entry")
		}
		place, err = blobs.ParseName(container, string(item.Name), e.ids)
	}
	e.containers.shared = append(e.containers.shared, strings.TrimSpace(container))
	e.blobPlaces = append(e.blobPlaces, placed[blobs.Place]{account: account, place: &place})
	e.addStored(account, func(c clients) erase.Target { return place.In(c.blobs[account]) })
	return cmp.Or(nameErr, err)
}

func (e *erasure) noteStars(templates ...template) {
	for _, text := range templates {
		if strings.Contains(string(text), "*") {
			e.starred = append(e.starred, string(text))
		}
	}
}

func (e *erasure) addStored(account storeName, bind func(clients) erase.Target) {
	e.targets = append(e.targets, func(c clients) erase.Target {
		if account == "" {
			return bind(c)
		}
		return inAccount{Target: bind(c), account: account}
	})
}

// inAccount is a target in a named account. Its name tells it from the same place in another.
type inAccount struct {
	erase.Target
	account storeName
}

func (t inAccount) String() string {
	return t.Target.String() + " in " + strings.ToLower(string(t.account))
}
