// Package scheduler owns the gRPC client of Durable Task Scheduler, in both of
// its purge contracts. Its errors are faults.
package scheduler

import (
	"context"
	"crypto/rand"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"sexton/shared/core/fault"
	"sexton/shared/durable/scheduler/draftpb"
	"sexton/shared/durable/scheduler/releasedpb"
)

const (
	serviceName  = "scheduler"
	callDeadline = 15 * time.Second
	// refreshMargin is how long before its expiry a token is replaced.
	refreshMargin = 5 * time.Minute

	// As the SDKs do, retry only UNAVAILABLE, and briefly.
	serviceConfig = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 5,
		"initialBackoff": "0.05s", "maxBackoff": "0.25s", "backoffMultiplier": 2, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`
)

// Client talks to one task hub.
type Client struct {
	settings Settings
	workerID string
	conn     *grpc.ClientConn
	released releasedpb.LargePayloadPurgeClient
	draft    draftpb.TaskHubSidecarServiceClient
	// draftFirst is set while the backend is known to speak only the draft.
	draftFirst atomic.Bool

	tokenMu sync.Mutex
	token   azcore.AccessToken
}

// New returns a client. It connects on its first call.
func New(settings Settings) (*Client, error) {
	transport := insecure.NewCredentials()
	if settings.tls {
		transport = credentials.NewTLS(nil)
	}
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, 2*time.Second
	conn, err := grpc.NewClient("dns:///"+settings.address,
		grpc.WithTransportCredentials(transport),
		grpc.WithDisableServiceConfig(),
		grpc.WithDefaultServiceConfig(serviceConfig),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 10 * time.Second}),
		// Without pings, a connection that a gateway dropped silently would be kept.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: time.Minute, Timeout: 10 * time.Second}),
		// A full window then arrives in one round trip.
		grpc.WithInitialWindowSize(4<<20), grpc.WithInitialConnWindowSize(4<<20))
	if err != nil {
		return nil, fault.From(serviceName, err)
	}
	return &Client{
		settings: settings,
		workerID: "sexton," + rand.Text(),
		conn:     conn,
		released: releasedpb.NewLargePayloadPurgeClient(conn),
		draft:    draftpb.NewTaskHubSidecarServiceClient(conn),
	}, nil
}

// Close closes the connection.
func (c *Client) Close() {
	_ = c.conn.Close() // it fails only when it is closed already
}

// call runs one RPC with the hub's metadata and a deadline.
func (c *Client) call(ctx context.Context, rpc func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callDeadline)
	defer cancel()
	return c.send(ctx, rpc)
}

// send runs one RPC with the hub's metadata.
func (c *Client) send(ctx context.Context, rpc func(context.Context) error) error {
	headers := metadata.Pairs("taskhub", c.settings.TaskHub, "x-user-agent", "sexton", "workerid", c.workerID)
	if c.settings.credential != nil {
		token, err := c.accessToken(ctx)
		if err != nil {
			return fault.From(serviceName, err)
		}
		headers.Set("authorization", "Bearer "+token)
	}
	err := rpc(metadata.NewOutgoingContext(ctx, headers))
	if err == nil {
		return nil
	}
	code := status.Code(err)
	if code == codes.Unauthenticated {
		c.forgetToken()
	}
	return fault.Wrap(err, &fault.Error{Service: serviceName, Cause: causeOf(status.Convert(err)), Code: fault.Code(code.String())})
}

// accessToken keeps its own copy, because the CLI credentials start a process for every token.
func (c *Client) accessToken(ctx context.Context) (string, error) {
	c.tokenMu.Lock()
	defer c.tokenMu.Unlock()
	if time.Until(c.token.ExpiresOn) < refreshMargin {
		token, err := c.settings.credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{c.settings.scope}})
		if err == nil {
			c.token = token
		} else if time.Now().After(c.token.ExpiresOn) {
			return "", err
		}
	}
	return c.token.Token, nil
}

func (c *Client) forgetToken() {
	c.tokenMu.Lock()
	defer c.tokenMu.Unlock()
	c.token = azcore.AccessToken{}
}

// aboutSize matches how gRPC for Go, .NET and Java word their size limits. A
// throttle has the same code, and its message can name GetLargePayloadTombstones.
var aboutSize = regexp.MustCompile(`(?i)larger than max|exceeds (the )?maximum (configured message )?size|message (is )?too large`)

func causeOf(reply *status.Status) fault.Cause {
	switch reply.Code() {
	case codes.FailedPrecondition:
		return PurgeOff
	case codes.Unimplemented:
		return Unsupported
	case codes.Unauthenticated, codes.PermissionDenied:
		return fault.Denied
	case codes.NotFound:
		return fault.NotFound
	case codes.InvalidArgument, codes.OutOfRange:
		return fault.BadRequest
	case codes.ResourceExhausted:
		if aboutSize.MatchString(reply.Message()) {
			return fault.TooLarge
		}
		return fault.Throttled
	case codes.DeadlineExceeded:
		return fault.Timeout
	case codes.Canceled:
		return fault.Canceled
	case codes.Unavailable:
		return fault.Network
	default:
		return fault.ServerError
	}
}
