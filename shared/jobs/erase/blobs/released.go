package blobs

import "sexton/shared/core/config"

// This file keeps names that an earlier release exported. Sexton no longer uses them.

// Open is [ReadAccount] and [Connect]. It returns nil when the settings are
// absent or wrong, which it reports to r.
func Open(r *config.Reader) *Account {
	account := ReadAccount(r)
	if account.Endpoint.Host == "" {
		return nil
	}
	return Connect(r, account)
}

// NewPrefix is [ParsePlace] and [Place.In].
func NewPrefix(account *Account, containerName, prefix string) (*Prefix, error) {
	place, err := ParsePlace(containerName, prefix)
	if err != nil {
		return nil, err
	}
	return place.In(account), nil
}
