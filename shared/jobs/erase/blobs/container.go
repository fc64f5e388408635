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
	"sexton/shared/jobs/erase"
)

// maxContainerPages bounds a listing of containers, which come 5,000 a page.
const maxContainerPages = 1000

// ParseContainer validates the name of a container for each tenant, in a type with ids of that kind.
func ParseContainer(text string, ids erase.IDKind) (erase.OwnName, error) {
	name, err := erase.ParseOwnName(strings.ToLower(text), ids)
	if err != nil {
		return erase.OwnName{}, errors.New("container " + err.Error())
	}
	if _, example := name.Example(); !storage.ValidContainerName(example) {
		return erase.OwnName{}, errors.New(containerRule + ", with the id in it")
	}
	return name, nil
}

// Container is a container of the tenant's own. It is an [erase.Target], in
// which the container counts as one item beside its blobs.
type Container struct {
	account *Account
	name    erase.OwnName
}

// Container returns the target for a name from [ParseContainer].
func (a *Account) Container(name erase.OwnName) *Container { return &Container{account: a, name: name} }

func (c *Container) String() string { return "blobs " + c.name.String() }

// Accept refuses an id that is not of the declared kind.
func (c *Container) Accept(_ context.Context, tenant erase.Tenant) error {
	return c.name.Accept(tenant)
}

// Count counts the tenant's container, and its blobs and versions.
func (c *Container) Count(ctx context.Context, tenant erase.Tenant) (total erase.Tally, err error) {
	for _, name := range c.names(tenant) {
		tally, err := c.content(name).count(ctx)
		if isAbsent(err) {
			continue
		}
		if err != nil {
			return total, err
		}
		total.Found += tally.Found + 1
	}
	return total, c.Accept(ctx, tenant)
}

// Erase deletes the blobs, and the container in a later pass that finds it
// empty. Deleting it at once would pass over leases, leave no count, and give
// the guards no chance to stop it.
func (c *Container) Erase(ctx context.Context, tenant erase.Tenant, report func(erase.Tally) error) error {
	if err := c.Accept(ctx, tenant); err != nil {
		return err
	}
	names := c.names(tenant)
	if len(names) == 0 {
		return report(erase.Tally{CannotHold: true})
	}
	for _, name := range names {
		found, err := c.content(name).erase(ctx, report)
		switch {
		case isAbsent(err):
			err = c.reportSoftDeleted(ctx, name, report)
		case err == nil && !found:
			err = c.delete(ctx, name, report)
		}
		if err != nil {
			return err
		}
	}
	return nil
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

func (c *Container) names(tenant erase.Tenant) []string {
	return slices.DeleteFunc(c.name.Fill(tenant), func(name string) bool { return !storage.ValidContainerName(name) })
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

func (c *Container) delete(ctx context.Context, name string, report func(erase.Tally) error) error {
	_, err := c.account.client.NewContainerClient(name).Delete(ctx, nil)
	if err != nil && isAbsent(storage.Translate(err)) {
		return c.reportSoftDeleted(ctx, name, report)
	}
	b := batch{tally: erase.Tally{Found: 1}}
	outage := b.count(err)
	reportErr := report(b.tally)
	return cmp.Or(reportErr, outage, b.refusal)
}

// reportSoftDeleted reports the container if it can still be restored, with
// whatever soft delete had kept in it.
func (c *Container) reportSoftDeleted(ctx context.Context, name string, report func(erase.Tally) error) error {
	var kept erase.Tally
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
