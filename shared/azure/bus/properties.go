package bus

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
	"github.com/sosodev/duration"

	"sexton/shared/azure/storage"
	"sexton/shared/core/fault"
)

// Properties is what Sexton needs to know of a queue.
type Properties struct {
	Active, RequiresSession, DeadLettersExpired, Partitioned bool
	// DuplicateWindow is zero without duplicate detection.
	DuplicateWindow time.Duration
	Lock            time.Duration
	// TimeToLive is zero for none.
	TimeToLive time.Duration
}

// Describe reads a queue's properties. It needs the right to manage the namespace.
func Describe(ctx context.Context, settings Settings, name string) (Properties, error) {
	ctx, cancel := context.WithTimeout(ctx, SendDeadline)
	defer cancel()
	options := &admin.ClientOptions{ClientOptions: storage.ClientOptions(1)}
	options.Retry.MaxRetries = -1
	defer storage.CloseConnections(options.ClientOptions)
	var client *admin.Client
	var response *admin.GetQueueResponse
	var err error
	if settings.credential != nil {
		client, err = admin.NewClient(settings.namespace, settings.credential, options)
	} else {
		client, err = admin.NewClientFromConnectionString(settings.connectionString, options)
	}
	if err == nil {
		response, err = client.GetQueue(ctx, name, nil)
	}
	if _, isHTTP := errors.AsType[*azcore.ResponseError](err); isHTTP {
		return Properties{}, fault.From(serviceName, storage.Translate(err))
	}
	if err != nil {
		return Properties{}, translate(err)
	}
	if response == nil {
		return Properties{}, &fault.Error{Service: serviceName, Cause: fault.NotFound}
	}
	queue := Properties{
		Active:             response.Status == nil || *response.Status == admin.EntityStatusActive,
		RequiresSession:    isTrue(response.RequiresSession),
		DeadLettersExpired: isTrue(response.DeadLetteringOnMessageExpiration),
		Partitioned:        isTrue(response.EnablePartitioning),
		Lock:               isoDuration(response.LockDuration),
		TimeToLive:         isoDuration(response.DefaultMessageTimeToLive),
	}
	if isTrue(response.RequiresDuplicateDetection) {
		queue.DuplicateWindow = isoDuration(response.DuplicateDetectionHistoryTimeWindow)
	}
	return queue, nil
}

func isTrue(flag *bool) bool { return flag != nil && *flag }

// isoDuration gives zero for the service's "for ever", which no Duration can hold.
func isoDuration(text *string) time.Duration {
	if text == nil || strings.HasPrefix(*text, "P10675199D") {
		return 0
	}
	parsed, err := duration.Parse(*text)
	if err != nil {
		return 0
	}
	return parsed.ToTimeDuration()
}
