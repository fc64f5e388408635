package payload

import (
	"context"
	"net/http"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"sexton/shared/azure/storage"
	"sexton/shared/core/fault"
	"sexton/shared/jobs/purge"
)

func answered(cause fault.Cause) purge.Outcome {
	return purge.Outcome{Reason: fault.Error{Cause: cause}, Reach: purge.Answered}
}

// notAboutTheName matches the codes of a 400 that cannot be about a blob's name.
var notAboutTheName = regexp.MustCompile(`^$|Header|Auth|Account|QueryParameter|Verb|Tls|Https|Version|Feature|Endpoint`)

// controlRounds is how often storage must refuse a name and then answer a control.
// Fewer could be the luck of an outage that comes and goes.
const controlRounds = 3

// read reads a blob's properties. Refused says that storage rejects this very name:
// after each refusal it answered a control request for a well-formed one.
func read(ctx context.Context, holder *container.Client, client *blob.Client) (properties blob.GetPropertiesResponse, refused bool, err error) {
	for range controlRounds {
		if properties, err = client.GetProperties(ctx, nil); err == nil {
			return properties, false, nil
		}
		if failure := storage.Translate(err); failure.Status != http.StatusBadRequest || notAboutTheName.MatchString(failure.Code) {
			return properties, false, err
		}
		_, controlErr := holder.NewBlobClient(newName()).GetProperties(ctx, nil)
		if controlErr == nil || !isBlobNotFound(storage.Translate(controlErr)) {
			return properties, false, err
		}
	}
	return properties, true, err
}

func isBlobNotFound(failure *fault.Error) bool {
	return failure.Status == http.StatusNotFound && failure.Code == "BlobNotFound"
}

// failed judges a failed read or delete.
func (s *Store) failed(at location, err error) purge.Outcome {
	outcome := purge.Outcome{Reason: *storage.Translate(err), Reach: purge.Answered}
	status, code := outcome.Reason.Status, outcome.Reason.Code
	refusedForItsState := status == http.StatusConflict || status == http.StatusPreconditionFailed
	switch {
	case isBlobNotFound(&outcome.Reason):
		return answered(purge.BlobAbsent)
	case status == http.StatusNotFound && code == purge.NoContainerCode:
		outcome.Reason = fault.Error{Cause: purge.BlobAbsent, Code: code}
	case refusedForItsState && strings.HasPrefix(code, "Lease"):
		outcome.Reason.Cause = purge.Leased
	case refusedForItsState && strings.HasPrefix(code, "BlobImmutable"):
		outcome.Reason.Cause = purge.Immutable
	case refusedForItsState, status == http.StatusRequestURITooLong:
	case at.account > 0, at.container != s.scope.container && outcome.Reason.Cause == fault.Denied:
		outcome.Reach = purge.Inconclusive
	default:
		outcome.Reach = purge.AccountFailed
	}
	return outcome
}
