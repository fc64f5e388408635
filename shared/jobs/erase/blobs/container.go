package blobs

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"sexton/shared/azure/storage"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/erase/task"
)

// maxContainerPages bounds a listing of containers, which come 5,000 a page.
const maxContainerPages = 1000

// ParseContainer validates the name of a container for each tenant, in a type with ids of that kind.
func ParseContainer(text string, ids task.IDKind) (task.OwnName, error) {
	name, err := task.ParseOwnName(strings.ToLower(text), ids, storage.ValidContainerName)
	if err != nil {
		return task.OwnName{}, errors.New("container " + err.Error())
	}
	if _, example := name.Example(); !storage.ValidContainerName(example) {
		return task.OwnName{}, errors.New(containerRule + ", with the id in it")
	}
	return name, nil
}

// Container is a container of the tenant's own. It is an [task.Target], in
// which the container counts as one item beside its blobs.
type Container struct {
	account *Account
	name    task.OwnName
}

// Container returns the target for a name from [ParseContainer].
func (a *Account) Container(name task.OwnName) *Container { return &Container{account: a, name: name} }

func (c *Container) String() string { return "blobs " + c.name.String() }

// Accept refuses an id that is not of the declared kind.
func (c *Container) Accept(_ context.Context, tenant task.Tenant) error {
	return c.name.Accept(tenant)
}

// Count counts the tenant's container, and its blobs and versions.
func (c *Container) Count(ctx context.Context, tenant task.Tenant) (task.Tally, error) {
	return c.name.Count(tenant, isAbsent, func(name string) (task.Tally, error) { return c.content(name).count(ctx) })
}

// Erase deletes the blobs, and the container in a later pass that finds it
// empty. Deleting it at once would pass over leases, leave no count, and give
// the guards no chance to stop it.
func (c *Container) Erase(ctx context.Context, tenant task.Tenant, report func(task.Tally) error) error {
	return c.name.Erase(tenant, report, func(name string) error {
		switch found, err := c.content(name).erase(ctx, report); {
		case isAbsent(err):
			return c.reportSoftDeleted(ctx, name, report)
		case err == nil && !found:
			return c.delete(ctx, name, report)
		default:
			return err
		}
	})
}

// MatchesAny reports whether the account has the container of any tenant.
func (c *Container) MatchesAny(ctx context.Context) (bool, error) {
	for item, err := range c.list(ctx, c.name.Start()) {
		if err != nil {
			return false, err
		}
		if _, matches := c.name.Owner(*item.Name); matches {
			return true, nil
		}
	}
	return false, nil
}

func (c *Container) content(name string) selection {
	return selection{container: c.account.client.NewContainerClient(name), prefixes: []string{""}}
}

// isAbsent goes by the service's codes, since a 404 without one can come from a proxy.
func isAbsent(err error) bool {
	if err == nil {
		return false
	}
	code := bloberror.Code(fault.Of(err).Code)
	return code == bloberror.ContainerNotFound || code == bloberror.ContainerBeingDeleted
}

func (c *Container) delete(ctx context.Context, name string, report func(task.Tally) error) error {
	_, err := c.account.client.NewContainerClient(name).Delete(ctx, nil)
	if err != nil && isAbsent(storage.Translate(err)) {
		return c.reportSoftDeleted(ctx, name, report)
	}
	b := batch{tally: task.Tally{Found: 1}}
	outage := b.count(err)
	reportErr := report(b.tally)
	return cmp.Or(reportErr, outage, b.refusal)
}

// reportSoftDeleted reports the container if it can still be restored, with
// whatever soft delete had kept in it.
func (c *Container) reportSoftDeleted(ctx context.Context, name string, report func(task.Tally) error) error {
	var kept task.Tally
	for item, err := range c.list(ctx, name) {
		if err != nil {
			return err
		}
		if *item.Name != name {
			break // a name is listed before all longer ones that start with it
		}
		if isSet(item.Deleted) {
			kept.SoftDeleted++
		} else {
			kept.Found++ // it is new, or still being deleted
		}
	}
	return report(kept)
}

// list gives the containers under a prefix, soft-deleted ones too. It ends after an error.
func (c *Container) list(ctx context.Context, prefix string) iter.Seq2[*service.ContainerItem, error] {
	badReply := func(code string) error { return fault.From("storage", &fault.Error{Cause: fault.BadReply, Code: code}) }
	return func(yield func(*service.ContainerItem, error) bool) {
		pager := c.account.client.NewListContainersPager(&service.ListContainersOptions{
			Prefix: &prefix, Include: service.ListContainersInclude{Deleted: true},
		})
		for pages := 0; pager.More(); pages++ {
			if pages == maxContainerPages {
				yield(nil, badReply("PagingStuck"))
				return
			}
			page, err := pager.NextPage(ctx)
			if err != nil {
				yield(nil, storage.Translate(err))
				return
			}
			if page.ServiceEndpoint == nil || slices.ContainsFunc(page.ContainerItems, func(item *service.ContainerItem) bool { return item.Name == nil }) {
				yield(nil, badReply("NoListing"))
				return
			}
			for _, item := range page.ContainerItems {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}
