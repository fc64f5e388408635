// Package bus owns the way to Service Bus: sending, and reading a queue's
// properties. The Functions host does the receiving. Its errors are faults.
package bus

import (
	"context"
	"crypto/tls"
	"errors"
	"net/url"
	"time"

	"sexton/shared/core/fault"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"
)

// SendDeadline is the time for one call, the SDK's retries included.
const SendDeadline = 10 * time.Second

const serviceName = "service bus"

// Client is a connection to a namespace. It connects on its first send.
type Client struct{ sdk *azservicebus.Client }

// Open returns a Client.
func Open(settings Settings) (*Client, error) {
	options := &azservicebus.ClientOptions{
		ApplicationID: "sexton",
		// The last pause outlasts the second for which Standard throttles.
		RetryOptions: azservicebus.RetryOptions{MaxRetries: 4, RetryDelay: 100 * time.Millisecond, MaxRetryDelay: 2 * time.Second},
	}
	var client *azservicebus.Client
	var err error
	if settings.credential != nil {
		// The SDK would look for a namespace's port in its certificate too.
		options.TLSConfig = &tls.Config{ServerName: (&url.URL{Host: settings.namespace}).Hostname(), MinVersion: tls.VersionTLS12}
		client, err = azservicebus.NewClient(settings.namespace, settings.credential, options)
	} else {
		client, err = azservicebus.NewClientFromConnectionString(settings.connectionString, options)
	}
	if err != nil {
		return nil, translate(err)
	}
	return &Client{client}, nil
}

// Close closes the connection.
func (c *Client) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.sdk.Close(ctx) // every send has been answered or has failed
}

// Queue sends to one queue. It is safe for concurrent use.
type Queue struct{ sdk *azservicebus.Sender }

// Queue returns the queue of that name.
func (c *Client) Queue(name string) (Queue, error) {
	sender, err := c.sdk.NewSender(name, nil)
	if err != nil {
		return Queue{}, translate(err)
	}
	return Queue{sender}, nil
}

// Attach opens the link that sends use, and sends nothing. That proves the
// credential, the right to send, and that the queue exists.
func (q Queue) Attach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, SendDeadline)
	defer cancel()
	if _, err := q.sdk.NewMessageBatch(ctx, nil); err != nil {
		return translate(err)
	}
	return nil
}

// Message is a message to send.
type Message = azservicebus.Message

// Send packs messages into as few batches as will hold them, and never an empty one.
func (q Queue) Send(ctx context.Context, messages []*Message) error {
	ctx, cancel := context.WithTimeout(ctx, SendDeadline)
	defer cancel()
	for len(messages) > 0 {
		batch, err := q.sdk.NewMessageBatch(ctx, nil)
		if err != nil {
			return translate(err)
		}
		for len(messages) > 0 {
			if err = batch.AddMessage(messages[0], nil); err != nil {
				break
			}
			messages = messages[1:]
		}
		if batch.NumMessages() == 0 {
			return translate(err)
		}
		if err := q.sdk.SendMessageBatch(ctx, batch, nil); err != nil {
			return translate(err)
		}
	}
	return nil
}

// QueueFull is the cause when a queue has reached its size.
const QueueFull fault.Cause = "queue_full"

var conditionCauses = map[amqp.ErrCond]fault.Cause{
	"com.microsoft:server-busy":       fault.Throttled,
	"com.microsoft:entity-disabled":   fault.Denied,
	amqp.ErrCondNotFound:              fault.NotFound,
	amqp.ErrCondResourceLimitExceeded: QueueFull,
}

var codeCauses = map[azservicebus.Code]fault.Cause{
	azservicebus.CodeUnauthorizedAccess: fault.Denied,
	azservicebus.CodeNotFound:           fault.NotFound,
	azservicebus.CodeTimeout:            fault.Timeout,
}

func translate(err error) *fault.Error {
	failure := fault.From(serviceName, err)
	if refused, ok := errors.AsType[*amqp.Error](err); ok {
		failure.Cause, failure.Code = fault.ServerError, fault.Code(string(refused.Condition))
		if cause, known := conditionCauses[refused.Condition]; known {
			failure.Cause = cause
		}
	} else if coded, ok := errors.AsType[*azservicebus.Error](err); ok {
		failure.Cause, failure.Code = fault.Network, fault.Code(string(coded.Code))
		if cause, known := codeCauses[coded.Code]; known {
			failure.Cause = cause
		}
	} else if errors.Is(err, azservicebus.ErrMessageTooLarge) {
		failure.Cause = fault.TooLarge
	} else if failure.Cause == fault.BadReply {
		// What is left are the ways in which a link or connection can end.
		failure.Cause = fault.Network
	}
	return failure
}
