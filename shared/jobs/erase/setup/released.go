package setup

import (
	"context"
	"log/slog"

	"sexton/shared/core/config"
	"sexton/shared/core/doctor"
	"sexton/shared/jobs/erase"
)

// This file keeps names that an earlier release exported. Sexton no longer uses them.

// Check is [Session.Check] on a session of its own.
func Check(ctx context.Context, settings config.Settings) []doctor.Finding {
	c, _ := Read(settings) // the findings name the problems
	session := c.Open()
	defer session.Close()
	return session.Check(ctx)
}

// OpenDesk is [Session.Desk] on a session of its own, which [Desk.Close] closes.
func OpenDesk(settings config.Settings) (*Desk, error) {
	c, _ := Read(settings) // Desk returns the problems that concern it
	session := c.Open()
	desk, err := session.Desk()
	if err != nil {
		session.Close()
	}
	return desk, err
}

// Close closes the desk's session.
func (d *Desk) Close() { d.session.Close() }

// Worker returns a worker on the session's Queue and Plan.
func (s *Session) Worker(log *slog.Logger) erase.Worker { return s.worker(s.Plan, log) }
