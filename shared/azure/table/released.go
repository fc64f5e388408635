package table

import (
	"sexton/shared/core/config"
)

// Open returns the client that TABLE_STORAGE_* gives, or nil when the settings
// are absent or wrong, which it tells r. It sends no request.
func Open(r *config.Reader) *Client {
	account := ReadNamedAccount(r, "")
	if account.Endpoint.Host == "" {
		return nil
	}
	return Connect(r, account)
}
