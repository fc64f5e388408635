// Package blobs owns the erasure targets in Blob Storage: a prefix or one name
// in a shared container, and a container of the tenant's own.
package blobs

import (
	"context"

	"sexton/shared/jobs/erase"
)

// Prefix is the blobs under a tenant's prefix or, for a place from [ParseName],
// the blob of exactly that name. It includes their snapshots and versions, and
// is an [erase.Target].
type Prefix struct {
	account *Account
	place   Place
}

func (p *Prefix) String() string {
	return "blobs " + p.place.container + "/" + p.place.template.String()
}

// Accept refuses an id that could select another tenant's blobs.
func (p *Prefix) Accept(_ context.Context, tenant erase.Tenant) error {
	for _, id := range tenant.Spellings() {
		if err := p.place.accept(id); err != nil {
			return err
		}
	}
	return nil
}

// Count counts the tenant's blobs and versions.
func (p *Prefix) Count(ctx context.Context, tenant erase.Tenant) (erase.Tally, error) {
	if err := p.Accept(ctx, tenant); err != nil {
		return erase.Tally{}, err
	}
	return p.selection(tenant).count(ctx)
}

// Erase deletes the tenant's blobs page by page. If it finds none, it reports
// what soft delete keeps.
func (p *Prefix) Erase(ctx context.Context, tenant erase.Tenant, report func(erase.Tally) error) error {
	if err := p.Accept(ctx, tenant); err != nil {
		return err
	}
	selected := p.selection(tenant)
	if found, err := selected.erase(ctx, report); found || err != nil {
		return err
	}
	kept, err := selected.countSoftDeleted(ctx)
	if err != nil {
		return err
	}
	return report(kept)
}

func (p *Prefix) selection(tenant erase.Tenant) selection {
	return selection{
		container: p.account.client.NewContainerClient(p.place.container),
		prefixes:  p.place.template.Fill(tenant),
		exact:     p.place.exact,
	}
}
