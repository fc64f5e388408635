package chaos

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"sexton/shared/core/digest"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/ledger"
	"sexton/shared/testbed/rig"
)

// sexton runs a command, which must end with one of the exit codes.
func (c *run) sexton(codes []int, args ...string) (stdout string, err error) {
	command, err := cli.Start(os.TempDir(), c.Settings, args...)
	if err != nil {
		return "", err
	}
	if code := command.Wait(); !slices.Contains(codes, code) {
		return "", fmt.Errorf("%s exited with %d: %s", strings.Join(args, " "), code, command.Stderr.String())
	}
	return command.Stdout.String(), nil
}

// purgeLeftovers tries all of them, of which only those of a missing container may go.
func (c *run) purgeLeftovers() error {
	_, err := c.sexton([]int{3}, "leftovers", "purge", "--yes")
	return err
}

func (h *hub) checkLeftovers() error {
	name := ledger.TaskHub
	if h.UnmarkedDeleted {
		name = "stated"
	}
	stdout, err := h.run.sexton([]int{0}, "leftovers", "--json", "--hub", name)
	if err != nil {
		return err
	}
	listed := map[string]bool{}
	for entry := range cli.Lines[struct{ Hash string }](stdout) {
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
	stdout, err := c.sexton([]int{0}, "deleted", "--json")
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
	for entry := range cli.Lines[entry](stdout) {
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
