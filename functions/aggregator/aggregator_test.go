package aggregator

import (
	"context"
	"encoding/base64"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"sexton/shared/azure/host"
	"sexton/shared/core/fault"
	"sexton/shared/durable/hub"
	"sexton/shared/jobs/purge/status"
)

// scheduler is down until a time.
type scheduler struct {
	upAt     time.Time
	reported atomic.Int32
}

func (s *scheduler) Report(_ context.Context, _ scheduler.Contract, results []scheduler.Result) error {
	if time.Now().Before(s.upAt) {
		return &fault.Error{Cause: fault.Network}
	}
	s.reported.Add(int32(len(results)))
	return nil
}

func TestOneOfSeveralHubsKeepsItsResultsThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quiet, down := slog.New(slog.DiscardHandler), &scheduler{upAt: time.Now().Add(100 * time.Second)}
		function := ForHubs(map[string]Function{"a": {Hub: "a", Reporter: down, Status: status.NewRecorder(nil, hub.Ref{}, status.Settings{}, quiet), RetryFor: 5 * time.Minute}})
		message := base64.StdEncoding.EncodeToString([]byte(`{"version":1,"hub":"a","results":[{"row":{"contract":"draft"},"disposition":"deleted"}]}`))
		reply := httptest.NewRecorder()
		host.NewHandler(quiet, []host.Function{function}).
			ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/"+Name, strings.NewReader(`{"Data":{"messages":["`+message+`"]}}`)))
		assert.Equal(t, http.StatusOK, reply.Code)
		assert.Zero(t, down.reported.Load(), "the invocation did not wait")
		time.Sleep(110 * time.Second)
		assert.EqualValues(t, 1, down.reported.Load())
	})
}
