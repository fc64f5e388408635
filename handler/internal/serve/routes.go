package serve

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"sexton/handler/internal/job"
)

// keyHeader is where the Functions host takes a key, beside ?code=.
const keyHeader = "x-functions-key"

var proxyHeader = regexp.MustCompile(`^(Forwarded|Via|X-Real-Ip|X-Forwarded-.*)$`)

// maxStatusReads bounds the load that callers of /api/status put on the stores.
const maxStatusReads = 4

// routes is what `sexton run --listen` serves. None of it starts a run.
func (r *Runner) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", r.serveHealth)
	mux.Handle("GET /metrics", r.metrics.Handler())
	status, reads := statusFunction(r.sessions), make(chan struct{}, maxStatusReads)
	mux.HandleFunc(status.Route, func(w http.ResponseWriter, request *http.Request) {
		if !r.mayReadStatus(request) {
			http.Error(w, "the status needs the key of "+job.StatusKeySetting+" in the header "+keyHeader+"; while that is not set, only this machine may read it", http.StatusUnauthorized)
			return
		}
		select {
		case reads <- struct{}{}:
			defer func() { <-reads }()
			status.Serve(w, request)
		case <-request.Context().Done():
		}
	})
	return mux
}

// mayReadStatus asks a key, once there is one, of every caller: a proxy on this
// machine need not show that it forwards for others.
func (r *Runner) mayReadStatus(request *http.Request) bool {
	if r.statusKey != "" {
		// Digests have one length, so that the time does not give the key's away.
		given := sha256.Sum256([]byte(cmp.Or(request.Header.Get(keyHeader), request.URL.Query().Get("code"))))
		wanted := sha256.Sum256([]byte(r.statusKey))
		return subtle.ConstantTimeCompare(given[:], wanted[:]) == 1
	}
	for name := range request.Header {
		if proxyHeader.MatchString(name) {
			return false
		}
	}
	// A request for another host came through a proxy, or from a web page whose name now points here.
	return isLoopback(request.RemoteAddr) && isLoopback(request.Host)
}

// isLoopback takes a host with or without its port.
func isLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// serveHealth fails only for what a restart would fix, and so never for a service that is down.
func (r *Runner) serveHealth(w http.ResponseWriter, _ *http.Request) {
	for _, t := range r.timers {
		if elapsed, _ := t.runningFor(); elapsed > stuckAfter {
			http.Error(w, "a run of the "+t.Function.Name+" does not end", http.StatusServiceUnavailable)
			return
		}
	}
	fmt.Fprintln(w, "ok")
}
