package deletes

import (
	"context"
	"slices"
	"strings"
	"time"

	"sexton/shared/azure/state"
	"sexton/shared/core/digest"
	"sexton/shared/durable/hub"
)

// OtherHubs returns the hubs that have deletes in a container on record since that
// time, except those with a known id. A page's name tells its hub, so a known hub's pages are not read.
func OtherHubs(ctx context.Context, store *state.Store, account, container string, known []string, since time.Time) (others []hub.Ref, err error) {
	inName := func(id string) string { return "-" + digest.V1(id) + "-" }
	// The collector's deletes have no hub.
	passedOver := []string{inName("")}
	for _, id := range known {
		passedOver = append(passedOver, inName(id))
	}
	names := func(yield func(string, error) bool) {
		for name, err := range (Filter{Since: since}).pageNames(ctx, store) {
			if !slices.ContainsFunc(passedOver, func(part string) bool { return strings.Contains(name, part) }) && !yield(name, err) {
				return
			}
		}
	}
	for loaded, err := range state.ReadEach(names, func(name string) (loadedPage, error) { return load(ctx, store, name) }) {
		// A page that cannot be read may be the only sign of its hub.
		if err != nil {
			return nil, err
		}
		hub := loaded.page.Hub
		isHere := slices.ContainsFunc(loaded.page.Containers, func(part containerPart) bool {
			return strings.EqualFold(part.Account, account) && part.Container == container
		})
		if isHere && !slices.Contains(passedOver, inName(hub.ID)) {
			others, passedOver = append(others, hub), append(passedOver, inName(hub.ID))
		}
	}
	return others, nil
}
