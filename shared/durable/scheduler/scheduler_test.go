package scheduler

import (
	"encoding/hex"
	"math"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"sexton/shared/core/config"
	"sexton/shared/core/fault"
	"sexton/shared/testbed/ledger"
)

func read(connection, hub string) (Settings, error) {
	r := config.FromMap(map[string]string{ConnectionSetting: connection, TaskHubSetting: hub}).Reader()
	return ReadSettings(r), r.Err()
}

func connect(t *testing.T, address string) *Client {
	t.Helper()
	settings, err := read("Endpoint=http://"+address+";Authentication=None", ledger.TaskHub)
	require.NoError(t, err)
	client, err := New(settings)
	require.NoError(t, err)
	return client
}

func start(t *testing.T, contract ledger.Contract) (*ledger.Server, *Client) {
	t.Helper()
	server, err := ledger.Start(ledger.Options{Contract: contract})
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server, connect(t, server.Address)
}

func TestConnectionStringsAsTheSDKsAcceptThem(t *testing.T) {
	settings, err := read(" endpoint = Hub.Region.durabletask.io ;; AUTHENTICATION=managed identity;taskhub=Orders;ClientID=1;", "")
	require.NoError(t, err)
	assert.Equal(t, "hub.region.durabletask.io:443 Orders https://durabletask.io/.default", settings.address+" "+settings.TaskHub+" "+settings.scope)
	assert.True(t, settings.tls)

	same, err := read("Endpoint=https://hub.region.durabletask.io:443/;Authentication=None;ResourceId=https://durabletask.azure.us/", "orders")
	require.NoError(t, err)
	assert.Equal(t, "https://durabletask.azure.us/.default", same.scope)
	assert.Equal(t, "b9841850677d", settings.HubID(), "messages of an earlier release carry this")
	assert.Equal(t, settings.HubID(), same.HubID())

	for name := range strings.FieldsSeq(strings.NewReplacer(",", "", " or", "").Replace(authentications)) {
		settings, err := read("Endpoint=a.invalid;Authentication="+name, "hub")
		require.NoError(t, err, name)
		assert.Equal(t, name == "None", settings.credential == nil, name)
	}
}

func TestWrongConnectionStrings(t *testing.T) {
	for _, c := range []struct{ connection, hub, want string }{
		{"", "hub", "is not set"},
		{"Authentication=None", "hub", "needs an Endpoint"},
		{"Endpoint=ftp://a;Authentication=None", "hub", "needs an Endpoint"},
		{"Endpoint=a", "hub", "needs Authentication="},
		{"Endpoint=http://a;Authentication=DefaultAzure", "hub", "plain text"},
		{"Endpoint=a;Authentication=None", "", "TASKHUB_NAME is not set"},
		{"Endpoint=a;Authentication=None;TaskHub=other", "hub", "different hubs"},
		{"Endpoint=a;Authentication=None", "two\nlines", "without spaces"},
	} {
		_, err := read(c.connection, c.hub)
		assert.ErrorContains(t, err, c.want)
	}
}

// rawServer answers the methods in replies with those bytes, and records each
// request's bytes. Unlike the stand-in it shares no .proto file with the client.
func rawServer(t *testing.T, replies map[string]string) (client *Client, requestTo func(method string) string) {
	t.Helper()
	var requests sync.Map
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(stream)
		text, known := replies[method]
		var request, reply emptypb.Empty
		if !known || stream.RecvMsg(&request) != nil {
			return status.Error(codes.Unimplemented, "")
		}
		requests.Store(method, hex.EncodeToString(request.ProtoReflect().GetUnknown()))
		encoded, _ := hex.DecodeString(text)
		reply.ProtoReflect().SetUnknown(encoded)
		return stream.SendMsg(&reply)
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return connect(t, listener.Addr().String()), func(method string) string {
		request, _ := requests.LoadOrStore(method, "no request")
		return request.(string)
	}
}

func TestReleasedContractOnTheWire(t *testing.T) {
	const service = "/microsoft.durabletask.largepayloads.LargePayloadPurge/"
	client, requestTo := rawServer(t, map[string]string{
		// A row whose payload token is not UTF-8, and one without a key.
		service + ledger.FetchCall:           "0a06" + "0a016b" + "1201ff" + "0a03" + "120174",
		service + ledger.ReportCall:          "",
		service + "SetLargePayloadAutoPurge": "",
	})
	due, err := client.Fetch(t.Context(), 1000)
	require.NoError(t, err)
	require.Equal(t, []Tombstone{{ID: TombstoneID{Contract: Released, Key: "k"}, Token: "\xff"}}, due)
	assert.Equal(t, "08e807", requestTo(service+ledger.FetchCall))

	row := due[0].ID
	require.NoError(t, client.Report(t.Context(), Released, []Result{
		{ID: row, Disposition: Deleted}, {ID: row, Disposition: Retry}, {ID: row, Disposition: Quarantined},
	}))
	require.Error(t, client.Report(t.Context(), Released, []Result{{ID: row}}), "the zero disposition is never sent")
	assert.Equal(t, "0a050a016b1001"+"0a050a016b1002"+"0a050a016b1003", requestTo(service+ledger.ReportCall))

	_, err = client.SetOptIn(t.Context(), true, false)
	require.NoError(t, err)
	assert.Equal(t, "0801", requestTo(service+"SetLargePayloadAutoPurge"))
}

func TestDraftContractOnTheWire(t *testing.T) {
	const service = "/TaskHubSidecarService/"
	const keys = "0807" + "1080808080808080808001" + "18ffffffffffffffff7f"
	client, requestTo := rawServer(t, map[string]string{
		service + ledger.FetchCall:  "0a1c" + keys + "220174" + "2809",
		service + ledger.ReportCall: "",
		service + "GetWorkItems":    "",
	})
	due, err := client.Fetch(t.Context(), 1)
	require.NoError(t, err)
	row := TombstoneID{Contract: Draft, PartitionID: 7, InstanceKey: math.MinInt64, PayloadID: math.MaxInt64, Revision: 9}
	require.Equal(t, []Tombstone{{ID: row, Token: "t"}}, due)

	require.NoError(t, client.Report(t.Context(), Draft, []Result{{ID: row, Disposition: Quarantined}}))
	assert.Equal(t, "0a1b"+keys+"2009"+"2803", requestTo(service+ledger.ReportCall))

	_, err = client.SetOptIn(t.Context(), true, true)
	require.NoError(t, err)
	// Three limits of 1, field 11 with a name in each of three lists, and field 12.
	assert.Regexp(t, `^080110011801`+`5a9f01`+`0a330a31.{98}`+`12330a31.{98}`+`1a330a31.{98}`+`62020801$`, requestTo(service+"GetWorkItems"))
}

func TestBackendsThatTakeNoPart(t *testing.T) {
	for _, c := range []struct {
		contract ledger.Contract
		enabled  bool
		want     fault.Cause
	}{
		{ledger.Released, false, PurgeOff}, {ledger.Draft, false, PurgeOff},
		{ledger.Neither, true, Unsupported}, {ledger.Interim, true, InterimContract},
	} {
		server, client := start(t, c.contract)
		server.Add("token")
		server.SetEnabled(c.enabled)
		_, err := client.Fetch(t.Context(), 10)
		assert.True(t, fault.Is(err, c.want), "%v: %v", c, err)
	}
}

func TestOnlyUnavailableIsRetried(t *testing.T) {
	for code, wantCalls := range map[codes.Code]int{codes.Unavailable: 5, codes.Internal: 1} {
		server, client := start(t, ledger.Released)
		calls := make(chan bool, 20)
		server.SetHook(func(string, string) error {
			calls <- true
			return status.Error(code, "text with a blob's name")
		})
		_, err := client.Fetch(t.Context(), 10)
		assert.NotContains(t, err.Error(), "name")
		assert.Len(t, calls, wantCalls)
	}
}

func TestOversizedReplyIsTooLarge(t *testing.T) {
	server, client := start(t, ledger.Released)
	server.Add(strings.Repeat("a", 3<<20), strings.Repeat("b", 3<<20))
	_, err := client.Fetch(t.Context(), 2)
	assert.True(t, fault.Is(err, fault.TooLarge), err)

	server.SetHook(func(string, string) error { return status.Error(codes.ResourceExhausted, "too many requests") })
	_, err = client.Fetch(t.Context(), 1)
	assert.True(t, fault.Is(err, fault.Throttled), err)
}

func TestAudienceFollowsTheRegion(t *testing.T) {
	const public, government = "https://durabletask.io/.default", "https://durabletask.azure.us/.default"
	for _, c := range []struct{ region, resource, want string }{
		{"", "", public}, {"eastus", "", public}, {"usgovvirginia", "", government}, {"USGov Arizona", "", government}, {"US DoD East", "", government},
		{"usgovvirginia", "https://durabletask.io", public},
	} {
		r := config.FromMap(map[string]string{
			ConnectionSetting: "Endpoint=a.invalid;Authentication=None;TaskHub=h;ResourceId=" + c.resource, "REGION_NAME": c.region,
		}).Reader()
		assert.Equal(t, c.want, ReadSettings(r).scope, c)
	}
}
