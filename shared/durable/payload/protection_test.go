package payload

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"sexton/shared/testbed/blobserver"
)

// hideProperties answers as Azure does to Storage Blob Data Contributor.
func hideProperties(w http.ResponseWriter, r *http.Request, service http.Handler) {
	if r.URL.Query().Get("restype") == "service" {
		blobserver.Refuse(w, http.StatusForbidden, "AuthorizationPermissionMismatch")
		return
	}
	service.ServeHTTP(w, r)
}

func TestWhetherADeleteCanBeUndone(t *testing.T) {
	for name, c := range map[string]struct {
		days           int
		versioning     bool
		hook           blobserver.Hook
		read, verified Feature
	}{
		"neither":             {read: CannotTell, verified: Off},
		"soft delete":         {days: 7, read: On, verified: On},
		"versioning":          {versioning: true, read: On, verified: On},
		"neither, hidden":     {hook: hideProperties, read: CannotTell, verified: Off},
		"soft delete, hidden": {days: 7, hook: hideProperties, read: CannotTell, verified: On},
		"denied":              {days: 7, hook: blobserver.Refusing(http.StatusForbidden, "AuthorizationFailure")},
		"a proxy's page":      {days: 7, hook: blobserver.Refusing(http.StatusOK, "")},
	} {
		f := start(t, "")
		f.Protect(c.days, c.versioning)
		f.Put(payloads, "b", ours)
		f.SetHook(c.hook)
		assert.Equal(t, c.read, f.store.Probe(background, 0).Protection().Undo(), name)
		assert.Equal(t, c.verified, f.store.VerifyProtection(background, 0, 0).Undo(), name)
		assert.True(t, f.exists(), name)
	}
}

func TestSoftDeleteThatEndsTooSoonCountsAsNone(t *testing.T) {
	const wait = 30 * 24 * time.Hour
	for name, c := range map[string]struct {
		days       int
		versioning bool
		hook       blobserver.Hook
		want       Feature
	}{
		"too short":                  {days: 29, want: Off},
		"long enough":                {days: 30, want: On},
		"too short, with versioning": {days: 7, versioning: true, want: On},
		"too short, hidden":          {days: 7, hook: hideProperties, want: Off},
		"long enough, hidden":        {days: 31, hook: hideProperties, want: On},
		"of unknown length": {days: 31, want: CannotTell, hook: func(w http.ResponseWriter, r *http.Request, service http.Handler) {
			if r.Method == http.MethodGet {
				blobserver.Refuse(w, http.StatusForbidden, "AuthorizationPermissionMismatch")
				return
			}
			service.ServeHTTP(w, r)
		}},
	} {
		f := start(t, "")
		f.Protect(c.days, c.versioning)
		f.Put(payloads, "b", ours)
		f.SetHook(c.hook)
		assert.Equal(t, c.want, f.store.VerifyProtection(background, 0, wait).UndoAfter(wait), name)
	}
}

func TestAVersionIDFromEarlierDoesNotPassForVersioning(t *testing.T) {
	f := start(t, "")
	f.Protect(0, true)
	f.Put(payloads, "b", ours)
	f.Protect(0, false)
	var probes []string
	f.on(http.MethodPut, func(w http.ResponseWriter, r *http.Request, service http.Handler) {
		_, name := blobserver.Locate(r)
		probes = append(probes, name)
		service.ServeHTTP(w, r)
	})
	assert.Equal(t, Off, f.store.VerifyProtection(background, 0, 0).Undo())
	if assert.Len(t, probes, 1) {
		_, left := f.Get(payloads, probes[0])
		assert.False(t, left)
	}
}
