package table

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
)

// maxTablePages ends a listing that never does. A page holds up to 1,000 names.
const maxTablePages = 1000

// Tables returns the names of the account's tables, sorted without regard to case.
func (c *Client) Tables(ctx context.Context) ([]string, error) {
	var names []string
	var tokens cycleDetector[string]
	for token, pages := "", 0; ; {
		page, err := withRetries(ctx, nil, func() (tablePage, error) { return c.readTables(ctx, token) })
		if err != nil {
			return nil, err
		}
		names = append(names, page.names...)
		if token = page.next; token == "" {
			break
		}
		if pages++; tokens.see(token) > maxTokenRepeats || pages > maxTablePages {
			return nil, pagingStuck()
		}
	}
	slices.SortFunc(names, func(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) })
	return slices.Compact(names), nil
}

// Clock returns storage's time, in whole seconds. It needs the right to list tables.
func (c *Client) Clock(ctx context.Context) (time.Time, error) {
	page, err := withRetries(ctx, nil, func() (tablePage, error) { return c.readTables(ctx, "") })
	return requireDate(page.date, err)
}

type tablePage struct {
	date  time.Time
	names []string
	next  string
}

func (c *Client) readTables(ctx context.Context, token string) (tablePage, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := c.queryTables(ctx, token)
	if err != nil {
		return tablePage{}, err
	}
	defer reply.body.Close()
	var body struct{ Value []struct{ TableName string } }
	if err := json.NewDecoder(io.LimitReader(reply.body, maxRowBytes)).Decode(&body); err != nil {
		return tablePage{}, unreadablePage(err)
	}
	if body.Value == nil {
		return tablePage{}, badReply("UnreadablePage")
	}
	page := tablePage{date: reply.date(), next: reply.header.Get("x-ms-continuation-NextTableName")}
	for _, table := range body.Value {
		// This leaves out the service's own tables, such as $MetricsCapacityBlob.
		if ValidName(table.TableName) {
			page.names = append(page.names, table.TableName)
		}
	}
	return page, nil
}

// dropRetries has few tries, since each can cost a scan of the table.
var dropRetries = retry.Policy{FirstPause: time.Second, LongestPause: 4 * time.Second, MaxTries: 4}

// DropIf deletes the table with all of its rows. Each request follows its own call of check: if
// that says no or fails, nothing more is sent. A table that is absent or being deleted counts as dropped.
// Azure refuses a new table of that name for 40 seconds or more.
// A table that stays because of the service's answer to the request gives a refusal, not an err.
func (t *Table) DropIf(ctx context.Context, check func() (bool, error)) (dropped bool, refusal *fault.Error, err error) {
	policy, sent := dropRetries, false
	policy.Retryable = func(err error) bool { return retry.Transient(err) || isUnexplained(fault.Of(err)) }
	last := retry.Do(ctx, policy, func() error {
		var allowed bool
		if allowed, err = check(); err != nil || !allowed {
			return nil //nolint:nilerr // it ends the tries, and is returned below
		}
		request, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		failure := t.deleteTable(request)
		if sent = true; failure != nil && !isAbsent(fault.Of(failure)) {
			return failure
		}
		dropped = true
		return nil
	})
	switch {
	case err != nil && sent && isAbsent(fault.Of(err)):
		// The request took effect, and its reply was lost.
		return true, nil, nil
	case last == nil:
		return dropped, nil, err
	case ctx.Err() != nil:
		return false, nil, ctx.Err()
	default:
		return false, fault.Of(last), nil
	}
}

// isAbsent goes by the service's codes, since a 404 without one can come from a proxy.
func isAbsent(failure *fault.Error) bool {
	return failure.Cause == Missing || failure.Code == "TableBeingDeleted" ||
		failure.Status == http.StatusNotFound && failure.Code == "ResourceNotFound"
}

// maxRecreateTime is how long Azure may take to finish deleting a large table.
const maxRecreateTime = 5 * time.Minute

// Create makes the table unless it exists. It waits for one that is being deleted.
func (t *Table) Create(ctx context.Context) error {
	policy := retry.Policy{
		FirstPause: time.Second, LongestPause: 10 * time.Second, MaxTime: maxRecreateTime,
		Retryable: func(err error) bool { return fault.Of(err).Code == "TableBeingDeleted" },
	}
	err := retry.Do(ctx, policy, func() error { return call(ctx, nil, t.createTable) })
	if err != nil && fault.Of(err).Code == "TableAlreadyExists" {
		return nil
	}
	return err
}
