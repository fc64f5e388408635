package deletes

import (
	"cmp"
	"context"
	"regexp"
	"strconv"
	"sync"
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

// Expire deletes the pages that are older than both this Record's days and their own,
// by storage's clock. It does nothing if it has finished within the last hour.
func (r *Record) Expire(ctx context.Context) error {
	if !r.setExpired(time.Now()) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, expireFor)
	defer cancel()
	err := r.expire(ctx)
	if ctx.Err() != nil {
		r.setExpired(time.Time{})
		return nil
	}
	return err
}

// setExpired reports false, and changes nothing, if at is too soon after the last time.
func (r *Record) setExpired(at time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !at.IsZero() && at.Sub(r.expired) < expireEvery {
		return false
	}
	r.expired = at
	return true
}

func (r *Record) expire(ctx context.Context) error {
	now, err := r.store.Now(ctx)
	if err != nil {
		return err
	}
	expired := func(yield func(string) bool) {
		for name, listErr := range r.store.Names(ctx, Prefix) {
			if err = listErr; err != nil || name >= namesFrom(now.AddDate(0, 0, -r.keepDays)) || (hasExpired(name, r.keepDays, now) && !yield(name)) {
				return
			}
		}
	}
	// A page that cannot go must not keep the younger ones.
	var deleteErr error
	var first sync.Once
	eachErr := parallel.Each(ctx, expired, state.ReadsAtOnce, func(ctx context.Context, name string) error {
		// Another process may have deleted the page first.
		if err := r.store.Delete(ctx, name, state.AnyRevision); err != nil && !fault.Is(err, fault.Changed) {
			first.Do(func() { deleteErr = err })
		}
		return nil
	})
	return cmp.Or(err, deleteErr, eachErr)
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
