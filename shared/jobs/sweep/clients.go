package sweep

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"sexton/shared/azure/archive"
	"sexton/shared/azure/state"
	"sexton/shared/azure/storage"
	"sexton/shared/azure/table"
	"sexton/shared/core/config"
	"sexton/shared/core/doctor"
	"sexton/shared/core/fault"
	"sexton/shared/core/lazy"
)

// ArchiveSettings is the prefix of the settings of an archive's account.
const ArchiveSettings = "BLOB_STORAGE"

const (
	blobRole = "Storage Blob Data Contributor"
	// storeService is the service in the faults of package state.
	storeService = "host storage"
)

// archiveAccount is a Blob Storage account that holds archives.
type archiveAccount interface {
	Endpoint() string
	Container(name string) archive.Blobs
	Close()
}

// Clients opens each account that a rule names, at its first use. A wrong
// account therefore fails only its own rules. It is safe for concurrent use.
type Clients struct {
	tables   byName[*table.Client]
	archives byName[archiveAccount]
	// stores goes by the name of the table account, and has only the unnamed one if hasHost.
	stores   byName[store]
	hasHost  bool
	settings config.Settings
}

// NewClients opens nothing yet.
func NewClients(settings config.Settings) *Clients {
	c := Clients{settings: settings}
	_, c.hasHost = storage.ReadHostAccount(settings.Reader())
	c.stores.open = func(name string) (store, error) {
		place, err := readPlace(settings, name)
		if err != nil {
			return nil, err
		}
		var opened blobStore
		if !c.hasHost {
			opened.setting = place.Setting
		}
		if opened.Store, err = place.Open(); err == nil {
			opened.account, err = archive.NewClient(place.Account)
		}
		return opened, err
	}
	c.tables.open = func(name string) (*table.Client, error) {
		r := settings.Reader()
		account := table.ReadNamedAccount(r, name)
		if err := r.Err(); err != nil {
			return nil, err
		}
		client := table.Connect(r, account)
		return client, r.Err()
	}
	c.archives.open = func(name string) (archiveAccount, error) {
		r, prefix := settings.Reader(), settingsOf(ArchiveSettings, name)
		account := storage.ReadAccount(r, prefix, storage.Blob)
		if err := r.Err(); err != nil {
			return nil, err
		}
		client, err := archive.NewClient(account)
		if err != nil {
			r.Reject(prefix+"_*", "gives no usable account; copy its connection string again")
		}
		return client, r.Err()
	}
	return &c
}

// only returns the clients of a caller that has opened the unnamed table account, and no other.
func only(tables *table.Client) *Clients {
	var c Clients
	var r config.Reader
	r.Reject("a rule with an account or an archive", "needs sweep.NewClients")
	c.tables.open = func(name string) (*table.Client, error) {
		if name != "" {
			return nil, r.Err()
		}
		return tables, nil
	}
	c.archives.open = func(string) (archiveAccount, error) { return nil, r.Err() }
	return &c
}

// Tables returns the table account of that name, or the unnamed one.
func (c *Clients) Tables(account string) (*table.Client, error) { return c.tables.get(account) }

// HasHostStorage reports whether AzureWebJobsStorage is set. Without it, a rule's documents are in its own account.
func (c *Clients) HasHostStorage() bool { return c.hasHost }

func (c *Clients) storeOf(rule Rule) (store, error) {
	if c.hasHost {
		return c.stores.get("")
	}
	return c.stores.get(rule.account)
}

// CheckStore returns why the rule has no place for its documents. It sends no request.
func (c *Clients) CheckStore(rule Rule) error {
	_, err := c.storeOf(rule)
	return err
}

// Close closes the connections of every account that was opened.
func (c *Clients) Close() {
	c.tables.close()
	c.archives.close()
	c.stores.close()
}

// CheckSettings returns what is wrong with the settings of a rule's accounts. It sends no request.
func (c *Clients) CheckSettings(rule Rule) error {
	_, err := c.Tables(rule.account)
	if rule.archive == "" {
		return err
	}
	_, archiveErr := c.archives.get(rule.archiveAccount)
	return config.Join(err, archiveErr)
}

type byName[T interface{ Close() }] struct {
	open func(name string) (T, error)

	mu      sync.Mutex
	clients map[string]*lazy.Client[T]
}

func (b *byName[T]) get(name string) (T, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.clients == nil {
		b.clients = map[string]*lazy.Client[T]{}
	}
	if b.clients[name] == nil {
		b.clients[name] = lazy.New(func() (T, error) { return b.open(name) })
	}
	return b.clients[name].Get()
}

func (b *byName[T]) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, client := range b.clients {
		client.Close()
	}
}

// parseAccount returns the one spelling of an account's name.
func parseAccount(prefix, text string) (string, error) {
	settings, err := storage.NamedPrefix(prefix, text)
	if err != nil {
		return "", err
	}
	return strings.ToLower(strings.TrimPrefix(settings, prefix+"_")), nil
}

// settingsOf returns the prefix of the settings of an account from parseAccount.
func settingsOf(prefix, account string) string {
	settings, _ := storage.NamedPrefix(prefix, account) // parseAccount has checked it
	return settings
}

// Explain says what a failure of the rule's means, and how to fix it.
func (rule Rule) Explain(check doctor.Check, err error) doctor.Finding {
	if _, isSettings := errors.AsType[*config.Error](err); isSettings {
		return check.Settings(err)[0]
	}
	if problem, is := errors.AsType[*Problem](err); is {
		return check.Fail(problem.Detail, problem.Fix)
	}
	tableSettings := settingsOf(table.Settings, rule.account) + "_*"
	failure := fault.Of(err)
	switch {
	case failure.Cause == table.Missing:
		return check.Fail("the table "+rule.Table+" does not exist", "correct the rule's table, or the account in "+tableSettings)
	case failure.Cause == fault.Changed:
		return check.Fail("another run has taken over the rule's checkpoint", "it goes on with the pass, which `sexton status` shows")
	case failure.Service == storeService && failure.Setting != "":
		finding := check.FailedCall(err, failure.Setting, blobRole)
		finding.Mend += ", for the container " + state.Container + " of that account; or set " + storage.HostAccountSetting
		return finding
	case failure.Service == storeService:
		return check.FailedCall(err, storage.HostAccountSetting, "Storage Blob Data Owner")
	case failure.Cause == BadFilter:
		return check.Fail("the service refuses the filter", "write it in OData, as in Level eq 'Debug'")
	case failure.Cause == FutureCutoff:
		return check.Fail("the cutoff lies in the future by storage's clock, so it would select every row", "correct this machine's clock, or give an earlier date")
	case failure.Cause == TooManyTables:
		return check.Fail(fmt.Sprintf("more than the limit of %d tables match", maxTables), "split the rule into several with narrower patterns")
	case failure.Code == table.OutOfOrder:
		return check.Fail("the service does not return rows in key order, so a sweep would skip some", "check that "+tableSettings+" names Table Storage, and not Cosmos DB")
	case archive.Failed(err):
		return check.FailedCall(err, settingsOf(ArchiveSettings, rule.archiveAccount)+"_*", blobRole)
	default:
		return check.FailedCall(err, tableSettings, table.Role)
	}
}
