package chaos

import (
	"fmt"
	"os"

	"sexton/shared/core/digest"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/ledger"
	"sexton/shared/testbed/rig"
)

// purgeLeftovers tries all of them, of which only those of a missing container may go.
func (c *run) purgeLeftovers() error {
	_, err := cli.Run(os.TempDir(), c.Settings, 3, "leftovers", "purge", "--yes")
	return err
}

func (h *hub) checkLeftovers() error {
	name := ledger.TaskHub
	if h.UnmarkedDeleted {
		name = "stated"
	}
	command, err := cli.Run(os.TempDir(), h.run.Settings, 0, "leftovers", "--json", "--hub", name)
	if err != nil {
		return err
	}
	listed := map[string]bool{}
	for entry := range cli.Lines[struct{ Hash string }](command.Stdout.String()) {
		listed[entry.Hash] = true
	}
	for _, one := range h.seeded {
		if h.stays(one) && !listed[digest.V1(one.Token)] {
			return fmt.Errorf("the leftovers of hub %s lack %s blob %s", name, one.Kind, one.Name)
		}
		delete(listed, digest.V1(one.Token))
	}
	if len(listed) > 0 {
		return fmt.Errorf("the leftovers of hub %s have %d of another hub", name, len(listed))
	}
	return nil
}

// checkRecord finds every deleted blob on record, and no other one confirmed.
func (c *run) checkRecord() error {
	command, err := cli.Run(os.TempDir(), c.Settings, 0, "deleted", "--json")
	if err != nil {
		return err
	}
	type blob struct{ Account, Container, Name string }
	type entry struct {
		blob
		ETag      string
		Confirmed bool
	}
	recorded := map[blob]bool{}
	for entry := range cli.Lines[entry](command.Stdout.String()) {
		if entry.ETag == "" {
			return fmt.Errorf("blob %s is on record without its ETag", entry.Name)
		}
		recorded[entry.blob] = recorded[entry.blob] || entry.Confirmed
	}
	for _, hub := range c.hubs {
		for _, one := range hub.seeded {
			confirmed, onRecord := recorded[blob{Account: hub.Endpoint, Container: rig.Container, Name: one.Name}]
			_, exists := hub.Blobs.Get(rig.Container, one.Name)
			deleted := !exists && (one.Kind == rig.Owned || one.Kind == rig.Unmarked)
			if (deleted && !onRecord) || (confirmed && !deleted) {
				return fmt.Errorf("%s blob %s: deleted is %t, on record %t, confirmed %t", one.Kind, one.Name, deleted, onRecord, confirmed)
			}
		}
	}
	return nil
}
