package main

import (
	"encoding/json"
	"fmt"

	"sexton/shared/testbed/blobserver"
)

const listingTarget = 3

func (b bench) audit(name func(int) string) (met bool, err error) {
	server := startAccount(b.blobs, name)
	defer server.Close()
	rclone, err := b.rcloneSize(server)
	if err != nil {
		return false, err
	}
	sexton, err := runSexton(server, map[string]string{"PAYLOAD_STORAGE_CONNECTION_STRING": server.ConnectionString()}, "audit", "--json")
	if err != nil {
		return false, err
	}
	var audit struct{ Total map[string]sum }
	if err := json.Unmarshal([]byte(sexton.stdout), &audit); err != nil {
		return false, err
	}
	var total sum
	for _, owner := range audit.Total {
		total.Blobs += owner.Blobs
		total.Bytes += owner.Bytes
	}
	if want := (sum{Blobs: int64(b.blobs), Bytes: int64(b.blobs) * blobSize}); total != want {
		return false, fmt.Errorf("audit counted %+v, not %+v", total, want)
	}
	fmt.Printf("  sexton audit: %v\n", sexton)
	ratio := rclone.elapsed.Seconds() / sexton.elapsed.Seconds()
	return judge(ratio >= listingTarget, fmt.Sprintf("%.1f × rclone", ratio), fmt.Sprint(listingTarget, " ×")), nil
}

// rcloneSize times and prints the listing that Sexton's is held against.
func (b bench) rcloneSize(server *blobserver.Server) (measurement, error) {
	rclone, err := b.runRclone(server, "size", "--fast-list", "--json", remote)
	if err != nil {
		return rclone, fmt.Errorf("rclone: %w", err)
	}
	var size struct{ Count int }
	if err := json.Unmarshal([]byte(rclone.stdout), &size); err != nil || size.Count != b.blobs {
		return rclone, fmt.Errorf("rclone did not count %d blobs: %s", b.blobs, rclone.stdout)
	}
	fmt.Printf("  rclone size --fast-list, %d blobs: %v\n", b.blobs, rclone)
	return rclone, nil
}
