package ledger

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"sexton/shared/durable/scheduler/draftpb"
	"sexton/shared/durable/scheduler/releasedpb"
)

// TaskHub is the server's one hub, unless its options name another.
const TaskHub = "orders"

// The names of the two calls, as a [Hook] gets them.
const (
	FetchCall  = "GetLargePayloadTombstones"
	ReportCall = "ReportLargePayloadPurgeResults"
)

// Contract is what a backend serves.
type Contract string

// The kinds of backend.
const (
	Released Contract = "released"
	Draft    Contract = "draft"
	// Interim serves draft rows under the released service's name.
	Interim Contract = "interim"
	Neither Contract = "neither"
)

// Options describes a backend. The zero Contract is Released.
type Options struct {
	Contract Contract
	TaskHub  string
	// Backoff is how long a retry defers a row.
	Backoff time.Duration
	// Clamp is the most rows of a reply, whatever the limit. Zero is no clamp.
	Clamp   int32
	Latency time.Duration
	TLS     *tls.Config
	// OnResolved sees the token of a row at the moment when it is removed.
	OnResolved func(token string)
	// Reads answers the calls that the contract lacks, such as those of package taskhub.
	Reads func(grpc.ServerStream) error
}

// Hook sees each unary call and its bearer token first. Its error is the reply.
type Hook func(call, bearer string) error

// Server is a running backend whose purge is on.
type Server struct {
	table
	// Address is host:port.
	Address string
	options Options
	hook    atomic.Pointer[Hook]
	grpc    *grpc.Server
}

// Start listens on a free loopback port.
func Start(options Options) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{Address: listener.Addr().String(), options: options}
	s.backoff, s.onResolved, s.changed, s.stats.Enabled = options.Backoff, options.OnResolved, make(chan struct{}), true
	s.clamp = options.Clamp
	serverOptions := []grpc.ServerOption{grpc.UnaryInterceptor(s.intercept), grpc.MaxSendMsgSize(4 << 20), grpc.UnknownServiceHandler(s.refuseUnknown)}
	if options.TLS != nil {
		serverOptions = append(serverOptions, grpc.Creds(credentials.NewTLS(options.TLS)))
	}
	s.grpc = grpc.NewServer(serverOptions...)
	switch options.Contract {
	case Released, "":
		releasedpb.RegisterLargePayloadPurgeServer(s.grpc, released{table: &s.table})
	case Draft:
		draftpb.RegisterTaskHubSidecarServiceServer(s.grpc, draft{table: &s.table})
	case Interim:
		service := draftpb.TaskHubSidecarService_ServiceDesc
		service.ServiceName = releasedpb.LargePayloadPurge_ServiceDesc.ServiceName
		s.grpc.RegisterService(&service, draft{table: &s.table})
	}
	go func() { _ = s.grpc.Serve(listener) }() // ends with Close
	return s, nil
}

// ConnectionString gives the server without TLS or a credential.
func (s *Server) ConnectionString() string {
	return "Endpoint=http://" + s.Address + ";Authentication=None"
}

// SetHook replaces the hook. Nil removes it.
func (s *Server) SetHook(hook Hook) { s.hook.Store(&hook) }

// Close stops the server.
func (s *Server) Close() { s.grpc.Stop() }

func (s *Server) refuseUnknown(_ any, stream grpc.ServerStream) error {
	if s.options.Reads != nil {
		return s.options.Reads(stream)
	}
	s.update(func() { s.stats.Unimplemented++ })
	return status.Error(codes.Unimplemented, "not in this contract")
}

func (s *Server) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	header := func(name string) string { return strings.Join(metadata.ValueFromIncomingContext(ctx, name), ",") }
	if !strings.EqualFold(header("taskhub"), cmp.Or(s.options.TaskHub, TaskHub)) {
		return nil, status.Error(codes.NotFound, "no such task hub")
	}
	if header("workerid") == "" || header("x-user-agent") == "" {
		return nil, status.Error(codes.InvalidArgument, "the call lacks a worker's metadata")
	}
	call := path.Base(info.FullMethod)
	if hook := s.hook.Load(); hook != nil && *hook != nil {
		if err := (*hook)(call, strings.TrimPrefix(header("authorization"), "Bearer ")); err != nil {
			return nil, err
		}
	}
	// The whole delay lies on the rows' way, so none gets round in fewer trips than it should.
	if call == FetchCall {
		defer time.Sleep(s.options.Latency)
	} else {
		time.Sleep(s.options.Latency)
	}
	return handle(ctx, request)
}

type released struct {
	releasedpb.UnimplementedLargePayloadPurgeServer
	*table
}

func (r released) GetLargePayloadTombstones(_ context.Context, request *releasedpb.FetchRequest) (*releasedpb.FetchResponse, error) {
	rows, err := r.fetch(request.GetLimit())
	var response releasedpb.FetchResponse
	for _, row := range rows {
		response.Tombstones = append(response.Tombstones, &releasedpb.Tombstone{TombstoneToken: row.key, PayloadToken: []byte(row.Token)})
	}
	return &response, err
}

func (r released) ReportLargePayloadPurgeResults(_ context.Context, request *releasedpb.ReportRequest) (*releasedpb.Empty, error) {
	var results []result
	for _, reported := range request.GetResults() {
		id, valid := parseKey(reported.GetTombstoneToken())
		if !valid {
			return nil, status.Error(codes.InvalidArgument, "not a tombstone token")
		}
		results = append(results, result{id, disposition(reported.GetDisposition())})
	}
	return &releasedpb.Empty{}, r.report(results)
}

func (r released) SetLargePayloadAutoPurge(_ context.Context, request *releasedpb.OptInRequest) (*releasedpb.Empty, error) {
	r.update(func() {
		r.stats.OptIns++
		r.stats.Enabled = request.GetEnabled()
	})
	return &releasedpb.Empty{}, nil
}

type draft struct {
	draftpb.UnimplementedTaskHubSidecarServiceServer
	*table
}

func (d draft) GetLargePayloadTombstones(_ context.Context, request *draftpb.FetchRequest) (*draftpb.FetchResponse, error) {
	rows, err := d.fetch(request.GetLimit())
	var response draftpb.FetchResponse
	for _, row := range rows {
		response.Tombstones = append(response.Tombstones, &draftpb.Tombstone{
			PartitionId: row.id.partition, InstanceKey: row.id.instance, PayloadId: row.id.payload, Revision: row.id.revision, Token: []byte(row.Token),
		})
	}
	return &response, err
}

func (d draft) ReportLargePayloadPurgeResults(_ context.Context, request *draftpb.ReportRequest) (*draftpb.Empty, error) {
	var results []result
	for _, r := range request.GetResults() {
		results = append(results, result{identity{r.GetPartitionId(), r.GetInstanceKey(), r.GetPayloadId(), r.GetRevision()}, disposition(r.GetDisposition())})
	}
	return &draftpb.Empty{}, d.report(results)
}

// GetWorkItems refuses a request that the real one would hand work to.
func (d draft) GetWorkItems(request *draftpb.WorkItemsRequest, stream grpc.ServerStreamingServer[draftpb.Empty]) error {
	d.update(func() { d.stats.Streams++ })
	filters := request.GetFilters()
	if slices.Contains([]int{len(filters.GetOrchestrations()), len(filters.GetActivities()), len(filters.GetEntities())}, 0) {
		return status.Error(codes.Internal, "this stream would have taken real work")
	}
	if optIn := request.GetAutoPurgeEnabled(); optIn != nil {
		d.update(func() {
			d.stats.OptIns++
			d.stats.Enabled = optIn.GetValue()
		})
	}
	<-stream.Context().Done()
	return nil
}
