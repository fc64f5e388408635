// Package lazy holds a client that is made on first use, and once a process.
package lazy

import (
	"sync"

	"sexton/shared/core/config"
)

// Client is one such client. It is safe for concurrent use.
type Client[T interface{ Close() }] struct {
	open func() (T, error)

	mu     sync.Mutex
	opened bool
	client T
}

// New returns a Client that open will make.
func New[T interface{ Close() }](open func() (T, error)) *Client[T] {
	return &Client[T]{open: open}
}

// From returns a Client that open will make from a part of the settings,
// unless those are wrong.
func From[Settings any, T interface{ Close() }](part config.Part[Settings], open func(Settings) (T, error)) *Client[T] {
	return New(func() (none T, err error) {
		if part.Err != nil {
			return none, part.Err
		}
		return open(part.Value)
	})
}

// Get returns the client, or why there is none.
func (c *Client[T]) Get() (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.opened {
		return c.client, nil
	}
	client, err := c.open()
	c.client, c.opened = client, err == nil
	return client, err
}

// Close closes the client, if it was made.
func (c *Client[T]) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.opened {
		c.client.Close()
		c.opened = false
	}
}
