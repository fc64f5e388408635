package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"sexton/shared/testbed/blobserver"
	"sexton/shared/testbed/cli"
	"sexton/shared/testbed/rig"
)

var requiredSettings = []string{"DURABLE_TASK_SCHEDULER_CONNECTION_STRING", "TASKHUB_NAME", "PAYLOAD_STORAGE_CONNECTION_STRING"}

// drainAndRestore uses the Blob stand-in, since Azurite has no soft delete.
func drainAndRestore(ctx context.Context) (err error) {
	r, err := rig.Start(ctx, rig.Options{Blobs: blobserver.Options{SoftDeleteDays: 7}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	seeded, err := r.Seed(ctx, rig.Mix{rig.Owned: 100})
	if err != nil {
		return err
	}
	name := seeded[0].Name
	before, _ := r.Blobs.Get(rig.Container, name)
	settings := map[string]string{}
	for _, setting := range requiredSettings {
		settings[setting] = r.Settings[setting]
	}
	fmt.Printf("\nNow by hand, on a stand-in account with soft delete, and with only\n%s.\n", strings.Join(requiredSettings, ", "))
	if err := cli.Show(os.TempDir(), settings, 0, "drain"); err != nil {
		return err
	}
	if err := r.Verify(ctx); err != nil {
		return err
	}
	if err := cli.Show(os.TempDir(), settings, 0, "restore", "--since", "1h", "--name", name, "--yes"); err != nil {
		return err
	}
	if after, exists := r.Blobs.Get(rig.Container, name); !exists || !bytes.Equal(before.Content, after.Content) {
		return errors.New("the blob did not come back as it was")
	}
	fmt.Println("Checked the container: that blob is back, byte for byte.")
	return nil
}
