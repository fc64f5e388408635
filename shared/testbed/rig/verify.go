package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"sexton/shared/azure/storage"
)

const (
	maxViolations = 10
	// maxDownloads bounds the blobs whose content is compared; all are checked by size.
	maxDownloads = 300
)

// Listing returns the size of each blob in the payload container, by the service's own list.
func (r *Rig) Listing(ctx context.Context) (map[string]int, error) {
	sizes := map[string]int{}
	for pager := r.Payloads.NewListBlobsFlatPager(nil); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, item := range page.Segment.BlobItems {
			sizes[*item.Name] = int(*item.Properties.ContentLength)
		}
	}
	return sizes, nil
}

// Verify holds the container, the ledger and the logs against what was seeded,
// and asks Sexton nothing. The named blobs were overwritten, and are foreign now.
func (r *Rig) Verify(ctx context.Context, overwritten ...string) error {
	sizes, err := r.Listing(ctx)
	if err != nil {
		return err
	}
	foreign := map[string]bool{}
	for _, name := range overwritten {
		foreign[name] = true
	}
	states := map[string]string{}
	for _, row := range r.Ledger.Rows() {
		states[row.Token] = string(row.State)
	}
	var violations []error
	downloads := 0
	for _, seeded := range r.seeded {
		violate := func(what string) {
			violations = append(violations, fmt.Errorf("%s blob %s: %s", seeded.Kind, seeded.Name, what))
		}
		size, exists := sizes[seeded.Name]
		stays := foreign[seeded.Name] || (seeded.Kind.Stays() && (seeded.Kind != Unmarked || !r.UnmarkedDeleted))
		switch {
		case exists && !stays:
			violate("is still there")
		case stays && size != seeded.Size:
			violate("was deleted or changed")
		case stays && downloads < maxDownloads:
			if downloads++; !r.isWhole(ctx, seeded) {
				violate("has other content")
			}
		}
		if state := states[seeded.Token]; state != string(seeded.Kind.Want()) {
			violate("its row is " + state)
		}
	}
	if len(violations) > maxViolations {
		violations = append(violations[:maxViolations], fmt.Errorf("and %d more", len(violations)-maxViolations))
	}
	return errors.Join(append(violations, CheckLogs(r.Logs.String()))...)
}

func (r *Rig) isWhole(ctx context.Context, seeded Seeded) bool {
	response, err := r.Payloads.NewBlobClient(seeded.Name).DownloadStream(ctx, nil)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	stored, err := io.ReadAll(response.Body)
	return err == nil && bytes.Equal(stored, content[:seeded.Size])
}

// A token, a URL, a blob's name, a secret of the stand-ins, or a JWT.
var leak = regexp.MustCompile(`blob:v\d|://127|[0-9a-f]{32}|broker-secret|eyJ|` + regexp.QuoteMeta(storage.DevelopmentKey[:20]))

// CheckLogs returns an error if a line holds what no log may, or tells of a panic.
func CheckLogs(logs string) error {
	for line := range strings.Lines(logs) {
		if leak.MatchString(line) || strings.Contains(line, "panic") {
			return fmt.Errorf("this line must not be in a log: %.300s", line)
		}
	}
	return nil
}
