package scheduler

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	_ "google.golang.org/grpc/encoding/gzip" // replies may be compressed
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"sexton/shared/core/fault"
	"sexton/shared/core/pace"
	"sexton/shared/core/retry"
	"sexton/shared/durable/scheduler/readspb"
)

const (
	sidecarService = "/TaskHubSidecarService/"
	// maxMessage is the largest reply that is read.
	maxMessage = 1 << 30
	// maxPageBytes makes the caller ask for fewer rows, down to fewRows.
	maxPageBytes = 32 << 20
	fewRows      = 4
	// maxHistoryEvents ends a stream that never would.
	maxHistoryEvents = 100_000_000
)

// Reader reads a hub's instances, histories and entities. It has retried a call before it returns an error.
type Reader struct {
	client  *Client
	limiter *rate.Limiter
	retries retry.Policy
	// silence is how long a call may go without a message. A history as a whole has no deadline.
	silence time.Duration
}

// Reader returns the hub's reads. Every call, and every retry, waits for the limiter.
func (c *Client) Reader(limiter *rate.Limiter) *Reader {
	return &Reader{
		client: c, limiter: limiter, silence: 2 * time.Minute,
		retries: retry.Policy{FirstPause: 200 * time.Millisecond, LongestPause: 10 * time.Second, MaxTries: 7},
	}
}

var errSilent = errors.New("no message in time")

// read runs rpc until it succeeds or the retries end. Rpc calls heard after each message.
func (r *Reader) read(ctx context.Context, rpc func(ctx context.Context, heard func()) error) error {
	return retry.Do(ctx, r.retries, func() error {
		if err := pace.Wait(ctx, r.limiter, 1); err != nil {
			return fault.Of(err)
		}
		callCtx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		watchdog := time.AfterFunc(r.silence, func() { cancel(errSilent) })
		defer watchdog.Stop()
		err := r.client.send(callCtx, func(ctx context.Context) error { return rpc(ctx, func() { watchdog.Reset(r.silence) }) })
		switch {
		case err != nil && errors.Is(context.Cause(callCtx), errSilent):
			return &fault.Error{Service: serviceName, Cause: fault.Timeout}
		case fault.Is(err, PurgeOff):
			// Only the purge's calls mean that by this code.
			return &fault.Error{Service: serviceName, Cause: fault.BadRequest, Code: fault.Of(err).Code}
		default:
			return err
		}
	})
}

// callOptions turn gRPC's own retries off, which would not keep the pace.
func callOptions(maxBytes int) []grpc.CallOption {
	return []grpc.CallOption{grpc.MaxCallRecvMsgSize(maxBytes), grpc.MaxRetryRPCBufferSize(0)}
}

func (r *Reader) unary(ctx context.Context, method string, request, reply proto.Message, maxBytes int) error {
	return r.read(ctx, func(ctx context.Context, _ func()) error {
		return r.client.conn.Invoke(ctx, sidecarService+method, request, reply, callOptions(maxBytes)...)
	})
}

// Query returns one page. It sets every flag without which tokens are left out.
func (r *Reader) Query(ctx context.Context, query Query) (Page, error) {
	method, request := "QueryInstances", proto.Message(&readspb.QueryInstancesRequest{Query: &readspb.InstanceQuery{
		CreatedFrom: optionalTime(query.From), CreatedTo: optionalTime(query.To), InstanceIdPrefix: optionalText(query.Prefix),
		MaxInstanceCount: int32(query.Size), ContinuationToken: optionalText(query.Continuation), FetchInputsAndOutputs: true,
	}})
	if query.Kind == Entities {
		method, request = "QueryEntities", &readspb.QueryEntitiesRequest{Query: &readspb.EntityQuery{
			LastModifiedFrom: optionalTime(query.From), LastModifiedTo: optionalTime(query.To), InstanceIdStartsWith: optionalText(query.Prefix),
			PageSize: wrapperspb.Int32(int32(query.Size)), ContinuationToken: optionalText(query.Continuation), IncludeState: true, IncludeTransient: true,
		}}
	}
	maxBytes := maxPageBytes
	if query.Size <= fewRows {
		maxBytes = maxMessage
	}
	var reply readspb.Page
	if err := r.unary(ctx, method, request, &reply, maxBytes); err != nil {
		return Page{}, err
	}
	page := Page{Continuation: string(reply.GetContinuationToken().GetValue()), Rest: contentOf(reply.ProtoReflect().GetUnknown())}
	// The Python SDK takes this for the end too.
	if page.Continuation == "0" {
		page.Continuation = ""
	}
	for _, encoded := range reply.GetRows() {
		row, err := decodeRow(query.Kind, encoded)
		if err != nil {
			return Page{}, err
		}
		page.Rows = append(page.Rows, row)
	}
	return page, nil
}

// Get returns one instance or entity.
func (r *Reader) Get(ctx context.Context, kind Kind, id string) (row Row, exists bool, err error) {
	method := "GetInstance"
	if kind == Entities {
		// An entity's id is @name@key, and the scheduler may refuse any other.
		if !strings.HasPrefix(id, "@") || !strings.Contains(id[1:], "@") {
			return Row{}, false, nil
		}
		method = "GetEntity"
	}
	var reply readspb.GetResponse
	if err := r.unary(ctx, method, &readspb.GetRequest{InstanceId: []byte(id), WithPayloads: true}, &reply, maxMessage); err != nil || !reply.GetExists() {
		return Row{}, false, err
	}
	row, err = decodeRow(kind, append(reply.GetRow(), asField(reply.ProtoReflect().GetUnknown())...))
	return row, err == nil, err
}

// History passes each part to see, and may start again after a failure. It holds one message at a time.
func (r *Reader) History(ctx context.Context, id string, see func(Content) error) (History, error) {
	var history History
	// refused is kept from the retries, and from being translated as gRPC's.
	var refused error
	err := r.read(ctx, func(ctx context.Context, heard func()) error {
		history = History{}
		stream, err := r.client.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, sidecarService+"StreamInstanceHistory", callOptions(maxMessage)...)
		if err != nil {
			return err
		}
		// If the stream has already ended, the first receive says why.
		if err := stream.SendMsg(&readspb.HistoryRequest{InstanceId: []byte(id)}); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		_ = stream.CloseSend() // documented never to fail
		for refused == nil {
			var chunk readspb.HistoryChunk
			if err := stream.RecvMsg(&chunk); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
			refused = addChunk(&history, &chunk, see)
			// Empty chunks do not keep a stream alive.
			if len(chunk.GetEvents()) > 0 {
				heard()
			}
		}
		return nil
	})
	switch {
	case refused != nil:
		return History{}, refused
	case fault.Is(err, fault.NotFound):
		return History{}, nil
	default:
		return history, err
	}
}

// Tombstones returns the tokens of the first pending tombstones, and changes nothing. It
// returns none if they cannot be read, as where the purge is off or the role is a reader's.
func (r *Reader) Tombstones(ctx context.Context) (tokens []string) {
	if pace.Wait(ctx, r.limiter, 1) != nil {
		return nil
	}
	tombstones, _ := r.client.Fetch(ctx, MaxWindow)
	for _, tombstone := range tombstones {
		tokens = append(tokens, tombstone.Token)
	}
	return tokens
}

func optionalTime(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

func optionalText(text string) *wrapperspb.BytesValue {
	if text == "" {
		return nil
	}
	return wrapperspb.Bytes([]byte(text))
}
