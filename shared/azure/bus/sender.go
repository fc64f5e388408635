package bus

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net/url"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/purge"
)

// SendDeadline is the time for one call of a Sender, the SDK's retries included.
const SendDeadline = 10 * time.Second

const serviceName = "service bus"

// Sender sends one hub's messages. It is safe for concurrent use, and its
// errors are faults.
type Sender struct {
	hub              Hub
	timing           purge.Settings
	client           *azservicebus.Client
	deletes, results *azservicebus.Sender
}

// NewSender returns a Sender. It connects on its first send.
func NewSender(settings Settings, hub Hub, timing purge.Settings) (*Sender, error) {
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
	sender := &Sender{hub: hub, timing: timing, client: client}
	if err == nil {
		sender.deletes, err = client.NewSender(settings.DeletesQueue, nil)
	}
	if err == nil {
		sender.results, err = client.NewSender(settings.ResultsQueue, nil)
	}
	if err != nil {
		return nil, translate(err)
	}
	return sender, nil
}

// For returns a Sender of another hub's messages on the same connection.
func (s *Sender) For(hub Hub, timing purge.Settings) *Sender {
	other := *s
	other.hub, other.timing = hub, timing
	return &other
}

// Close closes the connection.
func (s *Sender) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.client.Close(ctx) // every send has been answered or has failed
}

// SendTombstones sends one message a tombstone. Each must fit: see [Partition].
func (s *Sender) SendTombstones(ctx context.Context, tombstones []purge.Tombstone) error {
	now := time.Now()
	messages := make([]*azservicebus.Message, len(tombstones))
	for i, tombstone := range tombstones {
		body, err := s.hub.encodeDelete(tombstone)
		if err != nil {
			return fault.Of(err)
		}
		messages[i] = &azservicebus.Message{
			Body:       body,
			MessageID:  new(s.hub.messageID(tombstone.Row, now, s.timing.RedeliverAfter)),
			TimeToLive: &s.timing.RedeliverAfter,
		}
	}
	return send(ctx, s.deletes, messages)
}

// SendResults sends the results in now for delivery at once, and those in
// later for delivery after the error backoff.
func (s *Sender) SendResults(ctx context.Context, now, later []purge.Result) error {
	prompt, err := s.resultsMessages(now, nil)
	if err != nil {
		return err
	}
	heldBack, err := s.resultsMessages(later, new(time.Now().Add(s.timing.ErrorBackoff)))
	if err != nil {
		return err
	}
	return send(ctx, s.results, append(prompt, heldBack...))
}

func (s *Sender) resultsMessages(results []purge.Result, enqueueAt *time.Time) ([]*azservicebus.Message, error) {
	if len(results) == 0 {
		return nil, nil
	}
	bodies, err := s.hub.encodeResults(results)
	if err != nil {
		return nil, fault.Of(err)
	}
	messages := make([]*azservicebus.Message, len(bodies))
	for i, body := range bodies {
		messages[i] = &azservicebus.Message{
			Body: body, MessageID: new(rand.Text()), TimeToLive: &s.timing.RedeliverAfter, ScheduledEnqueueTime: enqueueAt,
		}
	}
	return messages, nil
}

// send packs messages into as few batches as will hold them, and never an empty one.
func send(ctx context.Context, queue *azservicebus.Sender, messages []*azservicebus.Message) error {
	ctx, cancel := context.WithTimeout(ctx, SendDeadline)
	defer cancel()
	for len(messages) > 0 {
		batch, err := queue.NewMessageBatch(ctx, nil)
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
		if err := queue.SendMessageBatch(ctx, batch, nil); err != nil {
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
