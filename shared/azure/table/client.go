package table

import (
	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"sexton/shared/azure/identity"
	"sexton/shared/azure/storage"
	"sexton/shared/core/config"
)

// Client is an account's Table service. Its errors are faults.
type Client struct {
	service  *aztables.ServiceClient
	endpoint string
	options  *azcore.ClientOptions
}

// ReadAccount returns the account that TABLE_STORAGE_* gives. If the settings
// are absent or wrong, it tells r and returns an account without an endpoint.
func ReadAccount(r *config.Reader) storage.Account { return ReadNamedAccount(r, "") }

// Connect returns a client for an account from [ReadAccount]. If the account is
// not usable, it tells r and returns nil. It sends no request.
func Connect(r *config.Reader, account storage.Account) *Client {
	client, err := NewClient(account, storage.ClientOptions(maxReaders+maxDeleters))
	if err != nil {
		r.Reject(Settings+"_*", "gives no usable account; copy its connection string again")
	}
	return client
}

// NewClient returns a client with the caller's own options. It sends no request.
func NewClient(account storage.Account, options azcore.ClientOptions) (*Client, error) {
	// The SDK's retries would bypass the rate limit, so this package does its own.
	options.Retry.MaxRetries = -1
	options.PerCallPolicies = append(options.PerCallPolicies, workaroundPolicy{})
	service, err := newService(account, &aztables.ClientOptions{ClientOptions: options})
	if err != nil {
		return nil, storage.Translate(err)
	}
	return &Client{service: service, endpoint: account.Endpoint.String(), options: &options}, nil
}

// Endpoint names the account, without a secret.
func (c *Client) Endpoint() string { return c.endpoint }

// Close closes the client's idle connections.
func (c *Client) Close() { storage.CloseConnections(*c.options) }

func newService(account storage.Account, options *aztables.ClientOptions) (*aztables.ServiceClient, error) {
	switch {
	case account.UsesIdentity():
		return aztables.NewServiceClient(account.URL(), identity.Default(account.ClientID), options)
	case account.SAS != "":
		return aztables.NewServiceClientWithNoCredential(account.URL(), options)
	}
	key, err := aztables.NewSharedKeyCredential(account.Name, account.Key)
	if err != nil {
		return nil, err
	}
	return aztables.NewServiceClientWithSharedKey(account.URL(), key, options)
}
