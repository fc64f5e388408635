package state

import (
	"context"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"sexton/shared/core/fault"
)

// Now asks for storage's time, in whole seconds. It needs only the right to list.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var reply *http.Response
	_, err := s.container.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{MaxResults: new(int32(1))}).NextPage(policy.WithCaptureResponse(ctx, &reply))
	if err != nil && !bloberror.HasCode(err, bloberror.ContainerNotFound) {
		return time.Time{}, translate(err)
	}
	now, err := http.ParseTime(reply.Header.Get("Date"))
	if err != nil {
		return time.Time{}, &fault.Error{Service: serviceName, Cause: fault.BadReply, Code: "NoTime"}
	}
	return now.UTC(), nil
}

// EstimateNow gives storage's time as the last write showed it, rounded up, with
// no request. Before any write it is this machine's.
func (s *Store) EstimateNow() time.Time {
	return time.Now().Add(time.Duration(s.clockOffset.Load())).UTC()
}
