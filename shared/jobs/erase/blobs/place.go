package blobs

import (
	"errors"
	"slices"
	"strings"

	"sexton/shared/azure/state"
	"sexton/shared/azure/storage"
	"sexton/shared/jobs/erase"
)

const containerRule = "container must be a container's name: 3 to 63 letters, digits and single hyphens"

// Place is a shared container, and the template of a tenant's prefix or of one blob's name in it.
type Place struct {
	container string
	template  erase.Template
	exact     bool
	// neighbours are the container's other places. The pointer keeps a [Prefix] comparable.
	neighbours *[]Place
}

// ParsePlace validates a target with a prefix, as sexton.yaml gives it.
func ParsePlace(containerName, prefix string) (Place, error) {
	place, err := parsePlace(containerName, "prefix", prefix)
	if err == nil && !strings.HasPrefix(place.template.String(), place.template.Start()+erase.Placeholder+"/") {
		return Place{}, errors.New("prefix must have a / right after {tenant}, or erasing t1 would reach t10 and t1-b; for one blob, use name")
	}
	return place, err
}

// ParseName validates a target with an exact name, in a type with ids of that kind.
func ParseName(containerName, name string, ids erase.IDKind) (Place, error) {
	place, err := parsePlace(containerName, "name", name)
	switch {
	case err != nil:
		return Place{}, err
	case strings.HasSuffix(name, "/"):
		return Place{}, errors.New("name ends in a slash, but selects one blob; for all blobs under it, use prefix")
	case place.template.String() == erase.Placeholder && ids == "":
		return Place{}, errors.New("name needs text beside {tenant}, as in logos/{tenant}.png, or a type that declares its ids; else an id could name any blob")
	}
	place.exact = true
	return place, nil
}

func parsePlace(containerName, key, text string) (Place, error) {
	containerName = strings.ToLower(strings.TrimSpace(containerName))
	if !storage.ValidContainerName(containerName) {
		return Place{}, errors.New(containerRule)
	}
	if containerName == state.Container {
		return Place{}, errors.New("container " + state.Container + " holds Sexton's own documents, and nothing is erased there; name another")
	}
	template, err := erase.ParseTemplate(text)
	if err != nil {
		return Place{}, errors.New(key + " " + err.Error())
	}
	if strings.HasPrefix(text, "/") || strings.Contains(text, `\`) {
		return Place{}, errors.New(key + " starts with a slash or holds a backslash; write it as in files/{tenant}/")
	}
	return Place{container: containerName, template: template}, nil
}

// Beside returns the place, made to refuse the ids that would reach into the
// others. They are places of the same account.
func (p Place) Beside(others []Place) Place {
	p.neighbours = new(slices.DeleteFunc(slices.Clone(others), func(other Place) bool { return other.container != p.container }))
	return p
}

// In returns the target at this place in an account.
func (p Place) In(account *Account) *Prefix { return &Prefix{account: account, place: p} }

// accept refuses an id that is not a single plain path segment, or that reaches into a neighbour.
func (p Place) accept(id string) error {
	if strings.ContainsAny(id, `/\`) || strings.Trim(id, ". ") == "" {
		return erase.RefuseTenant(erase.PathID)
	}
	if p.neighbours == nil {
		return nil
	}
	for _, other := range *p.neighbours {
		if p.reaches(other, id) {
			return erase.RefuseTenant(erase.SharedName)
		}
	}
	return nil
}

// reaches reports whether the id selects here what other tenants have there.
func (p Place) reaches(other Place, id string) bool {
	selected := strings.ReplaceAll(p.template.String(), erase.Placeholder, id)
	if !p.exact {
		// The id logos, under {tenant}/, would take all of logos/{tenant}.png.
		return strings.HasPrefix(other.template.Start(), selected)
	}
	// The id acme-dark, as {tenant}.png, would take acme's {tenant}-dark.png. The
	// template with more literal text has the better claim.
	owner, matches := other.template.Match(selected)
	return other.exact && matches && len(owner) < len(id)
}
