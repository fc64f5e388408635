// Package serve keeps the jobs running: for the Functions host, or by itself for `sexton run`.
package serve

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"time"

	"sexton/functions/status"
	"sexton/handler/internal/job"
	"sexton/shared/azure/host"
	"sexton/shared/core/config"
)

// Host serves the jobs' functions until the host kills the process.
func Host(jobs job.Set, settings config.Settings, port string) error {
	// An instance of the default size has one core, and a second thread only adds handovers.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	log := host.Logger(os.Stdout, os.Stderr)
	logFindings(jobs, settings, log)
	sessions := jobs.Open(settings, log)
	defer sessions.Close()
	server := newServer(host.NewHandler(log, Functions(sessions, log)), log)
	server.Addr = net.JoinHostPort("127.0.0.1", port)
	return server.ListenAndServe()
}

// logFindings is how a long-lived process begins. A job that a finding stops logs its own errors.
func logFindings(jobs job.Set, settings config.Settings, log *slog.Logger) {
	for _, finding := range jobs.Findings(settings) {
		log.Warn("check the settings", slog.String("problem", finding.Detail), slog.String("fix", finding.Mend))
	}
}

func newServer(handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelError)}
}

// Functions builds every function. Wrong settings fail only their own job.
func Functions(sessions job.Sessions, log *slog.Logger) []host.Function {
	all := []host.Function{statusFunction(sessions)}
	for _, session := range sessions {
		if !session.On || session.Functions == nil {
			for _, name := range session.FunctionNames {
				all = append(all, host.Off(name))
			}
			continue
		}
		functions, err := session.Functions()
		if err != nil {
			log.Error("job cannot start", slog.String("job", session.Name), slog.String("error", host.ErrorText(err)))
			for _, name := range session.FunctionNames {
				functions = append(functions, host.Failing(name, err))
			}
		}
		all = append(all, functions...)
	}
	return all
}

func statusFunction(sessions job.Sessions) host.Function {
	return host.Function{
		Name:  status.Name,
		Route: status.Route,
		Serve: status.Serve(func(ctx context.Context) (job.Status, bool) {
			report := sessions.Status(ctx)
			return report, cmp.Or(report.Errs()...) == nil
		}),
	}
}
