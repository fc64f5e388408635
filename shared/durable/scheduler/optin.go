package scheduler

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"sexton/shared/core/fault"
	"sexton/shared/core/retry"
	"sexton/shared/durable/scheduler/draftpb"
	"sexton/shared/durable/scheduler/releasedpb"
)

const (
	// DraftOnly is the cause when the opt-in needs the draft's way, and it was not allowed.
	DraftOnly fault.Cause = "draft_only"
	// Unconfirmed is the cause when fetches do not show the opt-in that the draft's way sent.
	Unconfirmed fault.Cause = "unconfirmed"

	// The draft never acknowledges the opt-in, so the stream stays open this long.
	streamTime = time.Second
)

// SetOptIn turns the hub's purge on or off, and returns the contract that did
// it. The draft's way opens the stream that hands out real work, so it is taken
// only if allowed, needed, and proved by a fetch. No function calls this.
func (c *Client) SetOptIn(ctx context.Context, enabled, allowDraft bool) (Contract, error) {
	err := c.call(ctx, func(ctx context.Context) error {
		_, err := c.released.SetLargePayloadAutoPurge(ctx, &releasedpb.OptInRequest{Enabled: enabled})
		return err
	})
	if !fault.Is(err, Unsupported) {
		return Released, err
	}
	if _, err := c.draftEnabled(ctx); err != nil {
		return Draft, err
	}
	if !allowDraft {
		return Draft, &fault.Error{Service: serviceName, Cause: DraftOnly}
	}
	if err := c.sendDraftOptIn(ctx, enabled); err != nil {
		return Draft, err
	}
	policy := retry.Policy{FirstPause: 500 * time.Millisecond, LongestPause: 2 * time.Second, MaxTries: 5, Retryable: func(err error) bool {
		return fault.Is(err, Unconfirmed) || retry.Transient(err)
	}}
	return Draft, retry.Do(ctx, policy, func() error {
		now, err := c.draftEnabled(ctx)
		if err == nil && now != enabled {
			return &fault.Error{Service: serviceName, Cause: Unconfirmed}
		}
		return err
	})
}

// draftEnabled reads the opt-in in the only way there is: by a fetch.
func (c *Client) draftEnabled(ctx context.Context) (bool, error) {
	_, err := c.fetchDraft(ctx, 1)
	if fault.Is(err, PurgeOff) {
		return false, nil
	}
	return err == nil, err
}

func (c *Client) sendDraftOptIn(ctx context.Context, enabled bool) error {
	nothing := []*draftpb.Filter{{Name: "sexton-matches-nothing-" + rand.Text()}}
	request := &draftpb.WorkItemsRequest{
		// Should a backend ignore the filters, it hands out as little as can be asked for.
		MaxOrchestrations: 1, MaxActivities: 1, MaxEntities: 1,
		Filters:          &draftpb.Filters{Orchestrations: nothing, Activities: nothing, Entities: nothing},
		AutoPurgeEnabled: wrapperspb.Bool(enabled),
	}
	return c.call(ctx, func(ctx context.Context) error {
		open, closeStream := context.WithCancel(ctx)
		defer closeStream()
		stream, err := c.draft.GetWorkItems(open, request)
		if err != nil {
			return err
		}
		defer time.AfterFunc(streamTime, closeStream).Stop()
		// Whatever arrives, be it only a ping, the request was read.
		_, err = stream.Recv()
		if closedByUs := open.Err() != nil && ctx.Err() == nil; closedByUs || errors.Is(err, io.EOF) {
			err = nil
		}
		return err
	})
}
