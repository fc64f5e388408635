package storage

import (
	"errors"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"sexton/shared/core/fault"
)

const serviceName = "storage"

// Translate turns a non-nil error of a storage SDK into a fault.
func Translate(err error) *fault.Error {
	if response, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return fault.Wrap(err, StatusFault(response.StatusCode, response.ErrorCode))
	}
	return fault.From(serviceName, err)
}

// StatusFault returns the fault of a reply with that status and error code.
func StatusFault(status int, code string) *fault.Error {
	return &fault.Error{Service: serviceName, Cause: causeOf(status, code), Status: status, Code: fault.Code(code)}
}

func causeOf(status int, code string) fault.Cause {
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fault.Denied
	case status == http.StatusNotFound:
		return fault.NotFound
	case status == http.StatusRequestTimeout:
		return fault.Timeout
	case status == http.StatusConflict:
		return fault.Conflict
	case status == http.StatusPreconditionFailed:
		return fault.Changed
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable && code == "ServerBusy":
		return fault.Throttled
	case status >= 500:
		return fault.ServerError
	case status >= 400:
		return fault.BadRequest
	case status >= 300:
		return fault.Redirected
	default:
		return fault.BadReply
	}
}
