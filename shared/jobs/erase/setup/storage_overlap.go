package setup

import (
	"fmt"
	"slices"

	"sexton/shared/core/config"
	"sexton/shared/jobs/erase"
)

// usedNames are the containers or the tables that entries name.
type usedNames struct {
	shared []string
	own    []erase.OwnName
}

func (n usedNames) with(more usedNames) usedNames {
	return usedNames{shared: append(n.shared, more.shared...), own: append(n.own, more.own...)}
}

// placed points to the place that an entry's target is made from.
type placed[P any] struct {
	account storeName
	place   *P
}

// introduce tells each place of all that are in its account.
func introduce[P interface{ Beside([]P) P }](entries []placed[P]) {
	byAccount := map[storeName][]P{}
	for _, entry := range entries {
		byAccount[entry.account] = append(byAccount[entry.account], *entry.place)
	}
	for _, entry := range entries {
		*entry.place = (*entry.place).Beside(byAccount[entry.account])
	}
}

// keepApart sees to it that no id reaches, through one storage entry, what
// another entry of any type gives to other tenants.
func keepApart(r *config.Reader, erasures map[string]erasure) {
	var all storeNames
	for _, e := range erasures {
		all.containers, all.tables = all.containers.with(e.containers), all.tables.with(e.tables)
		all.blobPlaces, all.tablePlaces = append(all.blobPlaces, e.blobPlaces...), append(all.tablePlaces, e.tablePlaces...)
	}
	introduce(all.blobPlaces)
	introduce(all.tablePlaces)
	for _, overlap := range slices.Concat(all.containers.overlaps("container"), all.tables.overlaps("table")) {
		r.Reject(r.File(), overlap)
	}
}

// overlaps pays no heed to accounts, since two of their names can lead to one account.
func (n usedNames) overlaps(noun string) (problems []string) {
	for _, own := range n.own {
		for _, shared := range n.shared {
			if id, reaches := own.Owner(shared); reaches {
				problems = append(problems, fmt.Sprintf("has the %s %s, which for the id %s is the shared %[1]s %[4]s", noun, own, id, shared))
			}
		}
		for _, other := range n.own {
			otherID, name := other.Example()
			if id, reaches := own.Owner(name); reaches && id != otherID {
				problems = append(problems, fmt.Sprintf("has the %s %s, which for the id %s is the %[1]s %[4]s of the id %[5]s", noun, own, id, other, otherID))
			}
		}
	}
	slices.Sort(problems)
	return slices.Compact(problems)
}
