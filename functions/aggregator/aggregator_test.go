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
	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/durable/hub"
	"sexton/shared/durable/scheduler"
	"sexton/shared/jobs/purge"
	"sexton/shared/jobs/purge/status"
)

// downScheduler is down until a time.
type downScheduler struct {
	purge.Ledger
	upAt     time.Time
	reported atomic.Int32
}

func (s *downScheduler) Report(_ context.Context, _ scheduler.Contract, results []scheduler.Result) error {
	if time.Now().Before(s.upAt) {
		return &fault.Error{Cause: fault.Network}
	}
	s.reported.Add(int32(len(results)))
	return nil
}

func TestOneOfSeveralHubsKeepsItsResultsThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quiet, down := slog.New(slog.DiscardHandler), &downScheduler{upAt: time.Now().Add(100 * time.Second)}
		settings := hub.Config{Name: "a", Tuning: config.Part[hub.Tuning]{Value: hub.Tuning{RedeliverAfter: 5 * time.Minute}}}
		served := &purge.Hub{Config: settings, Scheduler: down, Status: status.NewRecorder(nil, hub.Ref{}, status.Settings{}, quiet)}
		function := Function(&purge.Job{Hubs: []*purge.Hub{served}, Refused: make([]purge.Refused, 1)})
		message := base64.StdEncoding.EncodeToString([]byte(`{"version":1,"hub":"` + string(served.QueueID()) + `","results":[{"row":{"contract":"draft"},"disposition":"deleted"}]}`))
		reply := httptest.NewRecorder()
		host.NewHandler(quiet, []host.Function{function}).
			ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/"+Name, strings.NewReader(`{"Data":{"messages":["`+message+`"]}}`)))
		assert.Equal(t, http.StatusOK, reply.Code)
		assert.Zero(t, down.reported.Load(), "the invocation did not wait")
		time.Sleep(110 * time.Second)
		assert.EqualValues(t, 1, down.reported.Load())
	})
}
