package deletes

import (
	"cmp"
	"context"
	"regexp"
	"strconv"
	"time"

	"sexton/shared/azure/state"
	"sexton/shared/core/fault"
	"sexton/shared/core/parallel"
)

const (
	expireEvery = time.Hour
	// expireFor bounds one call. The next goes on with what is left.
	expireFor = 30 * time.Second
)

// pageNameParts gives a page's time and, unless an earlier release wrote it, its days.
var pageNameParts = regexp.MustCompile(`^` + Prefix + `(\d{8}T\d{6}Z)-[^./]+(?:\.(\d{1,5})d)?\.json$`)

// Expire deletes the pages that are older than both this Log's days and their own,
// by storage's clock. It does nothing if it has finished within the last hour.
func (l *Log) Expire(ctx context.Context) error {
	if !l.setExpired(time.Now()) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, expireFor)
	defer cancel()
	err := l.expire(ctx)
	if ctx.Err() != nil {
		l.setExpired(time.Time{})
		return nil
	}
	return err
}

// setExpired reports false, and changes nothing, if at is too soon after the last time.
func (l *Log) setExpired(at time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !at.IsZero() && at.Sub(l.expired) < expireEvery {
		return false
	}
	l.expired = at
	return true
}

func (l *Log) expire(ctx context.Context) error {
	now, err := l.store.Now(ctx)
	if err != nil {
		return err
	}
	expired := func(yield func(string) bool) {
		for name, listErr := range l.store.Names(ctx, Prefix) {
			if err = listErr; err != nil || name >= namesFrom(now.AddDate(0, 0, -l.keepDays)) || (hasExpired(name, l.keepDays, now) && !yield(name)) {
				return
			}
		}
	}
	deleteErr := parallel.Each(ctx, expired, state.ReadsAtOnce, func(ctx context.Context, name string) error {
		// Another process may have deleted the page first.
		if err := l.store.Delete(ctx, name, state.AnyRevision); !fault.Is(err, fault.Changed) {
			return err
		}
		return nil
	})
	return cmp.Or(err, deleteErr)
}

func hasExpired(name string, keepDays int, now time.Time) bool {
	parts := pageNameParts.FindStringSubmatch(name)
	if parts == nil {
		return false
	}
	named, err := time.Parse(nameTimeLayout, parts[1])
	ownDays, _ := strconv.Atoi(parts[2]) // zero if the name has none
	return err == nil && named.Add(maxNameSkew).AddDate(0, 0, max(keepDays, ownDays)).Before(now)
}
